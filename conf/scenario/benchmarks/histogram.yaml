version: 1
description: Atomics on shared memory, then on global memory.

parameters:
  scale: {default: 1.0, min: 0.01, description: multiplies the work}
  block: 256

let:
  n: round(scale * 2 ** 21)

modules:
  kernels: ../kernels/benchmarks.ptx

buffers:
  samples: uint8(min(max(normal(n, 128, 32), 0), 255))
  counts: {shape: 256, dtype: int32}

steps:
  - gpu: all
    launch: histogram
    grid: ceil_div(n, 16 * block)
    block: block
    args: samples, counts, n

expect:
  - gpu: all
    values: counts
    equal: bincount(samples, 256)
