"""Speed only. All the other SMs have run since this one did, so the host has none of its warps in its caches."""

from __future__ import annotations

from mgsim.native import address_of, compiled, lowest_bit, prefetch
from mgsim.native.structs import CACHE_LINE_BYTES
from mgsim.timing.memory.cache import WORD, prefetch_bytes
from mgsim.timing.sm.state import Core, Model, Scheduler, Seat
from mgsim.timing.state import NEVER

# Each step reads what the one before has fetched.
SEAT, WARP, REGISTERS = range(3)
LOOKUPS_WORTH_ALL_TAGS = 16
SCHEDULER_BYTES = Scheduler.sizeof()


@compiled
def _may_run(scheduler: Scheduler, position: int, end: int) -> bool:
    return scheduler.ready_at[position] < end or scheduler.ready_at[position] == NEVER


@compiled
def _prefetch_step(seat: Seat, step: int) -> None:
    if step == SEAT:
        prefetch_bytes(address_of(seat), 2 * CACHE_LINE_BYTES)
    elif step == WARP:
        prefetch_bytes(address_of(seat.warp), 3 * CACHE_LINE_BYTES)
    else:
        registers, lines = seat.warp.host_registers, seat.launch.lookahead[seat.warp.pc]
        prefetch_bytes(address_of(seat.due), registers - address_of(seat.due))
        while lines:
            prefetch(registers + CACHE_LINE_BYTES * lowest_bit(lines))
            lines &= lines - 1


@compiled
def prefetch_warps(model: Model, core: Core, end: int) -> None:
    prefetch_bytes(address_of(core.schedulers), model.schedulers * SCHEDULER_BYTES)
    for step in range(REGISTERS + 1):
        for index in range(model.schedulers):
            scheduler = core.schedulers[index]
            left = scheduler.warps.resident
            while left:
                position = lowest_bit(left)
                left &= left - 1
                if _may_run(scheduler, position, end):
                    _prefetch_step(scheduler.seats[position], step)
    l1 = core.unit.l1
    if l1.lookups > LOOKUPS_WORTH_ALL_TAGS:
        prefetch_bytes(address_of(l1.cache.tags), WORD * l1.cache.sets * l1.cache.ways)
    l1.lookups = 0
