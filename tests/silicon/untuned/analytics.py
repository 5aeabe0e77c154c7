"""Data analysis from Numba; the sources are in _generate_numba.py."""

import sys
from pathlib import Path

import numpy as np
from harness import Close, Outcome

sys.path.insert(0, str(Path(__file__).parent))
from _untuned_kit import blocks, eighths, integers, program, uniform


def vectors(*arrays):
    """Numba passes a vector as: two unused pointers, size, item size, data, length, stride."""
    fields = []
    for array in arrays:
        size, item = np.int64(array.shape[0]), np.int64(array.dtype.itemsize)
        fields += [np.int64(0), np.int64(0), size, item, array, size, item]
    return fields


def haversine(sim):
    p, n = program(sim, "numba_haversine"), 200_000
    latitude, longitude = (p.upload(uniform(n, seed, dtype=np.float64)) for seed in (1, 2))
    km = p.zeros(n - 1, np.float64)
    launch = p.warm("haversine", blocks(n, 256), 256, *vectors(latitude, longitude, km))
    return Outcome({"km": Close(km.to_host(), rtol=1e-12)}, {"haversine": launch})


def collatz(sim):
    p, n = program(sim, "numba_collatz"), 24_000
    starts, steps = p.upload(1 + integers(n, 3, 1_000_000, np.int64)), p.zeros(n, np.int32)
    launch = p.run("collatz", blocks(n, 128), 128, *vectors(starts, steps))
    return Outcome({"steps": steps.to_host()}, {"collatz": launch})


def bin_means(sim):
    p, n, bins = program(sim, "numba_bin_means"), 1_500_000, 100
    x, y = p.upload(uniform(n, 4, 0.0, 1.0)), p.upload(eighths(n, 5, np.float32))
    sums, counts = p.zeros(bins, np.float32), p.zeros(bins, np.int32)
    launch = p.run("bin_means", 528, 256, *vectors(x, y, sums, counts))
    return Outcome({"sums": sums.to_host(), "counts": counts.to_host()}, {"bin": launch})


CASES = {case.__name__: case for case in (haversine, collatz, bin_means)}
