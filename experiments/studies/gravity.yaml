version: 1
description: A kernel that needs enough registers for them to limit its occupancy.

parameters:
  block: 256
  threads_per_sm: 3072
  count: {default: 8, description: of sources}

let:
  n: threads_per_sm * num_sms

modules:
  kernels: gravity.cu

buffers:
  bodies: uniform((3 * n, 4), seed=1)
  sources: uniform((count, 4), seed=2)
  pulls: {shape: [3 * n, 4]}

steps:
  - launch: gravity
    grid: ceil_div(n, block)
    block: block
    args: bodies, sources, pulls, n, count
