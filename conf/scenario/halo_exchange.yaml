version: 1
description: >
  A heat stencil on a torus, split by rows. Each GPU computes its edge rows first, and sends them to its neighbours
  while it computes the rest. The result is the same, bit for bit, on any number of GPUs.

machine:
  num_gpus: 4

parameters:
  rows: {default: 512, min: 3, description: in all; each GPU needs at least 3}
  width: {default: 512, min: 1}
  iterations: {default: 4, min: 0}
  peer_access: {default: true, description: "if false, the halos pass through the host"}

let:
  field: uniform((rows, width))

modules:
  kernels: kernels/heat.ptx

buffers:
  planes:  # the old and the new values of a GPU's rows, with a halo row above and below
    shape: 2, rows * (gpu + 1) // num_gpus - rows * gpu // num_gpus + 2, width

streams:
  edge: {priority: -1}
  bulk:

events:  # one of each for even and for odd iterations
  edges_done: {count: 2}
  bulk_done: {count: 2}
  sent: {count: 2}

steps:
  - gpu: all
    steps:
      - write: field[arange(rows * gpu // num_gpus - 1, rows * (gpu + 1) // num_gpus + 1) % rows]
        to: planes[0]
      - if: peer_access
        peer_access: (gpu - 1) % num_gpus, (gpu + 1) % num_gpus
        where_possible: true

  - for: t in range(iterations)
    gpu: all
    steps:
      - let:
          old: t % 2
          new: 1 - old
          own: planes.shape[1] - 2
          above: (gpu - 1) % num_gpus
          below: (gpu + 1) % num_gpus
      - for: event in sent[old]@above, sent[old]@below, bulk_done[old]
        wait: event
        stream: edge
      - for: row in 1, own
        launch: heat
        name: edges
        grid: ceil_div(width, 128)
        block: 128
        args: planes[old, row - 1], planes[new, row], 1, width
        stream: edge
      - record: edges_done[new]
        stream: edge
      - copy: planes[new, 1]
        to: planes[new, -1]@above
        name: halo
        stream: edge
      - copy: planes[new, own]
        to: planes[new, 0]@below
        name: halo
        stream: edge
      - record: sent[new]
        stream: edge

      - wait: edges_done[old]
        stream: bulk
      - launch: heat
        name: interior
        grid: ceil_div(width, 64), ceil_div(own - 2, 4)
        block: 64, 4
        args: planes[old, 1], planes[new, 2], own - 2, width
        stream: bulk
      - record: bulk_done[new]
        stream: bulk

expect:
  - for: t in range(iterations)
    let:
      field: (roll(field, 1) + roll(field, -1) + roll(field, 1, axis=1) + roll(field, -1, axis=1)) * 0.25
  - gpu: all
    values: planes[iterations % 2, 1:-1]
    equal: field[rows * gpu // num_gpus:rows * (gpu + 1) // num_gpus]
