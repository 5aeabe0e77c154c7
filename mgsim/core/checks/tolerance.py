"""Lets accesses out of bounds go on: the bytes outside read as zeros, and stores to them are lost."""

from __future__ import annotations

from mgsim.core.checks.state import Watch, pc_of
from mgsim.core.resolver import NOWHERE, resolve
from mgsim.isa.state import WIDEST_ACCESS_BYTES, Direction, Fault, FaultKind, Op, Warp
from mgsim.native import address_of, compiled, copy_bytes, fill_bytes, lowest_bit

FAULT_BYTES = Fault.sizeof()
FAULTED = -1


@compiled
def resolve_tolerantly(
    watch: Watch, op: Op, warp: Warp, mask: int, space: int, direction: int, nbytes: int, low_bits: int
) -> int:
    """As `resolve`, but gives the lanes that are in bounds, or FAULTED."""
    port, inside, recorded = warp.port, mask, warp.port.access_count
    while resolve(op, warp, inside, space, direction, nbytes, low_bits):
        if not watch.tolerates_overruns or port.fault.kind != FaultKind.OUT_OF_BOUNDS:
            return FAULTED
        _note(watch, op, warp)
        inside &= ~(1 << port.fault.lane)
        port.access_count = recorded
    outside, recorded = mask & ~inside, port.access_count
    while outside:
        lane = lowest_bit(outside)
        outside &= outside - 1
        pointer, valid = _part_inside(op, warp, lane, space, nbytes, low_bits)
        # Host memory has room after an allocation for the rest of a store that starts inside it.
        if not valid or direction != Direction.STORE:
            spare = address_of(watch.spare) + lane * WIDEST_ACCESS_BYTES
            fill_bytes(spare, 0, WIDEST_ACCESS_BYTES)
            copy_bytes(spare, pointer, valid)
            pointer = spare
        port.host_pointers[lane] = pointer
        port.access_count = recorded
    return inside


@compiled
def _part_inside(op: Op, warp: Warp, lane: int, space: int, nbytes: int, low_bits: int) -> tuple[int, int]:
    """Where a lane's access starts in the host's memory, and how many of its first bytes are in bounds."""
    pointer, valid = NOWHERE, 0
    while valid < nbytes and not resolve(op, warp, 1 << lane, space, Direction.LOAD, valid + 1, low_bits):
        pointer, valid = warp.port.host_pointers[lane], valid + 1
    return pointer, valid


@compiled
def _note(watch: Watch, op: Op, warp: Warp) -> None:
    overrun = watch.overruns[pc_of(op, warp)]
    if overrun.fault.kind == FaultKind.NONE:
        copy_bytes(address_of(overrun.fault), address_of(warp.port.fault), FAULT_BYTES)
        overrun.warp = warp.index
        for axis in range(3):
            overrun.block[axis] = warp.block.index[axis]
