# The H100's values, except for an empty kernel's span: launches.empty of experiments/microbenchmarks.
defaults:
  - h100
  - _self_

kernel_start_ns: 320
kernel_end_ns: 320
