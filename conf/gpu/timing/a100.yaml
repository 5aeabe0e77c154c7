# Sizes, rates and clocks from the A100's data sheet and whitepaper. Latencies in cycles, and whatever else they do not
# give, are the H100's. Not validated against hardware.
defaults:
  - h100
  - _self_

tensor_clock_share: 1  # one boost clock is given
units:
  fp32: {interval_cycles: 2}  # 64 lanes in an SM
  multiply: {pipe: fma}  # shares those lanes
  half: {interval_cycles: 1}  # 256 results a cycle
  fp64: {interval_cycles: 4}  # 32 lanes
  divide_fp64: {interval_cycles: 76}  # the H100's, on half as many lanes
  sqrt_fp64: {interval_cycles: 63}  # likewise
  tensor: {interval_cycles: 4}  # 1,024 products a cycle in an SM
  tensor_fp64: {interval_cycles: 16}  # 64 products a cycle
l1:
  size_bytes: 196608
crossbar:
  read_bytes_per_cycle: 64
l2:
  size_bytes: 41943040
  slices: 80
  clock_mhz: 1410  # assumed to be the SM's; the whitepaper gives 5,120 bytes a cycle
dram:  # HBM2e: 5,120 bits, 2,039 GB/s
  clock_mhz: 1593
  channels: 80
  efficiency: 0.92  # assumed
