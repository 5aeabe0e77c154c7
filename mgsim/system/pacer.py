"""Keeps the GPUs' compiled engines in step with SimPy.

No engine runs past the horizon: the next SimPy event, or the earliest time at which another GPU's work could reach it.
The horizon depends on simulated state alone, so the number of host cores changes no result.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING

from mgsim.system.interrupts import DeferredInterrupt
from mgsim.system.units import NEVER, ps

if TYPE_CHECKING:
    from mgsim.system.gpu import Gpu
    from mgsim.system.machine import Machine
    from mgsim.timing.engine import GridRun

INSTRUCTION_BUDGET = 200_000
"""For one call of an engine: about a tenth of a second, which keeps progress reports and Ctrl-C alive."""
WORTH_A_THREAD_S = 0.0005


class Pacer:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.env = machine, machine.env
        self.active: dict[int, Gpu] = {}
        self.earliest_ps = NEVER
        """The first activity of any engine."""
        self.reached_ps = 0
        """How far the engines have come."""
        self.sharing_memory = False
        """Whether kernels may address memory outside their GPU, so that GPUs must take turns."""
        self.chores: list[Callable[[], bool]] = []
        """Long jobs that take no simulated time. Each call does a part, and says whether it was the last."""
        self.after_advance: Callable[[], None] = lambda: None
        self.interrupt = DeferredInterrupt()
        self._threads = machine.config.simulation.threads or os.cpu_count() or 1
        self._last_round_s = 0.0

    def wake(self, gpu: Gpu) -> None:
        self.active[gpu.index] = gpu
        self.earliest_ps = min(self.earliest_ps, gpu.next_activity_ps)

    def step(self, limit_ps: int) -> bool:
        """Does the next thing that is due by `limit_ps`, and says whether there was one."""
        event_ps = self.env.peek()
        if self.chores:
            if self.chores[0]():
                self.chores.pop(0)
            self.after_advance()
        elif self.earliest_ps <= event_ps and self.earliest_ps <= limit_ps:
            self._advance(int(min(event_ps, limit_ps)))
        elif event_ps <= limit_ps:
            self.env.step()
        else:
            return False
        return True

    def _advance(self, horizon_ps: int) -> None:
        self.reached_ps = self.earliest_ps
        if len(self.active) > 1:
            horizon_ps = min(horizon_ps, self.earliest_ps + self._lookahead_ps)
        if self.sharing_memory:
            window_ps = min(gpu.remote.open_window() for gpu in self.active.values())
            horizon_ps = min(horizon_ps, self.earliest_ps + window_ps)
        due = [gpu for _, gpu in sorted(self.active.items()) if gpu.next_activity_ps <= horizon_ps]
        for gpu, ended in zip(due, self._run_engines(due, horizon_ps), strict=True):
            if self.sharing_memory:
                gpu.remote.close_window(self.reached_ps)
            if gpu.engine.requests:
                ended += gpu.runtime.serve()
            for run in ended:
                gpu.hear_later(run)
            gpu.look_ahead()
        self.active = {index: gpu for index, gpu in self.active.items() if gpu.next_activity_ps < NEVER}
        self.earliest_ps = min((gpu.next_activity_ps for gpu in self.active.values()), default=NEVER)
        self.after_advance()

    def _run_engines(self, gpus: list[Gpu], horizon_ps: int) -> list[list[GridRun]]:
        def advance(gpu: Gpu) -> list[GridRun]:
            return [] if self.interrupt.pending else gpu.engine.advance(horizon_ps, INSTRUCTION_BUDGET)

        if len(gpus) == 1 or self._threads == 1 or self.sharing_memory:
            return [advance(gpu) for gpu in gpus]
        began = time.perf_counter()
        in_parallel = self._last_round_s > WORTH_A_THREAD_S
        ended = list(self._pool.map(advance, gpus) if in_parallel else map(advance, gpus))
        self._last_round_s = (time.perf_counter() - began) / len(gpus)
        return ended

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self._threads, "mgsim")

    @cached_property
    def _lookahead_ps(self) -> int:
        """The least time from the end of a quantum on one GPU to a grid that this lets start on another."""
        configs, host = [gpu.config for gpu in self.machine.gpus], self.machine.config.host
        end_ns = min(c.system.kernel_end_ns - c.timing.quantum_cycles * 1000 / c.clock_mhz for c in configs)
        by_event_ns = min(min(c.system.kernel_gap_ns, c.system.hand_over_ns) for c in configs)
        return max(ps(end_ns + min(by_event_ns, host.wake_ns + host.submit_ns)), 0)
