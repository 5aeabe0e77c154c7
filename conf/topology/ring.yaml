# Each GPU has half its NVLinks to each neighbour, and passes on the traffic of others.
name: ring
gpus_forward: true
nodes:
  cpu: cpu
links:
  nvlink: {ends: ["gpu{i}", "gpu{(i + 1) % n}"], kind: nvlink}
  pcie: {ends: ["gpu{i}", cpu], kind: pcie}
