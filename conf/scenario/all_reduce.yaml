version: 1
description: An all-reduce over all GPUs, whose duration compares with nccl-tests' time.

machine:
  num_gpus: 4

parameters:
  nbytes: {default: 4 << 20, min: 8, description: on each GPU}
  dtype: {default: float32, choices: [float32, float16, bfloat16, float64, int32]}
  with_data: {default: true, description: "if false it is only timed, so any size is quick"}

let:
  n: nbytes // (8 if dtype == "float64" else 2 if dtype == "float16" or dtype == "bfloat16" else 4)

buffers:
  values: {shape: n, dtype: dtype, backed: with_data}

steps:
  - if: with_data
    gpu: all
    write: integers(n, -2, 3, seed=gpu)  # small, so that every type sums them exactly
    to: values
  - all_reduce: values

expect:
  - if: with_data
    steps:
      - let: {total: 0}
      - gpu: all
        let:
          total: total + integers(n, -2, 3, seed=gpu)
      - gpu: all
        values: float32(values)
        equal: total
