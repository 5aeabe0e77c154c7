"""Completes the warp-wide instructions, such as `shfl.sync`, whose lanes came to them in different branches."""

from __future__ import annotations

from mgsim.core.divergence import NONE, PathState, innermost_join, remove_path
from mgsim.isa.state import Path, Status, Warp
from mgsim.native import call, compiled


@compiled
def lanes_in(warp: Warp, state: int) -> int:
    lanes = 0
    for index in range(warp.path_count):
        lanes |= warp.paths[index].lanes if warp.paths[index].state == state else 0
    return lanes


@compiled
def _complete_group(warp: Warp, among: int, strictly: bool) -> int:
    """The first group of gathering lanes that lacks nobody. Strictly, its paths must all await the same lanes."""
    for index in range(warp.path_count):
        if warp.paths[index].lanes & among:
            awaited, group = warp.paths[index].awaited & warp.live, 0
            for other in range(warp.path_count):
                path = warp.paths[other]
                is_partner = path.awaited & warp.live == awaited if strictly else path.lanes & awaited != 0
                group |= path.lanes & among if is_partner or other == index else 0
            if not awaited & ~group:
                return group
    return 0


@compiled
def complete_gathers(warp: Warp, strictly: bool) -> int:
    """Runs the instructions of every complete group, and makes its paths ready. Returns FAULT or CONTINUE."""
    while True:
        group = _complete_group(warp, lanes_in(warp, PathState.GATHERING), strictly)
        if not group:
            return Status.CONTINUE
        warp.gathered = group
        for index in range(warp.path_count):
            path = warp.paths[index]
            if path.lanes & group and path.state == PathState.GATHERING and _run_together(warp, path.pc, group):
                return Status.FAULT
        warp.gathered = 0
        merge_ready_paths(warp)


@compiled
def _run_together(warp: Warp, pc: int, group: int) -> bool:
    """All of the group's lanes that stand at one instruction run it at once. True on a fault."""
    lanes = 0
    for index in range(warp.path_count):
        path = warp.paths[index]
        if path.lanes & group and path.state == PathState.GATHERING and path.pc == pc:
            lanes |= path.lanes
            path.pc, path.state = pc + 1, PathState.READY
    op = warp.ops[pc]
    if call(op.handler, op, warp, lanes) != Status.FAULT:
        return False
    warp.pc = pc
    return True


@compiled
def _can_merge(warp: Warp, path: Path, other: Path) -> bool:
    if path.state != PathState.READY or other.state != PathState.READY or path.pc != other.pc:
        return False
    return path.depth == other.depth and innermost_join(warp, path.lanes) == innermost_join(warp, other.lanes)


@compiled
def merge_ready_paths(warp: Warp) -> None:
    for index in range(warp.path_count - 1, NONE, -1):
        for earlier in range(index):
            if _can_merge(warp, warp.paths[index], warp.paths[earlier]):
                warp.paths[earlier].lanes |= warp.paths[index].lanes
                remove_path(warp, index)
                break
