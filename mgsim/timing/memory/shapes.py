"""Speed only. Most accesses have the shape of an earlier one, and so the same lines and conflicts but for an offset."""

from __future__ import annotations

from typing import Annotated

from mgsim.isa.state import WARP_SIZE, Access
from mgsim.native import Array, Struct, compiled, i16, i64, lowest_bit, u8, u32
from mgsim.timing.memory.cache import MIXER
from mgsim.timing.memory.coalescer import WORD_BYTES, Coalescer, bank_passes, coalesce, new_piece

INDEX_BITS = 9


class Part(Struct):
    line_offset: i64
    words: u32
    sectors: u8
    lanes: u8


class Shape(Struct):
    signature: i64
    passes: i16
    ideal_passes: i16
    count: i16
    parts: Annotated[Array[Part], WARP_SIZE]


class Shapes(Struct):
    weights: Annotated[Array[i64], WARP_SIZE]
    """Random odd numbers."""
    known: Annotated[Array[Shape], 1 << INDEX_BITS]


@compiled
def _signature(shapes: Shapes, access: Access, origin: int, is_shared: bool) -> int:
    """A 64-bit hash of all that the answers depend on."""
    addresses, weights, lanes, total = access.addresses, shapes.weights, access.lanes, 0
    for lane in range(WARP_SIZE):
        total += (addresses[lane] - origin) * weights[lane] if lanes >> lane & 1 else 0
    return (total + (((lanes << 8 | access.nbytes) << 2 | access.direction) << 1 | is_shared)) * MIXER


@compiled
def _slot(shapes: Shapes, signature: int) -> Shape:
    return shapes.known[signature >> 64 - INDEX_BITS & (1 << INDEX_BITS) - 1]


@compiled
def shared_passes(shapes: Shapes, coalescer: Coalescer, access: Access) -> tuple[int, int]:
    """As `bank_passes`."""
    signature = _signature(shapes, access, access.addresses[lowest_bit(access.lanes)] & -WORD_BYTES, True)
    shape = _slot(shapes, signature)
    if shape.signature != signature:
        shape.signature = signature
        shape.passes, shape.ideal_passes = bank_passes(coalescer, access)
    return shape.passes, shape.ideal_passes


@compiled
def split(shapes: Shapes, coalescer: Coalescer, access: Access) -> int:
    """As `coalesce`, and gives the passes over the banks too."""
    first_line = access.addresses[lowest_bit(access.lanes)] >> coalescer.line_shift
    signature = _signature(shapes, access, first_line << coalescer.line_shift, False)
    shape = _slot(shapes, signature)
    if shape.signature == signature:
        coalescer.count = 0
        for position in range(shape.count):
            part = shape.parts[position]
            piece = new_piece(coalescer, first_line + part.line_offset)
            piece.words, piece.sectors, piece.lanes = part.words, part.sectors, part.lanes
        return shape.passes
    coalesce(coalescer, access)
    shape.signature, shape.count, shape.passes = signature, coalescer.count, bank_passes(coalescer, access)[0]
    for position in range(coalescer.count):
        part, piece = shape.parts[position], coalescer.pieces[position]
        part.line_offset, part.words, part.sectors = piece.line - first_line, piece.words, piece.sectors
        part.lanes = piece.lanes
    return shape.passes
