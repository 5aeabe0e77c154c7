version: 1
description: >
  Short requests arrive while a long job fills the GPU. With a higher priority a request waits only for running
  blocks to end; without it, until the job has placed its last block.

parameters:
  priority: {default: -1, max: 0, description: of the requests; the job has 0}
  requests: {default: 8, min: 1}
  request_elements: {default: 16384, min: 1}
  job_ns: 1000000
  job_waves: {default: 50, min: 1, description: how many times the job's blocks fill the GPU}

let:
  values: uniform((requests, request_elements), 1, 1000)

modules:
  kernels: kernels/cube_root.ptx

buffers:
  x: values
  roots: {shape: values.shape}

streams:
  background:
  urgent: {priority: priority}

steps:
  - gpu: all
    abstract: job
    grid: job_waves * num_sms * 2
    block: 1024
    duration_ns: job_ns
    stream: background
  - for: k in range(requests)
    steps:
      - sleep_ns: 0.7 * job_ns / requests
      - gpu: all
        launch: cube_root
        name: request
        grid: ceil_div(request_elements, 256)
        block: 256
        args: x[k], roots[k], request_elements, 1
        stream: urgent

expect:
  - gpu: all
    values: roots
    equal: values ** (1 / 3)
    rtol: 1e-4
  - if: priority < 0 and job_waves >= 2 * requests
    gpu: all
    that: request[0].start_ns < job.end_ns
