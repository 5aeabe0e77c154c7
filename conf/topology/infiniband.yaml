# Nodes in the manner of the DGX H100: an NVSwitch inside each, and beside every GPU an adapter on a non-blocking network.
name: infiniband
parameters:
  gpus_per_node: 8
nodes:
  cpu: cpu
  nvswitch: switch
  pcie: switch
  nic: adapter
  network: switch
links:
  nvlink: {ends: ["gpu{i}", "nvswitch{i // gpus_per_node}"], kind: nvlink}
  slot: {ends: ["gpu{i}", "pcie{i}"], kind: pcie}
  uplink: {ends: ["pcie{i}", "cpu{i // gpus_per_node}"], kind: pcie}
  adapter: {ends: ["pcie{i}", "nic{i}"], kind: pcie}
  cable: {ends: ["nic{i}", network], kind: network, peer_access: false}
