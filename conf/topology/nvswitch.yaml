# Every GPU has all its NVLinks on one non-blocking switch, and a PCIe link of its own to the host.
name: nvswitch
nodes:
  cpu: cpu
  nvswitch: switch
links:
  nvlink: {ends: ["gpu{i}", nvswitch], kind: nvlink}
  pcie: {ends: ["gpu{i}", cpu], kind: pcie}
