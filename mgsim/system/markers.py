"""Operations that do no work, and only carry order from one stream to another."""

from __future__ import annotations

from mgsim.system.operation import Operation


class Marker(Operation):
    """Takes on the unit of the work before it, so that the work after it pays for a change of unit."""

    _unit: object = None
    _is_marker = _stays_on_gpu = True

    def _begin(self) -> None:
        self._finish(self._gpu.env.now)


class Record(Marker):
    kind = "record"


class Wait(Marker):
    kind = "wait"
