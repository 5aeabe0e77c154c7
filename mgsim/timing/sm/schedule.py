"""The loop over an SM's cycles. Each scheduler picks among its ready warps, and idle cycles are skipped."""

from __future__ import annotations

from mgsim.native import GROUP, Entry, at_most_bits, call, compiled, inlined, lowest_bit, tail, view
from mgsim.timing.policies import MOST_REFUSED_CYCLES, MOST_WARPS_PER_SCHEDULER
from mgsim.timing.sm.issue import issue
from mgsim.timing.sm.prefetching import hand_over, prefetch_some
from mgsim.timing.sm.residence import forget_evicted, resume_served, seat_block, within_quantum
from mgsim.timing.sm.state import LATER, TICK_SHIFT, Core, Model, Scheduler
from mgsim.timing.state import NEVER, Gpu, Sm
from mgsim.timing.warp_schedulers import least_of_warps

NOBODY = -1


@Entry
def run_timed(gpu: Gpu, sm: Sm, start: int, end: int) -> int:
    """Runs from `start` until `end`, and returns when there is next anything to do."""
    model = view(Model, gpu.host_model)
    core = model.cores[sm.index]
    _begin_quantum(model, core, start)
    if sm.evicted:
        forget_evicted(model, core, sm)
    following = gpu.sms[sm.index + 1 if sm.index + 1 < gpu.num_sms else 0]
    hand_over(model, core, core if following.evicted else model.cores[following.index], end)
    resume_served(model, core, start)
    while sm.arrived:
        slot = lowest_bit(sm.arrived)
        seat_block(model, core, sm, slot, start)
        sm.arrived ^= 1 << slot
    gpu.port.tracing = True
    now = max(start, _first_wake(model, core))
    while now < end:
        awake = _awake(model, core, now)
        while awake:
            _take_turn(gpu, model, sm, core, core.schedulers[lowest_bit(awake)], now)
            awake &= awake - 1
        prefetch_some(model)
        now = max(now, _first_wake(model, core))
    return _end_quantum(model, core)


@inlined
def _first_wake(model: Model, core: Core) -> int:
    wake = NEVER
    for index in range(model.schedulers):
        wake = min(wake, core.schedulers[index].wake)
    return wake


@inlined
def _awake(model: Model, core: Core, now: int) -> int:
    awake = 0
    for index in range(model.schedulers):
        awake |= (core.schedulers[index].wake <= now) << index
    return awake


@compiled
def _begin_quantum(model: Model, core: Core, start: int) -> None:
    model.quantum_start = model.request.quantum_start = start
    for index in range(model.schedulers):
        ready_at, ready_in = core.schedulers[index].ready_at, core.schedulers[index].ready_in
        for position in range(model.seats):
            ready_in[position] = within_quantum(ready_at[position], start)


@compiled
def _end_quantum(model: Model, core: Core) -> int:
    """Puts right the times that were too far off for `ready_in`, and gives the first."""
    for index in range(model.schedulers):
        scheduler = core.schedulers[index]
        if scheduler.next_ready >= model.quantum_start + LATER:
            scheduler.next_ready = least_of_warps(scheduler.ready_at, (1 << model.seats) - 1)
            scheduler.wake = max(scheduler.issue_free >> TICK_SHIFT, scheduler.next_ready)
    return _first_wake(model, core)


@inlined
def _take_turn(gpu: Gpu, model: Model, sm: Sm, core: Core, scheduler: Scheduler, now: int) -> None:
    warps, ready_in = scheduler.warps, scheduler.ready_in
    ready = at_most_bits(ready_in, now - model.quantum_start)
    if model.seats > GROUP:
        ready |= at_most_bits(tail(ready_in, GROUP), now - model.quantum_start) << GROUP
    ready &= warps.resident
    warps.ready, warps.cycle = ready, now
    warps.awaiting_memory &= ~ready
    position = call(model.pick, scheduler.policy_state, warps) if ready else NOBODY
    if 0 <= position < MOST_WARPS_PER_SCHEDULER and ready >> position & 1:
        scheduler.next_ready = model.quantum_start + least_of_warps(ready_in, warps.resident ^ 1 << position)
        scheduler.ready_at[position], ready_in[position] = NEVER, LATER
        issue(gpu, model, sm, core, scheduler, position, now)
    else:
        scheduler.next_ready = model.quantum_start + least_of_warps(ready_in, warps.resident)
        scheduler.issue_free = max(scheduler.issue_free, now + (ready != 0) << TICK_SHIFT)
        gpu.budget -= 1
        if ready:
            _note_refusal(gpu, model, scheduler, now)
    scheduler.wake = max(scheduler.issue_free >> TICK_SHIFT, scheduler.next_ready)


@compiled
def _note_refusal(gpu: Gpu, model: Model, scheduler: Scheduler, now: int) -> None:
    if now != scheduler.refusing_until:
        scheduler.refusing_since = now
    scheduler.refusing_until = now + 1
    if now - scheduler.refusing_since >= MOST_REFUSED_CYCLES:
        scheduler.refusing_since = now
        model.is_refused = gpu.needs_attention = True
