"""The `mgsim` command. `commands` finds the subcommand, each of which is a module: `run`, `exec`, `report` and so on.

`run` and `exec` are Hydra applications (`application`, `sweeps`) that do `jobs`. A job has `options`, writes its folder
through `staging`, and is resumed by its `provenance`.
"""

from mgsim.cli.commands import main, run_and_exit

__all__ = ["main", "run_and_exit"]
