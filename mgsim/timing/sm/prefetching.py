"""Speed only. All the other SMs have run since this one did, so the host has none of its warps in its caches."""

from __future__ import annotations

from mgsim.native import address_of, compiled, lowest_bit, prefetch
from mgsim.native.structs import CACHE_LINE_BYTES
from mgsim.timing.sm.state import Core, Model, Scheduler, Seat
from mgsim.timing.state import NEVER

# Each step reads what the one before has fetched.
SEAT, WARP, REGISTERS = range(3)


@compiled
def _may_run(scheduler: Scheduler, position: int, end: int) -> bool:
    return scheduler.ready_at[position] < end or scheduler.ready_at[position] == NEVER


@compiled
def _prefetch_step(seat: Seat, step: int) -> None:
    if step == SEAT:
        prefetch(address_of(seat))
        prefetch(address_of(seat) + CACHE_LINE_BYTES)
    elif step == WARP:
        prefetch(address_of(seat.warp))
        prefetch(address_of(seat.warp) + CACHE_LINE_BYTES)
        prefetch(address_of(seat.due))
    else:
        registers, lines = seat.warp.host_registers, seat.launch.lookahead[seat.warp.pc]
        for address in range(address_of(seat.due) + CACHE_LINE_BYTES, registers, CACHE_LINE_BYTES):
            prefetch(address)
        while lines:
            prefetch(registers + CACHE_LINE_BYTES * lowest_bit(lines))
            lines &= lines - 1


@compiled
def prefetch_warps(model: Model, core: Core, end: int) -> None:
    for step in range(REGISTERS + 1):
        for index in range(model.schedulers):
            scheduler = core.schedulers[index]
            left = scheduler.warps.resident
            while left:
                position = lowest_bit(left)
                left &= left - 1
                if _may_run(scheduler, position, end):
                    _prefetch_step(scheduler.seats[position], step)
