"""Lanes that part and meet again.

The running lanes are `warp.active`. The others are either in a parked path, or have arrived at a join. Joins are listed
from the outermost in. When nothing else can run, or a loop seems to wait for its siblings, a join lets its lanes go
early: that is what makes a spin lock inside a warp finish.
"""

from __future__ import annotations

from enum import IntEnum

from mgsim.isa.state import NO_JOIN, WARP_SIZE, Join, OpKind, Path, Warp
from mgsim.native import address_of, compiled, copy_bytes

PATIENCE = 1 << 16
"""How many turns of an ordinary loop a path makes before its siblings get one."""
POLLING_IMPATIENCE = PATIENCE // 4
PATH_BYTES, JOIN_BYTES = Path.sizeof(), Join.sizeof()
NONE = -1


class PathState(IntEnum):
    READY = 0
    GATHERING = 1
    AT_BARRIER = 2


@compiled
def park(warp: Warp, pc: int, lanes: int, state: int) -> Path:
    path = warp.paths[warp.path_count]
    path.pc, path.lanes, path.depth, path.state = pc, lanes, warp.depth, state
    warp.path_count += 1
    warp.active &= ~lanes
    return path


@compiled
def remove_path(warp: Warp, index: int) -> None:
    warp.path_count -= 1
    if index < warp.path_count:
        start = address_of(warp.paths[index])
        copy_bytes(start, start + PATH_BYTES, (warp.path_count - index) * PATH_BYTES)


@compiled
def _remove_join(warp: Warp, index: int) -> None:
    warp.join_count -= 1
    if index < warp.join_count:
        start = address_of(warp.joins[index])
        copy_bytes(start, start + JOIN_BYTES, (warp.join_count - index) * JOIN_BYTES)


@compiled
def innermost_join(warp: Warp, lanes: int) -> int:
    index = warp.join_count - 1
    while index != NONE and not warp.joins[index].lanes & lanes:
        index -= 1
    return index


@compiled
def expect_join(warp: Warp, pc: int) -> None:
    """The active lanes are about to part, and will meet again at `pc`."""
    if pc == NO_JOIN or warp.join_count == WARP_SIZE:
        return
    if warp.join_pc != NO_JOIN:
        is_known = pc == warp.join_pc and warp.joins[innermost_join(warp, warp.active)].depth == warp.depth
        # Lanes that leave the kernel from inside a region must not hide that region's join from the others.
        if is_known or warp.ops[pc].kind == OpKind.EXIT:
            return
    join = warp.joins[warp.join_count]
    join.pc, join.depth, join.lanes, join.arrived = pc, warp.depth, warp.active, 0
    warp.join_count += 1
    warp.join_pc = pc


@compiled
def all_meet_at(warp: Warp, pc: int) -> bool:
    """Whether every live lane is active, or will meet the active ones there."""
    if warp.active == warp.live:
        return True
    return pc != NO_JOIN and pc == warp.join_pc and warp.joins[innermost_join(warp, warp.active)].lanes == warp.live


@compiled
def forget_lanes(warp: Warp, lanes: int) -> None:
    """They have exited."""
    warp.live &= ~lanes
    warp.active &= ~lanes
    for index in range(warp.join_count - 1, NONE, -1):
        warp.joins[index].lanes &= ~lanes
        if not warp.joins[index].lanes:
            _remove_join(warp, index)


@compiled
def _release(warp: Warp, index: int) -> None:
    """Makes a ready path of the lanes that wait at a join."""
    join = warp.joins[index]
    park(warp, join.pc, join.arrived, PathState.READY).depth = join.depth
    join.lanes &= ~join.arrived
    join.arrived = 0
    if not join.lanes:
        _remove_join(warp, index)


@compiled
def _take_ready_path(warp: Warp) -> bool:
    for index in range(warp.path_count - 1, NONE, -1):
        path = warp.paths[index]
        if path.state == PathState.READY:
            warp.pc, warp.active, warp.depth = path.pc, path.lanes, path.depth
            remove_path(warp, index)
            return True
    return False


@compiled
def _release_innermost(warp: Warp) -> bool:
    for index in range(warp.join_count - 1, NONE, -1):
        if warp.joins[index].arrived:
            _release(warp, index)
            return True
    return False


@compiled
def reconverge(warp: Warp) -> bool:
    """Lets the active lanes arrive at their join, and finds others to run. False if every lane waits."""
    while True:
        while not warp.active and not _take_ready_path(warp):
            if not _release_innermost(warp):
                return False
        index = innermost_join(warp, warp.active)
        if index == NONE:
            warp.join_pc = NO_JOIN
            return True
        join = warp.joins[index]
        warp.join_pc = join.pc
        if warp.pc != join.pc or warp.depth != join.depth:
            return True
        join.arrived |= warp.active
        warp.active = 0
        if not join.lanes & ~join.arrived:
            warp.active = join.arrived
            _remove_join(warp, index)


@compiled
def give_way(warp: Warp) -> None:
    """Puts the active lanes behind all that could run instead, those that wait at joins included."""
    pc, lanes = warp.pc, warp.active
    while _release_innermost(warp):
        pass
    start = address_of(warp.paths)
    copy_bytes(start + PATH_BYTES, start, warp.path_count * PATH_BYTES)
    last_in_line = warp.paths[0]
    last_in_line.pc, last_in_line.lanes, last_in_line.depth = pc, lanes, warp.depth
    last_in_line.state = PathState.READY
    warp.path_count += 1
    warp.active = warp.impatience = 0
