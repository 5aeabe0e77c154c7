"""Where variables lie in their state spaces."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from mgsim.ptx import program as ptx


def round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


@dataclass(frozen=True)
class Layout:
    offsets: dict[ptx.Variable, int]
    end: int


def lay_out(variables: Iterable[ptx.Variable], start: int = 0) -> Layout:
    """In order, each at the next multiple of its alignment."""
    offsets, end = {}, start
    for variable in variables:
        offsets[variable] = round_up(end, variable.alignment)
        end = offsets[variable] + variable.nbytes
    return Layout(offsets, end)


def parameter_layout(kernel: ptx.Function) -> Layout:
    return lay_out(parameter for parameter in kernel.parameters if isinstance(parameter, ptx.Variable))
