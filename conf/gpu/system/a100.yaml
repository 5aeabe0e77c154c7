# The H100's values, except for these.
defaults:
  - h100
  - _self_
sm_order: []  # not measured, so ascending
peer_copy_setup_ns: 2600  # 2.8-3.4 µs, with the links' latency
