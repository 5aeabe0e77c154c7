# The H100's values, except where the A100's data sheet says otherwise.
defaults:
  - h100
  - _self_
sm_order: []  # not measured, so ascending
