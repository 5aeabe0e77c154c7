"""The calling convention.

Every function has registers of its own, so a call is a jump. The caller pushes an area for the results and arguments,
and passes its address in ARGUMENTS and the way back in LINK. Moving values through that area costs no more than the
register moves that the hardware would use.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mgsim.errors import PtxError, UnsupportedError
from mgsim.isa.families.control import STACK_ALIGNMENT
from mgsim.isa.types import type_named
from mgsim.lowering.layout import round_up
from mgsim.ptx import program as ptx

Formal = ptx.Variable | ptx.Register


def size_of(value: Formal | ptx.Symbol) -> int:
    if isinstance(value, ptx.Register):
        return max(type_named(value.type).nbytes, 1)
    return (value.variable if isinstance(value, ptx.Symbol) else value).nbytes


class Area(NamedTuple):
    """It depends on sizes alone, so that all the targets of an indirect call agree on it."""

    offsets: dict[Formal, int]
    nbytes: int


def area_of(function: ptx.Function) -> Area:
    offsets, end = {}, 0
    for formal in (*function.results, *function.parameters):
        offsets[formal] = end
        end += round_up(size_of(formal), STACK_ALIGNMENT)
    return Area(offsets, end)


@dataclass(frozen=True)
class Call:
    results: Sequence[ptx.Operand]
    target: ptx.Operand
    arguments: Sequence[ptx.Operand]
    callees: tuple[ptx.Function, ...]


def read_call(instruction: ptx.Instruction, module: ptx.Module) -> Call:
    match instruction.operands:
        case (ptx.Arguments(results), target, *rest):
            pass
        case (target, *rest):
            results = ()
        case _:
            raise PtxError("call needs a function")
    arguments = next((operand.parts for operand in rest if isinstance(operand, ptx.Arguments)), ())
    listed = next((operand.names for operand in rest if isinstance(operand, ptx.CallTargets)), ())
    names = (target.name,) if isinstance(target, ptx.FunctionName) else listed
    if names:
        callees = tuple(dict.fromkeys(module.functions[name] for name in names))
    else:
        defined = dict.fromkeys(f for f in module.functions.values() if f.parse_body and not f.is_kernel)
        callees = tuple(function for function in defined if _accepts(function, results, arguments))
    for callee in callees:
        if callee.is_kernel or not _accepts(callee, results, arguments):
            raise PtxError(f"this call does not suit the declaration of {callee.name}")
    if not callees:
        raise UnsupportedError("no function of this module suits this indirect call, and other modules are not linked")
    return Call(results, target, arguments, callees)


def _accepts(function: ptx.Function, results: Sequence[ptx.Operand], arguments: Sequence[ptx.Operand]) -> bool:
    if (len(function.results), len(function.parameters)) != (len(results), len(arguments)):
        return False
    return all(
        size_of(actual) == size_of(formal) if isinstance(actual, ptx.Symbol | ptx.Register) else size_of(formal) <= 8
        for formal, actual in zip((*function.results, *function.parameters), (*results, *arguments), strict=True)
    )
