"""Grids without code."""

from __future__ import annotations

from dataclasses import dataclass

from mgsim.ptx.occupancy import Occupancy


@dataclass(frozen=True, slots=True)
class AbstractWork:
    blocks: int
    occupancy: Occupancy
    duration_ps: int | None
    """Alone on the GPU. None for a grid that stays until it is released."""
    dram_bytes: int = 0
