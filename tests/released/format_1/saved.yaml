version: 1
description: A recording. If its results depend on timing, replay it elsewhere with scenario.check_results=false.
machine: {num_gpus: 2, mode: timing, gpu: h100}
parameters: {check_results: true}
steps:
- buffer: buffer0
  shape: [64]
  dtype: uint32
  data: view(load('saved_files/2b431c4118a81a01.npy'), 'uint32')
  label: ''
  timed: true
  gpu: 0
- buffer: buffer1
  shape: [64]
  dtype: uint32
  label: ''
  timed: true
  gpu: 1
- {stream: stream0, label: stream1, gpu: 0}
- {stream: stream1, label: stream1, gpu: 1}
- {event: event0, label: event1, gpu: 0}
- {module: module0, file: saved_files/0a7e2c1b67e9d159_double.ptx, gpu: 0}
- {launch: twice, module: module0, args: '[buffer0]', grid: 1, block: 64, stream: stream0, gpu: 0}
- {record: event0, stream: stream0, gpu: 0}
- {wait: event0, stream: stream1, gpu: 1}
- {copy: buffer0, to: buffer1, stream: stream1, gpu: 1}
- {synchronize: all}
- {synchronize: device@1}
- {buffer: pageable256, shape: 256, dtype: uint8, memory: pageable}
- {copy: buffer1, to: pageable256, gpu: 1}
expect:
- if: check_results
  steps:
  - {that: checksum(buffer0) == 0x4e6579d2}
  - {that: checksum(buffer1) == 0x4e6579d2}
  - {that: checksum(pageable256) == 0x4e6579d2}
