version: 1
description: A sparse matrix times a vector, whose loads are scattered over a band.

parameters:
  scale: {default: 1.0, min: 0.01, description: multiplies the work}
  block: 256

let:
  rows: round(scale * 2 ** 16)
  entries: 16

modules:
  kernels: ../kernels/benchmarks.ptx

buffers:
  columns: (arange(rows) + integers((entries, rows), -4096, 4096, seed=1)) % rows
  weights: uniform((entries, rows), seed=2)
  x: uniform(rows, seed=3)
  y: {shape: rows}

steps:
  - gpu: all
    launch: spmv
    grid: ceil_div(rows, block)
    block: block
    args: columns, weights, x, y, rows, entries

expect:
  - gpu: all
    values: y
    equal: sum(weights * x[columns], axis=0)
    rtol: 1e-5
