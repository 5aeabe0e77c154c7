# NVLink 3 and PCIe 4 x16. docs/interconnect.md has the published measurements and their sources.
defaults:
  - h100
  - _self_

nvlinks: 12  # data sheet
nvlink_efficiency: 0.88  # peer copies reach 263-276 GB/s
pcie_gb_s: 31.5  # data sheet
pcie_efficiency: 0.828  # host copies reach 26.1 GB/s
staging_latency_ns: 19000  # copies without peer access take 22-24 µs at least
