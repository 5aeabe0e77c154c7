# NVLink 2 and PCIe 3 x16. docs/interconnect.md has the published measurements and their sources.
defaults:
  - h100
  - _self_

nvlinks: 6  # data sheet
nvlink_efficiency: 0.968  # peer copies reach 24.2 GB/s for each link
pcie_gb_s: 15.75  # data sheet
pcie_efficiency: 0.825  # host copies reach 13.0 GB/s
staging_latency_ns: 15000  # copies without peer access take 16-19 µs at least
