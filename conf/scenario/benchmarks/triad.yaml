version: 1
description: Streams three arrays through DRAM.

parameters:
  scale: {default: 1.0, min: 0.01, description: multiplies the work}
  block: 256

let:
  n: round(scale * 2 ** 21)

modules:
  kernels: ../kernels/benchmarks.ptx

buffers:
  a: {shape: n}
  b: uniform(n, seed=1)
  c: uniform(n, seed=2)

steps:
  - gpu: all
    launch: triad
    grid: ceil_div(n, block)
    block: block
    args: a, b, c, 2.0, n

expect:
  - gpu: all
    values: a
    equal: b + 2 * c
