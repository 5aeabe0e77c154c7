"""An SM's timed blocks: its schedulers issue one operation each in a cycle."""

from __future__ import annotations

from mgsim.core.execution import step
from mgsim.isa.state import Status, WarpState
from mgsim.native import Entry, compiled, lowest_bit
from mgsim.timing.state import NEVER, Gpu, Sm
from mgsim.timing.tenancy import fail, give_back_warps, move_out

LATENCY_CYCLES, MEMORY_CYCLES = 4, 200


@Entry
def run_timed(gpu: Gpu, sm: Sm, start: int, end: int) -> int:
    """Runs from `start` until `end`, and returns when there is next anything to do."""
    sm.arrived = sm.evicted = 0
    gpu.port.tracing = True
    cycle = start
    while cycle < end:
        wake, left = NEVER, sm.timed
        while left:
            wake = min(wake, _issue_from(gpu, sm, lowest_bit(left), cycle))
            left &= left - 1
        cycle = max(wake, cycle + 1)
    return cycle


@compiled
def _issue_from(gpu: Gpu, sm: Sm, slot: int, cycle: int) -> int:
    tenant, port, wake = sm.tenants[slot], gpu.port, NEVER
    if tenant.wake > cycle:
        return tenant.wake
    block = tenant.block
    for index in range(tenant.run.warps):
        warp = block.warps[index]
        if warp.state == WarpState.RUNNING and warp.wake <= cycle:
            port.cycle, port.access_count = cycle, 0
            status = step(warp)
            gpu.budget -= 1
            warp.wake = cycle + (MEMORY_CYCLES if port.access_count else LATENCY_CYCLES)
            if status == Status.SLEEP:
                warp.wake += int(port.sleep_ns / port.ns_per_cycle)
            elif status == Status.FAULT:
                fail(gpu, tenant.run, warp, cycle)
            elif status == Status.EXIT:
                give_back_warps(gpu, sm, slot, 1, cycle)
        if warp.state == WarpState.RUNNING:
            wake = min(wake, warp.wake)
    if block.released:
        block.released, wake = 0, cycle
    if block.live_warps == 0:
        move_out(gpu, sm, slot, cycle)
    return wake
