"""Kernels on the memory of peers and of the host. Engines run in short windows, and this acts between them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import simpy

from mgsim.core import outbox
from mgsim.core.memory import HOST
from mgsim.native import address_of
from mgsim.system.units import NEVER

if TYPE_CHECKING:
    from mgsim.system.gpu import Gpu


class RemoteAccess:
    """One GPU's. It exists from the time at which kernels may first address memory outside their GPU."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._env, self._fabric = gpu, gpu.env, gpu.machine.fabric
        self._peers: set[int] | None = None
        self._window_ps = 0
        self._latencies = np.zeros(len(gpu.machine.gpus) + 1, np.int64)
        self._outbox = outbox.Outbox(parcels=outbox.Parcel.array(outbox.CAPACITY), latencies=self._latencies)
        gpu.machine.memory.outboxes[gpu.index] = address_of(self._outbox)
        self._landing: simpy.Event | None = None
        # An engine sees a store from the start of the quantum in which it lands, which must not be too soon.
        configs = [other.config for other in gpu.machine.gpus]
        self._quantum_ps = round(max(1e6 * each.timing.quantum_cycles / each.clock_mhz for each in configs))

    def open_window(self) -> int:
        """Gives the least time in which this GPU's kernels can affect memory elsewhere."""
        gpu = self._gpu
        if gpu.peers != self._peers:
            self._peers = set(gpu.peers)
            latencies_ps = {owner: self._fabric.latency_ps(gpu.index, owner) for owner in (HOST, *gpu.peers)}
            for owner, latency_ps in latencies_ps.items():
                self._latencies[owner + 1] = gpu.engine.cycle_at(latency_ps)
            self._window_ps = min(latencies_ps.values())
        return self._window_ps

    def close_window(self) -> None:
        if self._landing is None and self._outbox.landed < self._outbox.sent:
            self._land_due()

    def finish(self) -> None:
        """A kernel does not end before its stores have landed."""
        outbox.land(self._outbox, NEVER)

    def _land_due(self, _: simpy.Event | None = None) -> None:
        engine, now_ps = self._gpu.engine, int(self._env.now)
        self._landing = None
        if next_cycle := outbox.land(self._outbox, engine.cycle_at(now_ps - self._quantum_ps)):
            # No engine could tell apart two landings within a quantum.
            delay_ps = max(engine.time_of(next_cycle) + self._quantum_ps - now_ps, self._quantum_ps)
            self._landing = self._env.timeout(delay_ps)
            self._landing.callbacks.append(self._land_due)
