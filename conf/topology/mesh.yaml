# A full mesh: each GPU divides its NVLinks evenly among all the others, as four-GPU HGX boards do.
name: mesh
max_gpus: 128
nodes:
  cpu: cpu
links:
  nvlink: {ends: ["gpu{i}", "gpu{j}"], kind: nvlink}
  pcie: {ends: ["gpu{i}", cpu], kind: pcie}
