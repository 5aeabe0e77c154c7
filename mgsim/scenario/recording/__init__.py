"""Saves the calls that a program makes of a simulator as a scenario that replays them.

`recorder` turns calls into steps, `memory` finds buffers and the pointers to them, and `archive` writes the files.
"""

from mgsim.scenario.recording.recorder import Recorder

__all__ = ["Recorder"]
