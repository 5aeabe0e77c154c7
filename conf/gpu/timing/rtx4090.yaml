# Sizes, rates and clocks from the RTX 4090's specifications and Ada whitepaper. Latencies in cycles, and whatever else
# they do not give, are the H100's. Not validated against hardware.
defaults:
  - h100
  - _self_

tensor_clock_share: 1  # one boost clock is given
units:
  half: {interval_cycles: 2}  # 128 results a cycle
  fp64: {latency_cycles: 64, interval_cycles: 64}  # 2 lanes in an SM
  divide_fp64: {latency_cycles: 600, interval_cycles: 512}  # eight such instructions
  sqrt_fp64: {latency_cycles: 600, interval_cycles: 512}  # likewise
  convert_64: {pipe: fp64, latency_cycles: 64, interval_cycles: 64}
  tensor: {interval_cycles: 16}  # 256 products a cycle in an SM, with fp32 sums
  tensor_fp64: {pipe: fp64, interval_cycles: 512}  # on the same 2 lanes
l1:
  size_bytes: 131072
  reserved_bytes: 4096  # assumed
crossbar:
  read_bytes_per_cycle: 64
l2:
  size_bytes: 75497472
  slices: 72  # assumed: 1 MB each
  partitions: 1
  clock_mhz: 2235  # assumed to be the SM's base clock
  read_bytes_per_cycle: 32  # assumed
dram:  # GDDR6X: 384 bits at 21 Gb/s, 1,008 GB/s
  clock_mhz: 10501
  channels: 24
  channel_bits: 16
  banks: 16
  row_bytes: 2048
  efficiency: 0.92  # assumed
