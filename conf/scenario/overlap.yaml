version: 1
description: Every GPU uploads chunks, computes on them and downloads them, with streams so that the three overlap.

parameters:
  streams: {default: 4, min: 1}
  chunks: {default: 4, min: 1, description: for each GPU}
  chunk_elements: {default: 132 * 2048, min: 1, description: a thread each; the default fills an H100}
  passes: {default: 1, min: 0, description: 16 divisions and 16 square roots each}
  block: 256
  order: {default: depth_first, choices: [depth_first, breadth_first]}

let:
  values: uniform((num_gpus, chunks, chunk_elements), 1, 1000)

modules:
  kernels: kernels/cube_root.ptx

buffers:
  inputs: {memory: pinned, data: values}
  outputs: {memory: pinned, shape: values.shape}
  x: {shape: [chunks, chunk_elements]}
  roots: {shape: [chunks, chunk_elements]}

streams:
  lane: {count: streams}

steps:
  - if: order == "depth_first"
    for: k in range(chunks)
    gpu: all
    steps:
      - &upload
        copy: inputs[gpu, k]
        to: x[k]
        stream: lane[k % streams]
        name: upload
      - &compute
        launch: cube_root
        grid: ceil_div(chunk_elements, block)
        block: block
        args: x[k], roots[k], chunk_elements, passes
        stream: lane[k % streams]
      - &download
        copy: roots[k]
        to: outputs[gpu, k]
        stream: lane[k % streams]
        name: download
  - if: order == "breadth_first"
    steps:
      - {for: k in range(chunks), gpu: all, steps: [*upload]}
      - {for: k in range(chunks), gpu: all, steps: [*compute]}
      - {for: k in range(chunks), gpu: all, steps: [*download]}

expect:
  - values: outputs
    equal: values ** (1 / 3 + 2 / 3 * 0.5 ** (16 * passes))
    rtol: 1e-6
  - for: k in range(chunks)
    gpu: all
    order: upload[k], cube_root[k], download[k]
