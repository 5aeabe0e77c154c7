version: 1
description: A matrix product in tiles, which leans on shared memory and barriers.

parameters:
  scale: {default: 1.0, min: 0.01, description: multiplies the work}

let:
  tiles: max(1, round(14 * scale ** (1 / 3)))
  n: 16 * tiles

modules:
  kernels: ../kernels/benchmarks.ptx

buffers:
  a: uniform((n, n), seed=1)
  b: uniform((n, n), seed=2)
  c: {shape: [n, n]}

steps:
  - gpu: all
    launch: gemm
    grid: tiles, tiles
    block: 16, 16
    args: a, b, c, n

expect:
  - gpu: all
    values: c
    equal: matmul(a, b)
    rtol: 1e-4
