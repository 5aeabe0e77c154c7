"""The loop over time. Each SM runs for a quantum before the next does, and idle quanta are skipped."""

from __future__ import annotations

from mgsim.native import Entry, address_of, call, compiled, lowest_bit, view
from mgsim.timing import abstract
from mgsim.timing.dispatcher import dispatch
from mgsim.timing.functional import run_functional
from mgsim.timing.state import NEVER, Gpu, Run
from mgsim.timing.tenancy import move_out

ROTATION = 7919
"""A prime, so that every SM is first in turn."""
QUANTUM_COST = 8
"""In operations of the budget, so that a call ends even where few are run."""


@Entry
def advance(gpu: Gpu, until: int, budget: int) -> None:
    """Runs the quanta that end by `until`. One that uses up the budget goes on in the next call."""
    gpu.budget, gpu.needs_attention = budget, False
    while gpu.cycle + gpu.quantum <= until and gpu.budget > 0 and not gpu.needs_attention:
        end = gpu.reached = gpu.cycle + gpu.quantum
        if not gpu.sms_left:
            _begin_quantum(gpu, end)
        _run_sms(gpu, gpu.cycle, end)
        if gpu.sms_left:
            return
        wake = max(min(gpu.earliest_wake, gpu.dispatch_cycle), end)
        gpu.budget -= QUANTUM_COST
        gpu.needs_attention |= gpu.port.call_count > 0
        gpu.cycle = wake - wake % gpu.quantum if wake < NEVER else NEVER


@compiled
def _begin_quantum(gpu: Gpu, end: int) -> None:
    if gpu.sharing.abstract_runs:
        abstract.catch_up(gpu)
    if gpu.dispatch_cycle < end:
        dispatch(gpu, end)
    gpu.earliest_wake = abstract.run_quantum(gpu, end) if gpu.sharing.abstract_runs else NEVER
    gpu.sms_left = gpu.num_sms


@compiled
def _run_sms(gpu: Gpu, start: int, end: int) -> None:
    """The SM that goes first changes, as it finds the shared queues emptiest."""
    earliest, left = gpu.earliest_wake, gpu.sms_left
    index = (start // gpu.quantum * ROTATION + gpu.num_sms - left) % gpu.num_sms
    while left:
        index = index + 1 if index + 1 < gpu.num_sms else 0
        if gpu.wakes[index] < end:
            # Python acts on what needs its attention, which must not happen within a quantum.
            if gpu.budget <= 0 and gpu.sms[index].functional and not gpu.needs_attention and not gpu.port.call_count:
                break
            sm = gpu.sms[index]
            if sm.timed_wake < end:
                sm.timed_wake = call(gpu.run_timed, gpu, sm, start, end)
            gpu.wakes[index] = min(sm.timed_wake, run_functional(gpu, sm, end))
        earliest, left = min(earliest, gpu.wakes[index]), left - 1
    gpu.earliest_wake, gpu.sms_left = earliest, left


@Entry
def enlist(gpu: Gpu, run: Run) -> None:
    if not gpu.runs or run.priority < gpu.runs.priority:
        run.next, gpu.runs = gpu.runs, run
    else:
        before = gpu.runs
        while before.next and before.next.priority <= run.priority:
            before = before.next
        run.next, before.next = before.next, run
    run.ready_cycle = max(run.ready_cycle, gpu.reached)
    gpu.dispatch_cycle = min(gpu.dispatch_cycle, run.ready_cycle)
    if run.is_abstract:
        abstract.enlist(gpu)
    _wake_by(gpu, run.ready_cycle)


@Entry
def wake_by(gpu: Gpu, cycle: int) -> None:
    """Something about a resident grid changes in this cycle."""
    _wake_by(gpu, cycle)


@compiled
def _wake_by(gpu: Gpu, cycle: int) -> None:
    gpu.cycle = min(gpu.cycle, max(cycle - cycle % gpu.quantum, gpu.reached))


@Entry
def strike_off(gpu: Gpu, run: Run, cycle: int) -> None:
    """Takes a grid off the GPU, with any blocks that it still has."""
    if run.blocks_done < run.blocks:
        _evict(gpu, run, cycle)
    if address_of(gpu.runs) == address_of(run):
        gpu.runs = run.next
    else:
        before = gpu.runs
        while address_of(before.next) != address_of(run):
            before = before.next
        before.next = run.next
    run.next = view(Run, 0)
    if run.is_abstract:
        abstract.strike_off(gpu)
    if not gpu.runs:
        gpu.cycle = NEVER


@compiled
def _evict(gpu: Gpu, run: Run, cycle: int) -> None:
    done = run.blocks_done
    for index in range(gpu.num_sms):
        sm = gpu.sms[index]
        left = sm.timed | sm.functional
        while left:
            slot = lowest_bit(left)
            left &= left - 1
            if address_of(sm.tenants[slot].run) == address_of(run):
                sm.evicted |= sm.timed & ~sm.arrived & 1 << slot
                sm.arrived &= ~(1 << slot)
                move_out(gpu, sm, slot, cycle)
    run.blocks_done = done
    gpu.dispatch_cycle = min(gpu.dispatch_cycle, cycle)
    _wake_by(gpu, cycle)


ENTRIES = (advance, enlist, strike_off)
