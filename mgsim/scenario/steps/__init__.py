"""The kinds of step. Each is one dataclass: its fields are its keys, `prepare` checks it, and `run` calls the API."""

from mgsim.scenario.plan import STEPS
from mgsim.scenario.steps import collectives, declarations, host, textures, work

__all__ = ["STEPS", "collectives", "declarations", "host", "textures", "work"]
