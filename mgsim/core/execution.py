"""Runs a warp's next operation. Every mode goes through `step`, which knows nothing of time."""

from __future__ import annotations

from mgsim.core.barriers import arrive, leave
from mgsim.core.deadlocks import is_cluster_deadlocked, is_deadlocked, suspend
from mgsim.core.divergence import (
    PATIENCE,
    POLLING_IMPATIENCE,
    PathState,
    all_meet_at,
    expect_join,
    forget_lanes,
    give_way,
    park,
    reconverge,
)
from mgsim.core.gathering import complete_gathers, lanes_in, merge_ready_paths
from mgsim.core.storage import Mask
from mgsim.isa.state import WARP_SIZE, FaultKind, Op, OpKind, Status, Warp, WarpState
from mgsim.native import call, compiled, count_bits, inlined, lowest_bit, view


@inlined
def step(warp: Warp) -> int:
    """The warp must be RUNNING. The result tells its scheduler what to do:

    CONTINUE  nothing
    YIELD     the warp polls, or reads a clock: let time pass
    SLEEP     for `port.sleep_ns`
    BARRIER   the warp has arrived; `warp.state` says whether it waits, and `block.released` who was let go
    EXIT      the warp has ended, which may release others too
    REQUEST   Python must serve the warp
    FAULT     as `port.fault` describes
    """
    status, _ = run_steps(warp, 1)
    return status


@inlined
def run_steps(warp: Warp, most: int) -> tuple[int, int]:
    """Steps until the lanes change or a status comes, `most` times at most. Returns the status and the count."""
    pc, active, join_pc, ops, registers = warp.pc, warp.active, warp.join_pc, warp.ops, warp.host_registers
    threads, count = count_bits(active), 0
    while count < most:
        op = ops[pc]
        op.issued += 1
        op.threads += threads
        count += 1
        mask = active & (view(Mask, registers + op.guard).bits ^ op.guard_flip)
        if not mask:
            pc += 1
        elif op.kind != OpKind.BRANCH:
            status = call(op.handler, op, warp, mask)
            if status != Status.CONTINUE:
                warp.pc = pc
                return _obey(warp, op, mask, status), count
            pc += 1
        elif mask != active or op.impatience == POLLING_IMPATIENCE or (op.impatience and active != warp.live):
            warp.pc = pc
            return _branch(warp, op, mask), count
        else:
            pc = op.target
        if pc == join_pc:
            warp.pc = pc
            return _go_on(warp, Status.CONTINUE), count
    warp.pc = pc
    return Status.CONTINUE, count


@compiled
def _branch(warp: Warp, op: Op, taken: int) -> int:
    """One that parts the lanes, or goes back while others may be waiting."""
    if taken != warp.active:
        _part(warp, op, taken)
        return _go_on(warp, Status.CONTINUE)
    warp.pc = op.target
    outcome = Status.YIELD if op.impatience == POLLING_IMPATIENCE else Status.CONTINUE
    if _exhausts_patience(warp, op):
        give_way(warp)
        return _go_on(warp, outcome)
    return _go_on(warp, outcome) if warp.pc == warp.join_pc else outcome


@compiled
def _exhausts_patience(warp: Warp, op: Op) -> bool:
    """Counts a turn of a loop against the lanes that it keeps waiting."""
    if warp.active == warp.live:
        return False
    warp.impatience += op.impatience
    return warp.impatience > PATIENCE


@compiled
def _part(warp: Warp, op: Op, taken: int) -> None:
    """The side that has nothing to do before the join goes first; otherwise the earlier one does."""
    following = warp.pc + 1
    expect_join(warp, op.join)
    # Lanes leave a loop. That is progress, but not to any that wait further out: an outer loop may be spinning.
    if op.impatience and all_meet_at(warp, op.join):
        warp.impatience = 0
    if following != warp.join_pc and (op.target == warp.join_pc or op.target < following):
        park(warp, following, warp.active & ~taken, PathState.READY)
        warp.pc = op.target
    else:
        park(warp, op.target, taken, PathState.READY)
        warp.pc = following


@compiled
def _obey(warp: Warp, op: Op, mask: int, status: int) -> int:
    """Does what a handler has asked for."""
    if status == Status.FAULT:
        return _stop(warp)
    if status == Status.EXIT:
        return _exit(warp, mask)
    if status == Status.BARRIER:
        warp.arrival.pc = warp.pc
        if mask == warp.live:
            warp.pc += 1
            return _arrive(warp)
    if status == Status.RETRY or (status == Status.JUMP and _exhausts_patience(warp, op)):
        if op.kind == OpKind.CLUSTER_WAIT and is_cluster_deadlocked(warp):
            return _deadlock(warp)
        op.issued -= 1
        op.threads -= count_bits(warp.active)
        give_way(warp)
        return _go_on(warp, Status.YIELD)
    if status == Status.JUMP or status == Status.CALL or status == Status.RETURN:
        _jump(warp, op, mask, status)
        return _go_on(warp, Status.CONTINUE)
    if status == Status.BARRIER or status == Status.GATHER:
        return _wait_for_lanes(warp, mask, status)
    if op.kind == OpKind.ENDLESS_WAIT:
        suspend(warp)
        if is_cluster_deadlocked(warp):
            return _deadlock(warp)
    if status == Status.SLEEP:  # whatever its loop looks like, it waits for something
        warp.impatience += POLLING_IMPATIENCE * (warp.active != warp.live and warp.impatience <= PATIENCE)
    if status == Status.REQUEST:
        warp.state, warp.awaited = WarpState.REQUESTING, mask
    warp.pc += 1
    return _go_on(warp, status)


@compiled
def _jump(warp: Warp, op: Op, mask: int, status: int) -> None:
    targets, following = warp.port.targets, warp.pc + 1
    if _lanes_going_to(warp, targets[lowest_bit(mask)], mask) != warp.active:
        expect_join(warp, op.join)
    if mask != warp.active:
        park(warp, following, warp.active & ~mask, PathState.READY)
    warp.depth += (status == Status.CALL) - (status == Status.RETURN)
    while warp.active:
        target = targets[lowest_bit(warp.active)]
        park(warp, target, _lanes_going_to(warp, target, warp.active), PathState.READY)


@compiled
def _lanes_going_to(warp: Warp, target: int, among: int) -> int:
    lanes = 0
    for lane in range(WARP_SIZE):
        lanes |= (warp.port.targets[lane] == target) << lane
    return lanes & among


@compiled
def _wait_for_lanes(warp: Warp, mask: int, status: int) -> int:
    """Only some of the lanes that an instruction needs have come to it."""
    pc = warp.pc
    if mask != warp.active:
        expect_join(warp, pc + 1)
    if status == Status.BARRIER:
        park(warp, pc + 1, mask, PathState.AT_BARRIER)
    else:
        park(warp, pc, mask, PathState.GATHERING).awaited = warp.awaited
    warp.pc = pc + 1
    return _recheck_waits(warp)


@compiled
def _exit(warp: Warp, mask: int) -> int:
    forget_lanes(warp, mask)
    if warp.live:
        warp.pc += 1
        return _recheck_waits(warp)
    leave(warp)
    return _deadlock(warp) if is_deadlocked(warp.block) else Status.EXIT


@compiled
def _recheck_waits(warp: Warp) -> int:
    """More lanes have come, or fewer are awaited."""
    if complete_gathers(warp, True) == Status.FAULT:
        return _stop(warp)
    if lanes_in(warp, PathState.AT_BARRIER) != warp.live:
        return _go_on(warp, Status.CONTINUE)
    for index in range(warp.path_count):
        warp.paths[index].state = PathState.READY
    merge_ready_paths(warp)
    return _arrive(warp)


@compiled
def _arrive(warp: Warp) -> int:
    if not warp.active or warp.pc == warp.join_pc:
        reconverge(warp)
    arrive(warp)
    return _deadlock(warp) if is_deadlocked(warp.block) else Status.BARRIER


@compiled
def _go_on(warp: Warp, outcome: int) -> int:
    """Settles which lanes run next."""
    if reconverge(warp):
        return outcome
    if complete_gathers(warp, False) == Status.FAULT:
        return _stop(warp)
    return outcome if reconverge(warp) else _deadlock(warp)


@compiled
def _deadlock(warp: Warp) -> int:
    warp.port.fault.kind, warp.port.fault.lane = FaultKind.DEADLOCK, 0
    if warp.state == WarpState.RUNNING:
        warp.state = WarpState.FAULTED
    return Status.FAULT


@compiled
def _stop(warp: Warp) -> int:
    warp.state = WarpState.FAULTED
    return Status.FAULT
