"""The `mgsim` command: one module for each subcommand, and the Hydra and job machinery that they share."""

from mgsim.cli.commands import main

__all__ = ["main"]
