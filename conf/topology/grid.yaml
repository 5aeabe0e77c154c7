# A two-dimensional mesh: each GPU divides its NVLinks among its neighbours, and passes on the traffic of others.
name: grid
gpus_forward: true
parameters:
  columns: 4
nodes:
  cpu: cpu
links:
  across: {ends: ["gpu{i}", "gpu{i + 1}"], kind: nvlink, where: (i + 1) % columns != 0}
  down: {ends: ["gpu{i}", "gpu{i + columns}"], kind: nvlink}
  pcie: {ends: ["gpu{i}", cpu], kind: pcie}
