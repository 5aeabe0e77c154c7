# What the commands that simulate have in common, besides the machine.
defaults:
  - machine
  - _self_
  - override hydra/hydra_logging: none  # mgsim prints a line for each job itself
  - override hydra/job_logging: none

objective: makespan_ns  # the metric, or a list of them, that a search optimises
resume: true  # a sweep into an existing folder skips the jobs that have finished there
save_scenario: false  # also saves the run's GPU work as scenario/scenario.yaml, which replays it
