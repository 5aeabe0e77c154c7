"""Places the blocks of resident grids on SMs, at the start of each quantum."""

from __future__ import annotations

from mgsim.core.storage import start_cluster
from mgsim.isa.state import Block, Cluster
from mgsim.native import compiled, view
from mgsim.timing.state import NEVER, Gpu, Run, Sm
from mgsim.timing.tenancy import move_in, room_on


@compiled
def dispatch(gpu: Gpu, end: int) -> None:
    """Only the first waiting grid of the highest priority places blocks; those behind it wait, even if they fit."""
    gpu.dispatch_cycle = NEVER
    run, is_blocked = gpu.runs, False
    while run:
        if run.ready_cycle >= end:
            gpu.dispatch_cycle = min(gpu.dispatch_cycle, run.ready_cycle)
        elif not is_blocked and run.blocks_placed < run.blocks:
            _place_blocks(gpu, run)
            is_blocked = run.blocks_placed < run.blocks
        run = run.next
    for index in range(gpu.num_sms):
        gpu.sms[index].endings = gpu.sms[index].endings_used = 0


@compiled
def _place_blocks(gpu: Gpu, run: Run) -> None:
    room, size = 0, run.grid.blocks_per_cluster
    for index in range(gpu.num_sms):
        gpu.room[index] = room_on(gpu.sms[index], run)
        room += gpu.room[index]
    for _ in range(min(room, run.blocks - run.blocks_placed) // size):
        cluster = view(Cluster, 0)
        if run.timed or size > 1:
            cluster = start_cluster(run.storage, run.grid, gpu.port, run.blocks_placed // size)
        for rank in range(size):
            _place(gpu, gpu.sms[_roomiest(gpu)], run, cluster.blocks[rank] if cluster else view(Block, 0))


@compiled
def _roomiest(gpu: Gpu) -> int:
    """Ties go round the SMs."""
    most, room = 0, gpu.room
    for index in range(gpu.num_sms):
        most = max(most, room[index])
    index = gpu.last_sm
    while True:
        index = index + 1 if index + 1 < gpu.num_sms else 0
        if room[index] == most:
            gpu.last_sm = index
            return index


@compiled
def _place(gpu: Gpu, sm: Sm, run: Run, block: Block) -> None:
    freed = sm.freed_cycle
    if sm.endings_used < sm.endings:
        freed = sm.ending_cycles[sm.endings_used]
        sm.endings_used += 1
    start = run.ready_cycle + gpu.start_cycles
    if freed > run.ready_cycle:
        gpu.dispatcher_busy_until = max(gpu.dispatcher_busy_until, gpu.cycle) + gpu.block_interval_cycles
        start = max(start, freed + gpu.refill_cycles, int(gpu.dispatcher_busy_until))
    if run.blocks_placed == 0:
        run.start_cycle = max(run.ready_cycle, freed)
    if block:
        block.sm = sm.index
    move_in(sm, run, run.blocks_placed, block, start)
    run.blocks_placed += 1
    gpu.room[sm.index] -= 1
    gpu.wakes[sm.index] = min(gpu.wakes[sm.index], start)
