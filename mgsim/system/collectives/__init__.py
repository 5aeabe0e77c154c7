"""Collectives over a group of GPUs.

`algorithms` say who sends what over a `group`'s rings and trees, and `tuner` picks one for each size.
"""

from mgsim.system.collectives.algorithms import Algorithm, Direct, InSwitch, Ring, Schedule, Tree
from mgsim.system.collectives.group import Group

__all__ = ["Algorithm", "Direct", "Group", "InSwitch", "Ring", "Schedule", "Tree"]
