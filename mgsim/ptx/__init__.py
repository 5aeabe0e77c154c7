"""Text to a checked program: grammar, symbols, fat binaries, and resources from ptxas."""

from mgsim.ptx.parser import parse
from mgsim.ptx.program import Module

__all__ = ["Module", "parse"]
