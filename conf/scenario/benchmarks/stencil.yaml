version: 1
description: A five-point stencil, whose neighbouring threads share cache lines.

parameters:
  scale: {default: 1.0, min: 0.01, description: multiplies the work}
  block: 256

let:
  n: round(1024 * sqrt(scale))

modules:
  kernels: ../kernels/heat.ptx

buffers:
  field: uniform((n + 2, n))
  updated: {shape: [n, n]}

steps:
  - gpu: all
    launch: heat
    grid: ceil_div(n, 32), ceil_div(n, block // 32)
    block: 32, block // 32
    args: field, updated, n, n

expect:
  - gpu: all
    values: updated
    equal: (roll(field, 1) + roll(field, -1) + roll(field, 1, axis=1) + roll(field, -1, axis=1))[1:-1] * 0.25
