# The hybrid cube-mesh of the DGX-1 with V100s. GPUs with no NVLink between them have no peer access.
name: dgx1
max_gpus: 8
nodes:
  cpu: cpu
  pcie: switch
links:
  nvlink_0_3: {ends: [gpu0, gpu3], kind: nvlink, lanes: 2}
  nvlink_0_4: {ends: [gpu0, gpu4], kind: nvlink, lanes: 2}
  nvlink_1_2: {ends: [gpu1, gpu2], kind: nvlink, lanes: 2}
  nvlink_1_5: {ends: [gpu1, gpu5], kind: nvlink, lanes: 2}
  nvlink_2_3: {ends: [gpu2, gpu3], kind: nvlink, lanes: 2}
  nvlink_4_7: {ends: [gpu4, gpu7], kind: nvlink, lanes: 2}
  nvlink_5_6: {ends: [gpu5, gpu6], kind: nvlink, lanes: 2}
  nvlink_6_7: {ends: [gpu6, gpu7], kind: nvlink, lanes: 2}
  nvlink_0_1: {ends: [gpu0, gpu1], kind: nvlink, lanes: 1}
  nvlink_0_2: {ends: [gpu0, gpu2], kind: nvlink, lanes: 1}
  nvlink_1_3: {ends: [gpu1, gpu3], kind: nvlink, lanes: 1}
  nvlink_2_6: {ends: [gpu2, gpu6], kind: nvlink, lanes: 1}
  nvlink_3_7: {ends: [gpu3, gpu7], kind: nvlink, lanes: 1}
  nvlink_4_5: {ends: [gpu4, gpu5], kind: nvlink, lanes: 1}
  nvlink_4_6: {ends: [gpu4, gpu6], kind: nvlink, lanes: 1}
  nvlink_5_7: {ends: [gpu5, gpu7], kind: nvlink, lanes: 1}
  slot: {ends: ["gpu{i}", "pcie{i // 2}"], kind: pcie}
  uplink: {ends: ["pcie{i // 2}", "cpu{i // 4}"], kind: pcie}
  socket: {ends: [cpu0, cpu1], kind: socket, where: n > 4, bandwidth_gb_s: 19.2, peer_access: false}  # QPI at 9.6 GT/s
