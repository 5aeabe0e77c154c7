# Sizes, rates and clocks from the V100's data sheet and whitepaper. Latencies in cycles, and whatever else they do not
# give, are the H100's. Not validated against hardware.
defaults:
  - a100
  - _self_

units:
  half: {interval_cycles: 2}  # 128 results a cycle
  tensor: {interval_cycles: 8}  # 512 products a cycle in an SM
l1:
  size_bytes: 131072
  reserved_bytes: 0
l2:
  size_bytes: 6291456
  slices: 64  # one for each DRAM channel
  partitions: 1
  clock_mhz: 1530  # assumed to be the SM's
  read_bytes_per_cycle: 32  # 2,048 bytes a cycle in all
dram:  # HBM2: 4,096 bits, 900 GB/s
  clock_mhz: 877
  channels: 64
  banks: 16
