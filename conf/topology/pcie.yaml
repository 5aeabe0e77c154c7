# No NVLink: GPUs share PCIe switches, which hang from CPUs.
name: pcie
parameters:
  gpus_per_switch: 2
  gpus_per_cpu: 4
nodes:
  cpu: cpu
  pcie: switch
  sockets: switch
links:
  slot: {ends: ["gpu{i}", "pcie{i // gpus_per_switch}"], kind: pcie}
  uplink: {ends: ["pcie{i // gpus_per_switch}", "cpu{i // gpus_per_cpu}"], kind: pcie}
  socket: {ends: ["cpu{i // gpus_per_cpu}", sockets], kind: socket, where: n > gpus_per_cpu}
