"""Which lines a cache keeps."""

from __future__ import annotations

from mgsim.native import Struct, compiled, i64
from mgsim.timing.memory.cache import scatter
from mgsim.timing.policies import BYPASS, MISS, Lookup, policy

WAY_BITS = 8


class Stateless(Struct):
    unused: i64


@compiled
def lowest_ranked(lookup: Lookup) -> int:
    ranks, lowest = lookup.ranks, 1 << 62
    for way in range(lookup.ways):
        lowest = min(lowest, ranks[way] << WAY_BITS | way)
    return lowest & (1 << WAY_BITS) - 1


@policy()
def least_recently_used(_: Stateless, lookup: Lookup) -> int:
    """Streaming data takes its victim's rank, and so is the next to go."""
    way = lowest_ranked(lookup) if lookup.hit_way == MISS else lookup.hit_way
    if not lookup.is_streaming:
        lookup.ranks[way] = lookup.serial
    return way


@policy()
def first_in_first_out(_: Stateless, lookup: Lookup) -> int:
    if lookup.hit_way != MISS:
        return lookup.hit_way
    way = lowest_ranked(lookup)
    lookup.ranks[way] = lookup.serial
    return way


@policy()
def random(_: Stateless, lookup: Lookup) -> int:
    return scatter(lookup.serial, lookup.ways)


@policy()
def bypass(_: Stateless, __: Lookup) -> int:
    return BYPASS


CACHE_POLICIES = {"lru": least_recently_used, "fifo": first_in_first_out, "random": random, "bypass": bypass}
