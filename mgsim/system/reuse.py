"""Launches that take their timing from an earlier one like them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from mgsim.system.arrays import DeviceArray
from mgsim.system.grid import progress_of
from mgsim.system.launch import KernelLaunch
from mgsim.system.operation import Operation
from mgsim.system.pacer import INSTRUCTION_BUDGET
from mgsim.system.units import NEVER
from mgsim.timing.admission import AbstractWork

if TYPE_CHECKING:
    from mgsim.timing.grid_run import GridRun


class ReusableLaunch(KernelLaunch):
    """If one like it has finished when it starts, an abstract grid stands in for it on the SMs.

    Its results are then computed at its start, functionally, by an engine whose time is not the machine's.
    """

    _stays_on_gpu = False
    _key: Hashable = None
    _computation: GridRun | None = None

    def _identify(self, args: Sequence[Any], label: str | None) -> None:
        """Launches are alike in kernel, shape and kind of GPU, and in their label or else their arguments."""
        assert self.kernel is not None
        executable, values = self.kernel._executable, bytearray(self._spec.parameters)
        for arg, offset in zip(args, executable.parameter_offsets, strict=True):
            if isinstance(arg, DeviceArray):
                values[offset : offset + 8] = arg.nbytes.to_bytes(8, "little")
        shape = self.grid, self.block, self.cluster, self.shared_bytes
        self._key = executable.function, self._gpu.kind, shape, label or bytes(values)

    @property
    def warp_instructions(self) -> int:
        return self._computation.warp_instructions if self._computation else super().warp_instructions

    @property
    def thread_instructions(self) -> int:
        return self._computation.thread_instructions if self._computation else super().thread_instructions

    @property
    def _results_run(self) -> GridRun | None:
        return self._computation or self._run

    def _admit(self) -> GridRun:
        machine = self._gpu.machine
        if self._key not in machine.timings:
            return super()._admit()
        self.mode, (self.details["reused_from"], work) = "reused", machine.timings[self._key]
        if machine.config.simulation.compute_reused:
            engine = self._gpu.untimed_engine
            self._computation = engine.admit(self._spec, self.occupancy, 0, timed=False)
            machine.pacer.chores.append(self._compute(self._computation))
        return self._admit_abstract(work)

    def _compute(self, run: GridRun) -> Iterator[None]:
        gpu, engine, pacer = self._gpu, self._gpu.untimed_engine, self._gpu.machine.pacer
        start_ps, counted = engine.time_of(run.run.ready_cycle), 0
        while not run.end_ps:
            engine.advance(NEVER, INSTRUCTION_BUDGET)
            gpu.other_instructions += run.warp_instructions - counted
            counted, pacer.chore_time_ps = run.warp_instructions, engine.reached_ps - start_ps
            yield
        pacer.chore_time_ps = 0

    def _holdups(self) -> list[tuple[str, Operation | None]]:
        if self._computation and not self._computation.end_ps:
            return [(progress_of(self._gpu.untimed_engine, self._computation), None)]
        return super()._holdups()

    def _retire(self, run: GridRun) -> None:
        if self._computation is not None:
            run.error, run.unbound_references = self._computation.error, self._computation.unbound_references
        super()._retire(run)
        timings = self._gpu.machine.timings
        if run.error is None and self._key not in timings:
            dram_bytes = sum(int(self.statistics[f"dram_{way}_bytes"]) for way in ("read", "write"))
            work = AbstractWork(self.blocks_done, self.occupancy, self._end_ps - self._start_ps, dram_bytes)
            timings[self._key] = self.index, work
