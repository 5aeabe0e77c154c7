"""A group of GPUs, and collectives that are issued for all of them at once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from mgsim.errors import UsageError
from mgsim.system.arrays import DeviceArray
from mgsim.system.collectives.collective import Collective
from mgsim.system.collectives.group import Group
from mgsim.system.collectives.meeting import Meeting
from mgsim.system.collectives.rank import Part, Rank
from mgsim.system.collectives.tuner import Tuner
from mgsim.system.device import Device
from mgsim.system.observers import observed
from mgsim.system.stream import Stream
from mgsim.system.units import ps

if TYPE_CHECKING:
    from mgsim.system.machine import Machine

Arrays = Sequence[DeviceArray]
Streams = Sequence[Stream] | None


@observed("_machine.host")
class Communicator:
    """Lists have an item for each rank. Calls work in place unless given `outputs`, on default streams unless told.

    Each rank gets an operation, and all start and end together. The call returns rank 0's.
    """

    def __init__(self, machine: Machine, devices: Iterable[Device]) -> None:
        self._machine = machine
        self.devices = list(devices) if isinstance(devices, Iterable) else []
        if not self.devices or not all(isinstance(d, Device) and d._gpu.machine is machine for d in self.devices):
            raise UsageError(f"a communicator takes a list of one or more devices of this simulator, not {devices!r}")
        if len(set(self.devices)) < len(self.devices):
            raise UsageError(f"a GPU can be only one rank of a communicator: {self.devices!r}")
        self.size = len(self.devices)
        self.ranks = [Rank(self, index, device) for index, device in enumerate(self.devices)]
        """For calls that each rank makes for itself."""
        self._everyone = tuple(range(self.size))
        self._open: dict[tuple[bool, tuple[int, ...], int], Meeting] = {}
        """Those that a rank has still to call, by whether it is a message, its ranks, and its number among theirs."""
        self._tuners: dict[tuple[int, ...], Tuner] = {}

    def __repr__(self) -> str:
        return f"<communicator of GPUs {[device.index for device in self.devices]}>"

    def all_reduce(
        self,
        arrays: Arrays,
        op: str = "sum",
        streams: Streams = None,
        *,
        outputs: Arrays | None = None,
        name: str | None = None,
    ) -> Collective:
        """`op` is `sum`, `prod`, `min`, `max` or `avg`."""
        return self._collective("all_reduce", arrays, outputs, streams, name, op)

    def all_gather(
        self, arrays: Arrays, streams: Streams = None, *, outputs: Arrays | None = None, name: str | None = None
    ) -> Collective:
        """Every output gets all the arrays, end to end. In place, rank r gives the r-th piece of its array."""
        return self._collective("all_gather", arrays, outputs, streams, name)

    def reduce_scatter(
        self,
        arrays: Arrays,
        op: str = "sum",
        streams: Streams = None,
        *,
        outputs: Arrays | None = None,
        name: str | None = None,
    ) -> Collective:
        """Rank r gets the r-th piece of the reduction. In place, it goes to the r-th piece of its array."""
        return self._collective("reduce_scatter", arrays, outputs, streams, name, op)

    def broadcast(
        self,
        arrays: Arrays,
        root: int = 0,
        streams: Streams = None,
        *,
        outputs: Arrays | None = None,
        name: str | None = None,
    ) -> Collective:
        return self._collective("broadcast", arrays, outputs, streams, name, root=root)

    def reduce(
        self,
        arrays: Arrays,
        op: str = "sum",
        root: int = 0,
        streams: Streams = None,
        *,
        outputs: Arrays | None = None,
        name: str | None = None,
    ) -> Collective:
        """Only the root's array or output is written."""
        return self._collective("reduce", arrays, outputs, streams, name, op, root)

    def all_to_all(
        self, arrays: Arrays, streams: Streams = None, *, outputs: Arrays | None = None, name: str | None = None
    ) -> Collective:
        """Piece p of rank r's array becomes piece r of rank p's."""
        return self._collective("all_to_all", arrays, outputs, streams, name)

    def send_receive(
        self, sources: Arrays, destinations: Arrays, streams: Streams = None, *, name: str | None = None
    ) -> list[Collective]:
        """Sends each of any number of sources to its destination, all at once.

        Returns an operation for each rank that takes part. Each ends when its own messages have arrived.
        """
        if not _is_list(sources) or not _is_list(destinations) or len(sources) != len(destinations):
            raise UsageError("send_receive takes a list of sources, and a list of as many destinations")
        parts: list[list[Part]] = [[] for _ in self.ranks]
        for source, destination in zip(sources, destinations, strict=True):
            sender, receiver = self._rank_of(source), self._rank_of(destination)
            pair = sender._message(source, receiver.index, True), receiver._message(destination, sender.index, False)
            _check_agreement(pair)
            parts[sender.index].append(pair[0])
            parts[receiver.index].append(pair[1])
        return self._issue(parts, streams, name or "send_receive")

    def _collective(
        self, kind: str, arrays: Any, outputs: Any, streams: Any, name: str | None, op: Any = None, root: Any = None
    ) -> Collective:
        arrays, outputs = self._for_each_rank(arrays, "arrays"), self._for_each_rank(outputs, "outputs")
        parts = [rank._part(kind, arrays[rank.index], outputs[rank.index], op, root) for rank in self.ranks]
        _check_agreement(parts)
        return self._issue([[part] for part in parts], streams, name)[0]

    def _issue(self, parts: list[list[Part]], streams: Streams, name: str | None) -> list[Collective]:
        needed = {(request.call.kind == "send", ranks) for own in parts for ranks, _, request in own}
        if any(key[:2] in needed for key in self._open):
            raise UsageError(f"{self!r} cannot issue for all ranks while a call of some ranks is still unmatched")
        given = self._for_each_rank(streams, "streams")
        checked = [rank._checked_stream(given[rank.index]) for rank in self.ranks]
        host = self._machine.host
        host.spend(ps(host.costs.launch_ns))
        return [rank._issue(parts[rank.index], checked[rank.index], name) for rank in self.ranks if parts[rank.index]]

    def _for_each_rank(self, items: Any, what: str) -> Sequence[Any]:
        if items is None:
            return [None] * self.size
        if not _is_list(items) or len(items) != self.size:
            given = f"{len(items)}" if _is_list(items) else f"a {type(items).__name__}"
            raise UsageError(f"{what} must be a list with one item for each of the {self.size} ranks, not {given}")
        return items

    def _rank_of(self, array: object) -> Rank:
        if not isinstance(array, DeviceArray) or array.device not in self.devices:
            raise UsageError(f"expected a device array on one of the GPUs of {self!r}, not {array!r}")
        return self.ranks[self.devices.index(array.device)]

    def _tuner(self, ranks: tuple[int, ...]) -> Tuner:
        if ranks not in self._tuners:
            config, gpus = self._machine.config, dict.fromkeys(self.devices[rank].index for rank in ranks)
            self._tuners[ranks] = Tuner(Group(self._machine.fabric, config, list(gpus)), config.collectives)
        return self._tuners[ranks]


def _is_list(items: object) -> bool:
    return isinstance(items, list | tuple)


def _check_agreement(parts: Sequence[Part]) -> None:
    ranks, first_seat, first = parts[0]
    for _, seat, request in parts:
        request.call.require_match(ranks[seat], first.call, ranks[first_seat])
