version: 1
description: A sum by loads, shuffles and one atomic for each block.

parameters:
  scale: {default: 1.0, min: 0.01, description: multiplies the work}
  block: 256

let:
  n: round(scale * 2 ** 22)

modules:
  kernels: ../kernels/benchmarks.ptx

buffers:
  terms: integers(n, -100, 100)
  total: {shape: 1, dtype: int32}

steps:
  - gpu: all
    launch: reduction
    grid: ceil_div(n, 16 * block)
    block: block
    args: terms, total, n

expect:
  - gpu: all
    values: total
    equal: sum(terms)
