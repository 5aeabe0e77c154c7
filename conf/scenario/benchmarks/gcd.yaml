version: 1
description: Euclid's algorithm, which has integer division and divergent loops.

parameters:
  scale: {default: 1.0, min: 0.01, description: multiplies the work}
  block: 256

let:
  n: round(scale * 2 ** 18)

modules:
  kernels: ../kernels/benchmarks.ptx

buffers:
  a: integers(n, 1, 1 << 30, seed=1)
  b: integers(n, 1, 1 << 30, seed=2)
  divisor: {shape: n, dtype: int32}

steps:
  - gpu: all
    launch: gcd
    grid: ceil_div(n, block)
    block: block
    args: a, b, divisor, n

expect:
  - gpu: all
    steps:
      - let: {u: a, v: b}
      - for: turn in range(44)  # enough for 30 bits
        let:
          rest: u % max(v, 1)
          u: where(v > 0, v, u)
          v: rest
      - values: divisor
        equal: u
