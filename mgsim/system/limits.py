"""Stops a run at the configured limits, and says where its grids are."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mgsim.errors import LimitError
from mgsim.system.hangs import listed
from mgsim.system.units import NEVER, ps

if TYPE_CHECKING:
    from mgsim.system.machine import Machine


class Limits:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._config = machine, machine.config.simulation
        self.time_ps = NEVER - 1 if self._config.max_time_ns is None else min(ps(self._config.max_time_ns), NEVER - 1)

    def out_of_time(self) -> LimitError:
        return self._error(f"simulation.max_time_ns={self._config.max_time_ns}")

    def check_engines(self) -> None:
        machine, limit = self._machine, self._config.max_warp_instructions
        if limit is not None and sum(gpu.warp_instructions for gpu in machine.gpus) > limit:
            raise self._error(f"simulation.max_warp_instructions={limit}")
        if machine.pacer.chore_time_ps > self.time_ps:
            raise self.out_of_time()

    def _error(self, limit: str) -> LimitError:
        machine = self._machine
        lines = [
            f"{grid} {phrase} {other or ''}".rstrip()
            for grid in machine.resident_grids()
            for phrase, other in grid._holdups()
        ]
        # A kernel may be spinning on a flag that the failed work was to set.
        for failure in machine.host.failures.unreported:
            lines.append(f"no call has waited for an earlier failure: {failure.error}".splitlines()[0])
        return LimitError(f"the run has reached its limit, {limit}" + listed(lines))
