version: 1
description: Each thread sums its own row, which is sensitive to the L1's size and the order of warps.

parameters:
  scale: {default: 1.0, min: 0.01, description: multiplies the work}
  block: 256

let:
  rows: round(scale * 2 ** 16)
  width: 32

modules:
  kernels: ../kernels/benchmarks.ptx

buffers:
  matrix: uniform((rows, width))
  sums: {shape: rows}

steps:
  - gpu: all
    launch: row_sums
    grid: ceil_div(rows, block)
    block: block
    args: matrix, sums, rows, width

expect:
  - gpu: all
    values: sums
    equal: sum(matrix, axis=1)
    rtol: 1e-5
