version: 1
description: >
  Training steps of about 100 ms, as abstract kernels and buffers without data. Each layer's gradients are
  all-reduced while the backward pass goes on with the next layer.

machine:
  num_gpus: 8

parameters:
  training_steps: {default: 1, min: 1}
  layers: {default: 24, min: 1}
  layer_bytes: {default: 200 << 20, min: 2, description: of a layer's gradients}
  forward_ns: {default: 1250000, description: for a layer; its backward pass takes twice as long}
  overlap: {default: true, description: "if false, the all-reduces follow the whole backward pass"}

buffers:
  gradients:
    shape: layers, layer_bytes // 2
    dtype: bfloat16
    backed: false

streams:
  compute:
  network: {priority: -1}

events:
  ready:
  reduced:

steps:
  - for: step in range(training_steps)
    steps:
      - for: layer in range(layers)
        gpu: all
        abstract: forward
        grid: 16 * num_sms
        block: 256
        registers: 128
        shared_bytes: 48 << 10
        duration_ns: forward_ns
        dram_bytes: 4 * layer_bytes
        stream: compute

      - for: layer in range(layers - 1, -1, -1)
        steps:
          - gpu: all
            abstract: backward
            grid: 32 * num_sms
            block: 256
            registers: 128
            shared_bytes: 48 << 10
            duration_ns: 2 * forward_ns
            dram_bytes: 8 * layer_bytes
            stream: compute
          - if: overlap or layer == 0
            steps:
              - gpu: all
                steps:
                  - {record: ready, stream: compute}
                  - {wait: ready, stream: network}
              - for: finished in range(layer, layer + 1 if overlap else layers)
                all_reduce: gradients[finished]
                op: avg
                stream: network

      - gpu: all
        steps:
          - {record: reduced, stream: network}
          - {wait: reduced, stream: compute}
          - abstract: optimizer  # bound by DRAM
            grid: 64 * num_sms
            block: 256
            duration_ns: 0
            dram_bytes: 4 * layers * layer_bytes
            stream: compute

expect:
  - gpu: all
    order: all_reduce[:layers], optimizer[0]
  - if: overlap and layers > 1 and num_gpus > 1
    overlap: backward, all_reduce
