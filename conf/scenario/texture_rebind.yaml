version: 1
description: >
  One texture reference is bound to one image after another, and at last unbound, while all the launches that read it
  are still waiting. Each reads the image that was bound when it was issued.

parameters:
  images: {default: 4, min: 1}
  streams: {default: 2, min: 1}
  width: {default: 256, min: 2, max: 1024}
  height: {default: 256, min: 1}
  wait_between: {default: false, description: "if true, the host waits for each launch before it binds again"}

let:
  pixels: float32(integers((images, height, width), 0, 256))

modules:
  kernels: kernels/blur.ptx

buffers:
  blurred: {shape: pixels.shape}

streams:
  lane: {count: streams}

steps:
  - gpu: all
    abstract: earlier_work  # in the default stream, so it holds up all the others
    grid: num_sms
    block: 256
    duration_ns: 20000 * images * num_gpus

  - for: k in range(images)
    gpu: all
    steps:
      - buffer: frame
        memory: texture_array
        data: pixels[k]
      - bind: image
        source: frame
        filter: linear
      - launch: blur
        grid: height
        block: width
        args: blurred[k]
        stream: lane[k % streams]
      - if: wait_between
        synchronize: lane[k % streams]

  - gpu: all
    unbind: image

expect:
  - gpu: all
    values: blurred[:, :, :-1]
    equal: (pixels[:, :, :-1] + pixels[:, :, 1:]) / 2
  - if: not wait_between
    gpu: all
    order: unbind, blur
