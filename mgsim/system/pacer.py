"""Keeps the GPUs' compiled engines in step with SimPy.

No engine runs past the horizon: the next SimPy event, or the earliest time at which another GPU's work could reach it.
While the GPUs are independent, only the host can reach one, and SimPy's time moves back and forth between them.
The horizon depends on simulated state alone, so the number of host cores changes no result.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING

import simpy

from mgsim.system.independence import Independence
from mgsim.system.interrupts import DeferredInterrupt
from mgsim.system.units import NEVER, ps

if TYPE_CHECKING:
    from mgsim.system.gpu import Gpu
    from mgsim.system.machine import Machine
    from mgsim.system.operation import Operation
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
        self.independence = Independence(machine.config.num_gpus)
        self.awaited: Sequence[Operation] = ()
        """What the main thread is blocked on."""
        self.chores: list[Callable[[], bool]] = []
        """Long jobs that take no simulated time. Each call does a part, and says whether it was the last."""
        self.after_advance: Callable[[], None] = lambda: None
        self.interrupt = DeferredInterrupt()
        self._threads = machine.config.simulation.threads or os.cpu_count() or 1
        self._last_round_s = 0.0

    def wake(self, gpu: Gpu) -> None:
        self.active[gpu.index] = gpu
        self.earliest_ps = min(self.earliest_ps, gpu.next_activity_ps)

    def event_at(self, time_ps: int) -> simpy.Event:
        """For what an engine has reported. An independent one may be behind SimPy."""
        delay_ps = time_ps - self.env.now
        if delay_ps >= 0 or not self.independence.holds:
            return self.env.timeout(max(delay_ps, 0))
        event = self.env.event()
        event._ok, event._value = True, None
        self.env.schedule(event, delay=delay_ps)
        return event

    def step(self, limit_ps: int) -> bool:
        """Does the next thing that is due by `limit_ps`, and says whether there was one."""
        event_ps = self.env.peek()
        if self.chores:
            if self.chores[0]():
                self.chores.pop(0)
            self.after_advance()
        elif self.independence.holds:
            return self._step_apart(event_ps, limit_ps)
        elif self.earliest_ps <= event_ps and self.earliest_ps <= limit_ps:
            self._advance(int(min(event_ps, limit_ps)))
        elif event_ps <= limit_ps:
            self.env.step()
        else:
            return False
        return True

    def _step_apart(self, event_ps: float, limit_ps: int) -> bool:
        """A GPU that the host waits for may run to its end, and anything else up to when the host could wake."""
        awaited = {operation._gpu for operation in self.awaited if not operation._finished}
        wake_ps = max((gpu.next_activity_ps + self._lookahead_ps for gpu in awaited), default=NEVER)
        wake_ps = min(wake_ps, limit_ps)
        if event_ps <= wake_ps:
            self.env.step()
            return True
        horizons = {gpu: limit_ps if gpu in awaited else wake_ps for _, gpu in sorted(self.active.items())}
        due = {gpu: horizon_ps for gpu, horizon_ps in horizons.items() if gpu.next_activity_ps <= horizon_ps}
        if due:
            self._run_round(due)
        return bool(due)

    def _advance(self, horizon_ps: int) -> None:
        if len(self.active) > 1:
            horizon_ps = min(horizon_ps, self.earliest_ps + self._lookahead_ps)
        if self.sharing_memory:
            window_ps = min(gpu.remote.open_window() for gpu in self.active.values())
            horizon_ps = min(horizon_ps, self.earliest_ps + window_ps)
        due = [gpu for _, gpu in sorted(self.active.items()) if gpu.next_activity_ps <= horizon_ps]
        self._run_round(dict.fromkeys(due, horizon_ps))

    def _run_round(self, horizons: dict[Gpu, int]) -> None:
        for gpu, ended in zip(horizons, self._run_engines(horizons), strict=True):
            self.reached_ps = max(self.reached_ps, gpu.engine.reached_ps)
            if self.sharing_memory:
                gpu.remote.close_window(self.earliest_ps)
            if gpu.engine.requests:
                ended += gpu.runtime.serve()
            for run in ended:
                gpu.hear_later(run)
            gpu.look_ahead()
        self.active = {index: gpu for index, gpu in self.active.items() if gpu.next_activity_ps < NEVER}
        self.earliest_ps = min((gpu.next_activity_ps for gpu in self.active.values()), default=NEVER)
        self.after_advance()

    def _run_engines(self, horizons: dict[Gpu, int]) -> list[list[GridRun]]:
        gpus = list(horizons)

        def advance(gpu: Gpu) -> list[GridRun]:
            return [] if self.interrupt.pending else gpu.engine.advance(horizons[gpu], INSTRUCTION_BUDGET)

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
