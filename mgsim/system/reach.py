"""Tells before a launch whether its kernel could come by the address of a peer's memory, or of pinned memory.

One that steps from its own allocation into such memory is not foreseen. Its accesses work, but as if over free links.
"""

from __future__ import annotations

import re
import struct
from typing import TYPE_CHECKING

from mgsim.core.executable import Executable
from mgsim.core.memory import FIRST_ADDRESS
from mgsim.isa.state import SHARED_WINDOW
from mgsim.ptx.program import Address, Instruction, Integer

if TYPE_CHECKING:
    from mgsim.system.gpu import Gpu

_LOADS_POINTER = re.compile(r"(ld|ldu|atom)\.(?!param).*\b[bus](64|128)\b")
_JOINS_BITS = re.compile(r"(mov|or|xor|bfi)\.b64")
_WORD = struct.Struct("<Q")
_WORD_ALIGNMENT = 4


def finds_own_pointers(executable: Executable) -> bool:
    """Whether the kernel could use an address that is neither among its arguments nor one of its variables."""
    instructions = (instruction for span in executable.program.spans for instruction in span.instructions)
    return executable.calls_runtime or executable.uses_textures or any(map(_may_make_pointer, instructions))


def points_outside(gpu: Gpu, parameters: bytes) -> bool:
    """Structs may hold pointers anywhere. An address in no allocation could be an offset from anyone's."""
    for offset in range(0, len(parameters) - _WORD.size + 1, _WORD_ALIGNMENT):
        (word,) = _WORD.unpack_from(parameters, offset)
        if _is_address(word):
            allocation = gpu.machine.memory.find(word)
            if allocation.owner != gpu.index if allocation else offset % _WORD.size == 0:
                return True
    return False


def _may_make_pointer(instruction: Instruction) -> bool:
    if _LOADS_POINTER.match(instruction.opcode) or _JOINS_BITS.match(instruction.opcode):
        return True
    operands = [Integer(each.offset) if isinstance(each, Address) else each for each in instruction.operands]
    return any(isinstance(operand, Integer) and _is_address(operand.value) for operand in operands)


def _is_address(number: int) -> bool:
    return FIRST_ADDRESS <= number < SHARED_WINDOW
