"""Finds operations that touch the same bytes with nothing to order them.

A clock says, for each stream, the index of the last operation there that its holder is known to follow. It comes from
the program's calls alone, so a race is found whether or not the two operations happened to overlap.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from mgsim.core.checks.sites import Use
from mgsim.system.checks.accesses import Accesses, kernel_accesses, monitor_of, planned_accesses
from mgsim.system.collectives.collective import Collective
from mgsim.system.collectives.meeting import Meeting
from mgsim.system.operation import Operation

if TYPE_CHECKING:
    from mgsim.system.host import Caller
    from mgsim.system.machine import Machine
    from mgsim.system.stream import Stream

Clock = dict["Stream", int]
_ATOMICS = (Use.BLIND_ATOMIC, Use.ATOMIC)
CONFLICTS = {
    *((Use.WRITE, other) for other in (Use.READ, Use.WRITE, Use.FLAG_WRITE, *_ATOMICS)),
    *((Use.READ, other) for other in _ATOMICS),
}
SIGNALS = {
    *((writer, Use.FLAG_READ) for writer in (Use.WRITE, Use.FLAG_WRITE, *_ATOMICS)),
    *((writer, Use.ATOMIC) for writer in (Use.FLAG_WRITE, *_ATOMICS)),
    (Use.FLAG_WRITE, Use.READ),
}
"""Pairs of uses of one byte, by which the second's operation learns of the first's."""


class Race(NamedTuple):
    """`first` is of the operation that was issued first."""

    first: Accesses
    second: Accesses
    start: int
    end: int


@dataclass(eq=False)
class _Work:
    """An operation that the host issued, with all that its kernel launched."""

    operation: Operation
    issued_with: Clock
    meetings: list[Meeting]
    accesses: list[Accesses] = field(default_factory=list)


def _join(clock: Clock, other: Clock) -> None:
    clock.update((stream, index) for stream, index in other.items() if index > clock.get(stream, -1))


def _holds(clock: Clock, operation: Operation) -> bool:
    return clock.get(operation._stream, -1) >= operation.index


class RaceDetector:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._of_callers: dict[Caller, Clock] = defaultdict(dict)
        self._at_end: dict[Operation, Clock] = {}
        self._unfinished: dict[Operation, _Work] = {}
        """A child launch shares the work of its ancestor."""
        self._finished: dict[Stream, dict[Hashable, _Work]] = defaultdict(dict)
        """In order. Of works that are alike, the last stands for all: what races with another races with it too."""

    def issued(self, operation: Operation, caller: Caller) -> None:
        meetings = [meeting for meeting, _ in operation._seats] if isinstance(operation, Collective) else []
        accesses = list(planned_accesses(operation))
        self._unfinished[operation] = _Work(operation, dict(self._of_callers[caller]), meetings, accesses)

    def adopted(self, child: Operation, parent: Operation) -> None:
        self._unfinished[child] = work = self._unfinished[parent]
        work.accesses += planned_accesses(child)

    def awaited(self, caller: Caller, operations: Iterable[Operation]) -> None:
        for operation in operations:
            _join(self._of_callers[caller], self._at_end.get(operation, {}))
        if not self._unfinished:
            self._forget()

    def followed(self, caller: Caller, other: Caller) -> None:
        _join(self._of_callers[caller], self._of_callers[other])

    def finished(self, operation: Operation) -> list[Race]:
        work = self._unfinished.pop(operation)
        work.accesses += kernel_accesses(operation)
        if operation is not work.operation:
            return []
        if operation.details.get("cancelled"):
            work.accesses = []
        self._at_end[operation] = clock = self._at_start(work)
        for meeting in work.meetings:
            for peer, _ in meeting.seats.values():
                _join(clock, self._before_meeting(peer))
        clock[operation._stream] = operation.index
        if not work.accesses:
            return []
        self._follow_signals(work, clock)
        rivals = [other for other in self._unknown_to(clock) if not _holds(self._at_end[other.operation], operation)]
        works, likeness = self._finished[operation._stream], (operation.name, *(a.fingerprint for a in work.accesses))
        works.pop(likeness, None)
        works[likeness] = work
        return [race for other in rivals for race in _races(other, work)]

    def _at_start(self, work: _Work) -> Clock:
        clock = dict(work.issued_with)
        for dependency in work.operation.dependencies:
            _join(clock, self._at_end.get(dependency, {}))
        return clock

    def _before_meeting(self, peer: Operation) -> Clock:
        """A rank that ends knows that the others have begun, but not that they have ended."""
        if peer in self._unfinished:
            return self._at_start(self._unfinished[peer])
        return self._at_end[peer] | {peer._stream: peer.index - 1}

    def _unknown_to(self, clock: Clock) -> Iterator[_Work]:
        for works in self._finished.values():
            yield from itertools.takewhile(lambda work: not _holds(clock, work.operation), reversed(works.values()))

    def _follow_signals(self, work: _Work, clock: Clock) -> None:
        """An operation that has read a flag follows whichever wrote it, even one that is still running."""
        senders = [(other, other.accesses) for other in self._unknown_to(clock)]
        listens = any(accesses.use in (Use.FLAG_READ, Use.ATOMIC) for accesses in work.accesses)
        for running in self._machine.resident_grids():
            if (monitor := monitor_of(running)) and (listens or monitor.has_flags):
                senders.append((self._unfinished[running], list(kernel_accesses(running))))
        receivers = [work.accesses]
        while receivers:
            received = receivers.pop()
            for sender, sent in senders:
                operation = sender.operation
                if not _holds(clock, operation) and _signals(sent, received):
                    _join(clock, self._at_end.get(operation) or self._at_start(sender))
                    clock[operation._stream] = operation.index
                    receivers += [] if operation._finished else [sent]

    def _forget(self) -> None:
        """Drops the work that every host thread has waited for, since all later work follows it."""
        host = self._machine.host
        callers = [host.main, *(thread._caller for thread in host.threads if not thread.finished)]
        for stream, works in list(self._finished.items()):
            last = next(reversed(works.values())).operation
            if all(_holds(self._of_callers[caller], last) for caller in callers):
                del self._finished[stream]


def _signals(sent: list[Accesses], received: list[Accesses]) -> bool:
    return any((a.use, b.use) in SIGNALS and a.overlap(b) for a, b in itertools.product(sent, received))


def _races(*works: _Work) -> list[Race]:
    """One at most."""
    first, second = sorted(works, key=lambda work: work.operation.index)
    for a, b in itertools.product(first.accesses[::-1], second.accesses[::-1]):
        if ((a.use, b.use) in CONFLICTS or (b.use, a.use) in CONFLICTS) and (overlap := a.overlap(b)):
            return [Race(a, b, *overlap)]
    return []
