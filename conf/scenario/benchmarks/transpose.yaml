version: 1
description: A plain transpose, whose stores are not coalesced.

parameters:
  scale: {default: 1.0, min: 0.01, description: multiplies the work}
  block: 256

let:
  n: round(1024 * sqrt(scale))

modules:
  kernels: ../kernels/benchmarks.ptx

buffers:
  matrix: uniform((n, n))
  transposed: {shape: [n, n]}

steps:
  - gpu: all
    launch: transpose
    grid: ceil_div(n * n, block)
    block: block
    args: matrix, transposed, n

expect:
  - gpu: all
    values: transposed
    equal: matrix.T
