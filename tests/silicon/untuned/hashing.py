"""Hash tables, filters and checksums."""

import sys
from pathlib import Path

import numpy as np
from harness import Outcome

sys.path.insert(0, str(Path(__file__).parent))
from _untuned_kit import bits, blocks, integers, program


def hash_join(sim):
    p, slots, rows, lookups = program(sim, "hash_table"), 1 << 23, 1_000_000, 1_500_000
    distinct = bits(2 * rows, 1)
    keys, wanted = p.upload(distinct[:rows]), p.upload(distinct[integers(lookups, 2, 2 * rows)])
    table, found = p.zeros((slots, 2), np.uint32), p.zeros(lookups, np.int32)
    build = p.run("build", blocks(rows, 256), 256, table, slots - 1, keys, rows)
    probe = p.run("probe", blocks(lookups, 256), 256, table, slots - 1, wanted, found, lookups)
    return Outcome({"rows": found.to_host()}, {"build": build, "probe": probe})


def group_by(sim):
    """Which slot a group gets depends on the order of arrival, so the slots are compared sorted."""
    p, slots, n = program(sim, "hash_table"), 1 << 14, 600_000
    keys, values = p.upload(1 + integers(n, 3, 5000, np.uint32)), p.upload(integers(n, 4, 100, np.uint32))
    table = p.zeros(slots, np.uint64)
    launch = p.run("sum_groups", 528, 256, table, slots - 1, keys, values, n)
    return Outcome({"groups": np.sort(table.to_host())}, {"sum": launch})


def bloom_filter(sim):
    p, filter_bits, members, n = program(sim, "bloom_filter"), 1 << 23, 500_000, 1_200_000
    keys = p.upload(bits(2 * n, 5).view(np.uint64))
    bloom, present = p.zeros(filter_bits // 32, np.uint32), p.zeros(n, np.uint8)
    add = p.run("add_keys", blocks(members, 256), 256, bloom, filter_bits - 1, keys, members)
    test = p.run("test_keys", blocks(n, 256), 256, bloom, filter_bits - 1, keys, present, n)
    return Outcome({"filter": bloom.to_host(), "present": present.to_host()}, {"add": add, "test": test})


def crc32(sim):
    p, n, words = program(sim, "crc32"), 30_000, 94
    packets, checksums = p.upload(bits((n, words), 6)), p.zeros(n, np.uint32)
    launch = p.warm("crc32", blocks(n, 128), 128, packets, checksums, words, n)
    return Outcome({"checksums": checksums.to_host()}, {"crc": launch})


CASES = {case.__name__: case for case in (hash_join, group_by, bloom_filter, crc32)}
