# NVIDIA H200 (SXM): the H100's SMs, with more L2 and faster memory.
defaults:
  - h100
  - _self_
  - override timing: h200
  - override system: h200

name: NVIDIA H200
memory_bytes: 150754820096  # 143,771 MiB, as nvidia-smi shows it
