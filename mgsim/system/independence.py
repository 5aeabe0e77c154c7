"""Knows when no GPU can affect another, so that their engines need not keep in step.

That is so while each GPU's unfinished work is in one stream, and stays on that GPU. The host starts such work a few
microseconds apart, which is seconds of simulation: kept in step, the GPUs would seldom have work at the same time.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mgsim.system.operation import Operation

if TYPE_CHECKING:
    from mgsim.system.threads import HostThread


class Independence:
    def __init__(self, num_gpus: int) -> None:
        self.is_possible = num_gpus > 1
        self._ties: deque[Operation | HostThread] = deque()
        self._latest: dict[int, Operation] = {}

    @property
    def holds(self) -> bool:
        while self._ties and self._ties[0]._finished:
            self._ties.popleft()
        return self.is_possible and not self._ties

    def ties_of(self, operation: Operation, after: Sequence[Operation]) -> list[Operation]:
        """What would keep the GPUs in step until it has finished, if this operation were issued."""
        latest = self._latest.get(operation._gpu.index)
        if latest is not None and not latest._finished and latest._stream is not operation._stream:
            return [latest, operation]
        return [] if operation._stays_on_gpu and all(other._finished for other in after) else [operation]

    def note(self, operation: Operation, ties: list[Operation]) -> None:
        self._latest[operation._gpu.index] = operation
        self.tie(ties)

    def tie(self, ties: Sequence[Operation | HostThread]) -> None:
        """The machine must have caught up with the host."""
        if self.is_possible:
            self._ties += ties
