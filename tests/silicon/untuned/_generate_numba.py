"""Writes kernels/numba_*.ptx. Needs numba-cuda and the CUDA toolkit, but no GPU."""

import math
from pathlib import Path

from numba import cuda, types

KERNELS = Path(__file__).resolve().parent / "kernels"
BINS = 100


def haversine(latitude, longitude, km):
    i = cuda.grid(1)
    if i < km.size:
        north = math.sin((latitude[i + 1] - latitude[i]) / 2)
        east = math.sin((longitude[i + 1] - longitude[i]) / 2)
        chord = north**2 + math.cos(latitude[i]) * math.cos(latitude[i + 1]) * east**2
        km[i] = 2 * 6371.0 * math.asin(math.sqrt(chord))


def collatz(starts, steps):
    i = cuda.grid(1)
    if i < starts.size:
        value, count = starts[i], 0
        while value != 1:
            value = value // 2 if value % 2 == 0 else 3 * value + 1
            count += 1
        steps[i] = count


def bin_means(x, y, sums, counts):
    block_sums = cuda.shared.array(BINS, types.float32)
    block_counts = cuda.shared.array(BINS, types.int32)
    t = cuda.threadIdx.x
    if t < BINS:
        block_sums[t] = 0
        block_counts[t] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        where = int(x[i] * BINS)
        cuda.atomic.add(block_sums, where, y[i])
        cuda.atomic.add(block_counts, where, 1)
    cuda.syncthreads()
    if t < BINS:
        cuda.atomic.add(sums, t, block_sums[t])
        cuda.atomic.add(counts, t, block_counts[t])


def emit(function, *elements):
    ptx, _ = cuda.compile_ptx(function, tuple(element[::1] for element in elements), cc=(9, 0))
    mangled = ptx.partition(".entry ")[2].partition("(")[0]
    (KERNELS / f"numba_{function.__name__}.ptx").write_text(ptx.replace(mangled, function.__name__))


if __name__ == "__main__":
    emit(haversine, types.float64, types.float64, types.float64)
    emit(collatz, types.int64, types.int32)
    emit(bin_means, types.float32, types.float32, types.float32, types.int32)
