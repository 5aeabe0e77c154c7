"""Speed only. All the other SMs run between one's quanta, so the host has none of its state in its caches.

While an SM runs, the host fetches that of the next, a little in each cycle.
"""

from __future__ import annotations

from mgsim.native import address_of, compiled, inlined, lowest_bit, prefetch, tail
from mgsim.native.structs import CACHE_LINE_BYTES
from mgsim.timing.memory.cache import SUMMARY_BYTES_PER_WAY
from mgsim.timing.memory.load_store import LoadStoreUnit
from mgsim.timing.sm.state import Core, Model, Scheduler, Seat
from mgsim.timing.state import NEVER

SCHEDULER_BYTES = Scheduler.sizeof()
UNIT_BYTES = LoadStoreUnit.sizeof()
QUEUE_BYTES = 4 * CACHE_LINE_BYTES
BUSY_PART_BYTES = 2 * CACHE_LINE_BYTES
"""Of a seat, and of a warp."""
LOOKUPS_WORTH_ALL_SETS = 16
# Each step reads what the one before has fetched. Those from 0 on are the warps of that scheduler.
CORE, SCHEDULERS, SEATS, QUEUES = range(-4, 0)


@compiled
def hand_over(model: Model, core: Core, following: Core, end: int) -> None:
    """Finishes the SM that starts now, and turns to the one after, which must hold no warps of a killed grid."""
    prefetcher = model.prefetcher
    if address_of(prefetcher.core) != address_of(core):
        prefetcher.core, prefetcher.step, prefetcher.positions, prefetcher.end = core, CORE, 0, end
    while prefetcher.step < model.schedulers or prefetcher.positions:
        _step(model)
    core.unit.l1.lookups = 0
    prefetcher.core, prefetcher.step, prefetcher.end = following, CORE, end


@inlined
def prefetch_some(model: Model) -> None:
    if model.prefetcher.step < model.schedulers or model.prefetcher.positions:
        _step(model)


@compiled
def _step(model: Model) -> None:
    prefetcher = model.prefetcher
    core, step = prefetcher.core, prefetcher.step
    if prefetcher.positions:
        scheduler, position = core.schedulers[step - 1], lowest_bit(prefetcher.positions)
        prefetcher.positions &= prefetcher.positions - 1
        may_run = scheduler.ready_at[position] < prefetcher.end or scheduler.ready_at[position] == NEVER
        if may_run and scheduler.warps.resident >> position & 1:  # it may have gone meanwhile, and its launch too
            _fetch_warp(scheduler.seats[position])
        return
    prefetcher.step += 1
    if step == CORE:
        prefetch(address_of(core))
    elif step == SCHEDULERS:
        _fetch_bytes(address_of(core.schedulers), model.schedulers * SCHEDULER_BYTES)
        _fetch_bytes(address_of(core.unit), UNIT_BYTES)
    elif step == SEATS:
        for index in range(model.schedulers):
            _fetch_seats(core.schedulers[index])
    elif step == QUEUES:
        _fetch_unit(core.unit)
    else:
        prefetcher.positions = core.schedulers[step].warps.resident


@compiled
def _fetch_bytes(start: int, nbytes: int) -> None:
    for address in range(start, start + nbytes, CACHE_LINE_BYTES):
        prefetch(address)


@compiled
def _fetch_seats(scheduler: Scheduler) -> None:
    left = scheduler.warps.resident
    while left:
        _fetch_bytes(address_of(scheduler.seats[lowest_bit(left)]), BUSY_PART_BYTES)
        left &= left - 1


@compiled
def _fetch_unit(unit: LoadStoreUnit) -> None:
    l1 = unit.l1
    for window in (unit.queue, l1.misses, l1.stores):
        _fetch_bytes(address_of(tail(window.ends, window.next)), QUEUE_BYTES)
    if l1.lookups > LOOKUPS_WORTH_ALL_SETS:
        _fetch_bytes(address_of(l1.cache.summaries), SUMMARY_BYTES_PER_WAY * l1.cache.sets * l1.cache.padded_ways)


@compiled
def _fetch_warp(seat: Seat) -> None:
    """Its scoreboard lies just before its registers."""
    _fetch_bytes(address_of(seat.warp), BUSY_PART_BYTES)
    _fetch_bytes(address_of(seat.due), seat.launch.scoreboard_bytes)
    lines = seat.launch.lookahead[seat.pc + seat.ahead]
    while lines:
        prefetch(address_of(seat.due) + seat.launch.scoreboard_bytes + CACHE_LINE_BYTES * lowest_bit(lines))
        lines &= lines - 1
