# The simulated machine. `mgsim.Simulator` composes this file alone; the commands add their own keys to it.
defaults:
  - _self_
  - gpu: h100

num_gpus: 1
mode: timing  # or functional: results without the SM timing model
keep_intermediates: false  # keep what was given to ptxas

ptxas:
  path: null  # by default $PTXAS_CUDA_INSTALL_PATH/bin/ptxas, or else the one in NVIDIA's wheel
  timeout_s: 120

execution:
  stack_bytes: 8192  # for each thread, beyond its fixed frames, in kernels with recursion or alloca
  heap_bytes: 8388608  # for device malloc; CUDA's default
