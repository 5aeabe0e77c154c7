"""Orders each block as ptxas does: long chains and loads first, for as long as the kernel's registers allow."""

from __future__ import annotations

import heapq
from collections import Counter

from mgsim.isa.costs import Work
from mgsim.isa.operations import Operation
from mgsim.lowering.dependences import find_dependences
from mgsim.lowering.liveness import find_liveness, words_of
from mgsim.lowering.routine import Routine
from mgsim.ptx.program import Register

RESERVED_REGISTERS = 3
"""The stack pointer, and two that ptxas counts but never uses."""

# The latencies that the order is planned with. Like the compiler's, they need only be of the right size.
SHORT, MEDIUM, LONG = 4, 24, 300
_SLOW_ARITHMETIC = (Work.DIVIDE_32, Work.DIVIDE_64, Work.DIVIDE_FP32, Work.DIVIDE_FP64, Work.SQRT_FP32, Work.SQRT_FP64)
_LATENCIES = {
    **dict.fromkeys(Work, MEDIUM),
    **dict.fromkeys((Work.MOVE, Work.ALU, Work.MULTIPLY, Work.MULTIPLY_WIDE, Work.FP32), SHORT),
    **dict.fromkeys((Work.FP64, Work.HALF), 2 * SHORT),
    **dict.fromkeys(_SLOW_ARITHMETIC, 2 * MEDIUM),
    Work.FREE: 0,
    Work.TEXTURE: LONG,
}


def schedule(routine: Routine, registers: int) -> None:
    for block, live_in, live_out in zip(routine.blocks, *find_liveness(routine), strict=True):
        if len(block.operations) > 2:
            pressure = _Pressure(block.operations, live_in, live_out)
            block.operations = _ordered(block.operations, pressure, registers - RESERVED_REGISTERS)


def _latency(operation: Operation) -> int:
    is_far = operation.cost.work == Work.MEMORY and not any(
        near in operation.form.opcode for near in ("shared", "const")
    )
    return LONG if is_far else _LATENCIES[operation.cost.work]


class _Pressure:
    """How many 32-bit registers are in use, as operations are placed."""

    def __init__(self, operations: list[Operation], live_in: set[Register], live_out: set[Register]) -> None:
        self.reads_left = Counter([register for operation in operations for register in operation.reads()])
        self.reads_left.update(live_out)
        # What is first written under a guard only seems to be live before that.
        guarded = {result for operation in operations if operation.guard for result in operation.results}
        self.live = live_in - guarded
        self.words = sum(map(words_of, self.live))

    def place(self, operation: Operation) -> None:
        for register in operation.reads():
            self.reads_left[register] -= 1
            if not self.reads_left[register] and register in self.live:
                self.live.remove(register)
                self.words -= words_of(register)
        for register in operation.results:
            if self.reads_left[register] and register not in self.live:
                self.live.add(register)
                self.words += words_of(register)


def _ordered(operations: list[Operation], pressure: _Pressure, budget: int) -> list[Operation]:
    """List scheduling. With no register to spare, the earliest operation of the PTX goes next."""
    followers, blockers = _graph(operations)
    heights = [0] * len(operations)
    for position in reversed(range(len(operations))):
        heights[position] = max([heights[later] + delay for later, delay in followers[position]], default=0) + 1
    ready_at, is_placed = [0] * len(operations), [False] * len(operations)
    waiting = [(0, position) for position, count in enumerate(blockers) if not count]
    ready: list[tuple[int, int]] = []
    order: list[Operation] = []
    now = earliest = 0
    while len(order) < len(operations):
        while waiting and (waiting[0][0] <= now or not ready):
            due, position = heapq.heappop(waiting)
            if not is_placed[position]:
                now = max(now, due)
                heapq.heappush(ready, (-heights[position], position))
        while is_placed[earliest]:
            earliest += 1
        position = earliest if pressure.words >= budget else heapq.heappop(ready)[1]
        if is_placed[position]:
            continue
        is_placed[position] = True
        order.append(operations[position])
        pressure.place(operations[position])
        now = max(now, ready_at[position])
        for later, delay in followers[position]:
            ready_at[later] = max(ready_at[later], now + delay)
            blockers[later] -= 1
            if not blockers[later]:
                heapq.heappush(waiting, (ready_at[later], later))
        now += operations[position].cost.work != Work.FREE
    return order


def _graph(operations: list[Operation]) -> tuple[list[list[tuple[int, int]]], list[int]]:
    """For each operation: those that must follow it, each with a delay, and how many it must follow itself."""
    dependences, latencies = find_dependences(operations), list(map(_latency, operations))
    followers: list[list[tuple[int, int]]] = [[] for _ in operations]
    blockers = []
    for position, (producers, others) in enumerate(zip(*dependences, strict=True)):
        for producer in producers:
            followers[producer].append((position, latencies[producer]))
        for other in others:
            followers[other].append((position, 0))
        blockers.append(len(producers) + len(others))
    return followers, blockers
