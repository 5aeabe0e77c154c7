"""The loop over an SM's cycles. Each scheduler picks among its ready warps, and idle cycles are skipped."""

from __future__ import annotations

from mgsim.native import Entry, call, inlined, lowest_bit, view
from mgsim.timing.sm.issue import issue
from mgsim.timing.sm.prefetching import prefetch_warps
from mgsim.timing.sm.residence import forget_evicted, resume_served, seat_block
from mgsim.timing.sm.state import TICK_SHIFT, Core, Model, Scheduler
from mgsim.timing.state import NEVER, Gpu, Sm

SEATS_AT_ONCE = 16
"""A fixed count, so that looking through them takes a few vector instructions."""


@Entry
def run_timed(gpu: Gpu, sm: Sm, start: int, end: int) -> int:
    """Runs from `start` until `end`, and returns when there is next anything to do."""
    model = view(Model, gpu.host_model)
    core = model.cores[sm.index]
    if sm.evicted:
        forget_evicted(model, core, sm)
    resume_served(model, core, start)
    while sm.arrived:
        slot = lowest_bit(sm.arrived)
        seat_block(model, core, sm, slot, start)
        sm.arrived ^= 1 << slot
    gpu.port.tracing, model.request.quantum_start = True, start
    now = max(start, _first_wake(model, core))
    prefetch_warps(model, core, end)
    while now < end:
        for index in range(model.schedulers):
            scheduler = core.schedulers[index]
            while scheduler.wake <= now:
                _take_turn(gpu, model, sm, core, scheduler, now)
        now = max(now + 1, _first_wake(model, core))
    return now


@inlined
def _first_wake(model: Model, core: Core) -> int:
    wake = NEVER
    for index in range(model.schedulers):
        wake = min(wake, core.schedulers[index].wake)
    return wake


@inlined
def _find_ready(model: Model, scheduler: Scheduler, now: int) -> None:
    ready_at, ready, earliest = scheduler.ready_at, 0, NEVER
    for first in range(0, model.seats, SEATS_AT_ONCE):
        for offset in range(SEATS_AT_ONCE):
            cycle = ready_at[first + offset]
            ready |= (cycle <= now) << first + offset
            earliest = min(earliest, NEVER if cycle <= now else cycle)
    scheduler.warps.ready, scheduler.next_ready = ready, earliest
    scheduler.warps.awaiting_memory &= ~ready


@inlined
def _take_turn(gpu: Gpu, model: Model, sm: Sm, core: Core, scheduler: Scheduler, now: int) -> None:
    warps = scheduler.warps
    if scheduler.next_ready <= now:
        _find_ready(model, scheduler, now)
    if warps.ready:
        warps.cycle = now
        position = call(model.pick, scheduler.policy_state, warps)
        if 0 <= position < model.seats and warps.ready >> position & 1:
            warps.ready ^= 1 << position
            scheduler.ready_at[position] = NEVER
            issue(gpu, model, sm, core, scheduler, position, now)
        else:
            scheduler.issue_free = now + 1 << TICK_SHIFT
            gpu.budget -= 1
    scheduler.wake = max(scheduler.issue_free >> TICK_SHIFT, now if warps.ready else scheduler.next_ready)
