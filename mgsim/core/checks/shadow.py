"""Remembers who touched each cell of shared memory last, and finds the accesses that nothing orders."""

from __future__ import annotations

from typing import Annotated

from mgsim.core.checks.clocks import Clocks, precedes
from mgsim.core.checks.sites import Use
from mgsim.isa.state import WARP_SIZE
from mgsim.native import INLINE, Struct, address_of, compiled, copy_bytes, i32, u8, u16, u32, view


class Touch(Struct):
    time: u32
    pc: i32
    thread: u16
    """Within the cluster, with every block taken as whole warps."""
    track: u8
    use: u8


class Cell(Struct):
    """Of many unordered readers, two are kept: the last, and one from another warp if there is one."""

    write: Annotated[Touch, INLINE]
    update: Annotated[Touch, INLINE]
    """The last atomic or flag since `write`. It must not hide that from other atomics, which race only with that."""
    read: Annotated[Touch, INLINE]
    other_read: Annotated[Touch, INLINE]


TOUCH_BYTES = Touch.sizeof()


@compiled
def rival_in(clocks: Clocks, cell: Cell, touch: Touch, is_same_value: bool) -> Touch:
    """An earlier access that races with this one, or null. Compilers let several threads store one value."""
    if not is_same_value:
        if _races(clocks, cell.update, touch):
            return cell.update
        if _races(clocks, cell.write, touch):
            return cell.write
    if not _only_reads(touch):
        if _races(clocks, cell.read, touch):
            return cell.read
        if _races(clocks, cell.other_read, touch):
            return cell.other_read
    return view(Touch, 0)


@compiled
def remember(clocks: Clocks, cell: Cell, touch: Touch) -> None:
    if touch.use == Use.WRITE:
        assign(cell.write, touch)
        cell.update.time = 0
        return
    if not _only_reads(touch):
        assign(cell.update, touch)
        return
    last = cell.read
    is_other_warp = last.thread // WARP_SIZE != touch.thread // WARP_SIZE
    if not _precedes(clocks, last, touch) and (is_other_warp or _precedes(clocks, cell.other_read, touch)):
        assign(cell.other_read, last)
    assign(last, touch)


@compiled
def assign(to: Touch, source: Touch) -> None:
    copy_bytes(address_of(to), address_of(source), TOUCH_BYTES)


@compiled
def _only_reads(touch: Touch) -> bool:
    return touch.use == Use.READ or touch.use == Use.FLAG_READ


@compiled
def _precedes(clocks: Clocks, earlier: Touch, touch: Touch) -> bool:
    return precedes(clocks, earlier.thread, earlier.track, earlier.time, touch.thread)


@compiled
def _races(clocks: Clocks, earlier: Touch, touch: Touch) -> bool:
    return min(earlier.use, touch.use) <= Use.WRITE and not _precedes(clocks, earlier, touch)
