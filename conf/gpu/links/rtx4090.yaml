# PCIe 4 x16, as on the A100, but no NVLink, and the driver gives GeForce cards no peer access.
defaults:
  - a100
  - _self_

nvlinks: 0
peer_access: false
