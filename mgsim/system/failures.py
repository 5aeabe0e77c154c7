"""Errors of asynchronous work, kept until a call waits for that work."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from mgsim.system.operation import Operation


@dataclass(eq=False)
class Failure:
    error: Exception
    source: Operation | None
    """None for a host thread's error, which any wait of the main thread raises."""
    cancels_before: float = math.inf
    """Dependent operations with a lower index do not run: the host issued them before it knew."""


class Failures:
    def __init__(self, operations: list[Operation]) -> None:
        self.operations = operations
        self.unreported: list[Failure] = []

    def add(self, error: Exception, source: Operation | None) -> None:
        self.unreported.append(Failure(error, source))
        if source is not None:
            source._failure = self.unreported[-1]

    def first(self, awaited: Iterable[Operation], of_threads: bool) -> Failure | None:
        """Of the unreported ones that the awaited operations depend on."""
        for failure in self.unreported:
            if of_threads if failure.source is None else _depends_on(awaited, failure.source):
                return failure
        return None

    def take(self, awaited: Iterable[Operation], of_threads: bool = True) -> Exception | None:
        """As `first`, but gives each error out once."""
        if (failure := self.first(awaited, of_threads)) is None:
            return None
        self.unreported.remove(failure)
        failure.cancels_before = len(self.operations)
        return failure.error


def _depends_on(operations: Iterable[Operation], source: Operation) -> bool:
    pending, seen = list(operations), set()
    while pending:
        operation = pending.pop()
        if operation is source:
            return True
        if operation.index >= source.index and operation not in seen:
            seen.add(operation)
            pending += operation.dependencies
    return False
