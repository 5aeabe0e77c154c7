# `mgsim run`
defaults:
  - job
  - scenario: overlap
  - _self_

scenario_file: null  # a YAML file, FILE.py or FILE.py:FUNCTION, in place of `scenario`

hydra:
  help:
    template: |
      usage: mgsim run [-m] [--config-dir DIR] [scenario=NAME | scenario_file=PATH] [KEY=VALUE ...]

      Runs a scenario, and writes summary.json, operations.csv, kernels.csv, trace.json and report.html.

        scenario.NAME=VALUE   sets a parameter of the scenario
        num_gpus=2 gpu=a100   sets the machine
        hydra.run.dir=DIR     chooses the output folder
        -m KEY=A,B,C          sweeps any key, into hydra.sweep.dir
        --config-dir DIR      adds your own GPUs, topologies and scenarios; ./conf is always searched
        --cfg job             shows every key, and runs nothing

      $APP_CONFIG_GROUPS
