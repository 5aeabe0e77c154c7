"""Collectives as NCCL has them: each rank makes its own calls, and a rank's n-th call meets the others' n-th."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from mgsim.core.launch import ONE
from mgsim.errors import UsageError
from mgsim.system.abstract import checked_occupancy
from mgsim.system.arrays import DeviceArray
from mgsim.system.collectives.collective import Collective
from mgsim.system.collectives.meeting import Meeting, Request
from mgsim.system.collectives.requests import checked_rank, collective_request, message_request
from mgsim.system.observers import observed
from mgsim.system.stream import Stream
from mgsim.system.units import ps

if TYPE_CHECKING:
    from mgsim.system.collectives.communicator import Communicator
    from mgsim.system.device import Device

Messages = Iterable[tuple[DeviceArray, int]]
Part = tuple[tuple[int, ...], int, Request]
"""The ranks that meet, this one's seat among them, and what it brings."""


@observed("device._host")
class Rank:
    """The calls mean what `Communicator`'s do. None blocks, so one host thread can make them for all ranks in turn."""

    def __init__(self, communicator: Communicator, index: int, device: Device) -> None:
        self.communicator, self.index, self.device = communicator, index, device
        self._calls: Counter[tuple[bool, tuple[int, ...], int]] = Counter()
        self._latest: list[Collective] = []
        costs = device.config.collectives
        footprint = (costs.threads_per_block, 1, 1), costs.registers_per_thread, costs.shared_bytes_per_block
        self._fit = checked_occupancy(device.config, "gpu.collectives", ONE, *footprint)

    def __repr__(self) -> str:
        return f"<rank {self.index} of {self.communicator.size}, on GPU {self.device.index}>"

    def all_reduce(
        self,
        array: DeviceArray,
        op: str = "sum",
        stream: Stream | None = None,
        *,
        output: DeviceArray | None = None,
        name: str | None = None,
    ) -> Collective:
        return self._call([self._part("all_reduce", array, output, op)], stream, name)

    def all_gather(
        self,
        array: DeviceArray,
        stream: Stream | None = None,
        *,
        output: DeviceArray | None = None,
        name: str | None = None,
    ) -> Collective:
        return self._call([self._part("all_gather", array, output)], stream, name)

    def reduce_scatter(
        self,
        array: DeviceArray,
        op: str = "sum",
        stream: Stream | None = None,
        *,
        output: DeviceArray | None = None,
        name: str | None = None,
    ) -> Collective:
        return self._call([self._part("reduce_scatter", array, output, op)], stream, name)

    def broadcast(
        self,
        array: DeviceArray,
        root: int = 0,
        stream: Stream | None = None,
        *,
        output: DeviceArray | None = None,
        name: str | None = None,
    ) -> Collective:
        return self._call([self._part("broadcast", array, output, root=root)], stream, name)

    def reduce(
        self,
        array: DeviceArray,
        op: str = "sum",
        root: int = 0,
        stream: Stream | None = None,
        *,
        output: DeviceArray | None = None,
        name: str | None = None,
    ) -> Collective:
        return self._call([self._part("reduce", array, output, op, root)], stream, name)

    def all_to_all(
        self,
        array: DeviceArray,
        stream: Stream | None = None,
        *,
        output: DeviceArray | None = None,
        name: str | None = None,
    ) -> Collective:
        return self._call([self._part("all_to_all", array, output)], stream, name)

    def send(
        self, array: DeviceArray, peer: int, stream: Stream | None = None, *, name: str | None = None
    ) -> Collective:
        """Holds up its stream until the peer's matching `receive` has run."""
        return self.exchange([(array, peer)], [], stream, name=name or "send")

    def receive(
        self, array: DeviceArray, peer: int, stream: Stream | None = None, *, name: str | None = None
    ) -> Collective:
        return self.exchange([], [(array, peer)], stream, name=name or "receive")

    def exchange(
        self, sends: Messages, receives: Messages, stream: Stream | None = None, *, name: str | None = None
    ) -> Collective:
        """Sends and receives (array, peer) pairs that all go on at once, as in one NCCL group."""
        parts = [self._message(array, peer, sending=True) for array, peer in _pairs(sends, "sends")]
        parts += [self._message(array, peer, sending=False) for array, peer in _pairs(receives, "receives")]
        if not parts:
            raise UsageError("an exchange needs something to send or to receive")
        return self._call(parts, stream, name or "exchange")

    def _part(self, kind: str, array: object, output: object, op: object = None, root: object = None) -> Part:
        return self.communicator._everyone, self.index, collective_request(self, kind, array, output, op, root)

    def _message(self, array: object, peer: int, sending: bool) -> Part:
        peer = checked_rank(peer, self.communicator.size, "peer")
        request = message_request(self, array, sending)
        return ((self.index, peer), 0, request) if sending else ((peer, self.index), 1, request)

    def _call(self, parts: list[Part], stream: Stream | None, name: str | None) -> Collective:
        stream = self._checked_stream(stream)
        host = stream._host
        host.spend(ps(host.costs.launch_ns))
        return self._issue(parts, stream, name)

    def _checked_stream(self, stream: object) -> Stream:
        if stream is None:
            return self.device.default_stream
        if not isinstance(stream, Stream) or stream.device is not self.device:
            raise UsageError(f"rank {self.index} needs a stream of GPU {self.device.index}, not {stream!r}")
        return stream

    def _issue(self, parts: list[Part], stream: Stream, name: str | None) -> Collective:
        kind = parts[0][2].call.kind
        operation = Collective(stream, name or kind, self, self._take_seats(parts))
        if kind == "send":
            return stream._issue(operation, 0)
        # NCCL runs a communicator's collectives one after another, whatever their streams.
        after, self._latest = self._latest, [operation]
        return stream._issue(operation, 0, after=after)

    def _take_seats(self, parts: list[Part]) -> list[tuple[Meeting, int, Request]]:
        """Changes nothing if a call does not match the one that it meets."""
        communicator, calls = self.communicator, Counter[tuple[bool, tuple[int, ...], int]]()
        opened: dict[tuple[bool, tuple[int, ...], int], Meeting] = {}
        seats = []
        for ranks, seat, request in parts:
            is_message = request.call.kind == "send"
            series = is_message, ranks, seat
            key = is_message, ranks, self._calls[series] + calls[series]
            calls[series] += 1
            meeting = opened.get(key) or communicator._open.get(key)
            opened[key] = meeting = meeting or Meeting(request.call, ranks, seat, communicator._tuner(ranks))
            request.call.require_match(self.index, meeting.call, meeting.first_rank)
            seats.append((meeting, seat, request))
        self._calls.update(calls)
        communicator._open.update(opened)
        for key, meeting in opened.items():
            if len(meeting.seats) + sum(each is meeting for each, _, _ in seats) == len(meeting.ranks):
                del communicator._open[key]
        return seats


def _pairs(messages: Messages, what: str) -> Messages:
    try:
        return [(array, peer) for array, peer in messages]
    except (TypeError, ValueError):
        raise UsageError(f"{what} must be a list of (array, peer) pairs, not {messages!r}") from None
