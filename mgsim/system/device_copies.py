"""Memsets, and copies within one GPU's memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mgsim.system.copies import Side, move_bytes
from mgsim.system.operation import Operation
from mgsim.system.units import ps, ps_to_move

if TYPE_CHECKING:
    from mgsim.system.stream import Stream


class DeviceWrite(Operation):
    def __init__(self, stream: Stream, name: str, destination: Side, traffic_bytes: int) -> None:
        super().__init__(stream, name, destination.nbytes)
        self._destination, self._traffic_bytes = destination, traffic_bytes

    def _begin(self) -> None:
        env, system = self._gpu.env, self._gpu.config.system
        start_ps = env.now
        ended = env.timeout(ps(system.device_copy_ns) + ps_to_move(self._traffic_bytes, system.device_copy_gb_s))
        ended.callbacks.append(lambda _: self._complete(start_ps))

    def _complete(self, start_ps: float) -> None:
        self._write()
        owner = self._gpu.machine.gpus[self._destination.owner]
        owner.engine.note_write(self._destination.address, self.nbytes, True)
        self._finish(start_ps)

    def _write(self) -> None:
        raise NotImplementedError


class DeviceCopy(DeviceWrite):
    kind = "copy"

    def __init__(self, stream: Stream, name: str | None, destination: Side, source: Side) -> None:
        super().__init__(stream, name or "device_to_device", destination, 2 * source.nbytes)
        self._source, where = source, f"gpu{source.owner}"
        self._details = {"direction": "device_to_device", "source": where, "destination": where}

    def _write(self) -> None:
        move_bytes(self._destination, self._source)


class Memset(DeviceWrite):
    kind = "memset"

    def __init__(self, stream: Stream, name: str | None, destination: Side, byte: int) -> None:
        super().__init__(stream, name or "memset", destination, destination.nbytes)
        self._byte = byte

    def _write(self) -> None:
        data, self._destination.data = self._destination.data, None
        if data is not None:
            data[..., None].view("u1")[...] = self._byte
