"""Work that needs SMs, and so goes through a GPU's block dispatcher."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mgsim.system.operation import Operation

if TYPE_CHECKING:
    from mgsim.timing.abstract import AbstractWork
    from mgsim.timing.engine import GridRun


class Grid(Operation):
    _run: GridRun | None = None

    def _begin(self) -> None:
        self._gpu.dispatch(self)

    def _admit(self) -> GridRun:
        """Hands the grid to the engine, from now on."""
        raise NotImplementedError

    def _admit_abstract(self, work: AbstractWork) -> GridRun:
        gpu, stream = self._gpu, self._stream
        return gpu.engine.admit_abstract(work, int(gpu.env.now), priority=stream.priority, stream=stream.index)

    def _retire(self, run: GridRun) -> None:
        """Called at the grid's end."""
        if run.error is not None:
            run.error.message = f"{run.error.message} (in {self})"
            self._gpu.machine.host.failures.add(run.error, self)
        self._finish(run.start_ps)

    def _holdups(self) -> list[tuple[str, Operation | None]]:
        if self._run is None:
            return [
                ("waits for the end of one of the resident grids, such as", next(iter(self._gpu.resident.values())))
            ]
        return [(f"has finished {self._run.blocks_done} blocks", None)]
