"""Finds and explains work that can never finish."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import networkx as nx

from mgsim.errors import DeadlockError
from mgsim.system.operation import Operation

if TYPE_CHECKING:
    from mgsim.system.threads import HostThread

MOST_LINES = 24
_IN_ORDER = "waits for"


class _Wait(NamedTuple):
    waiter: Any
    phrase: str
    other: Any
    """An operation or a host thread, or None if the phrase says all."""
    leads_back: bool
    """Whether the search had come to `other` before."""


def deadlock(target: Operation | HostThread) -> DeadlockError:
    """Follows the waits from what the host is waiting for."""
    waits = list(_follow([target], only_certain=False))
    cycles = _cycles(_graph(waits))
    lines, left_out = list[str](), 0
    for waiter, phrase, other, leads_back in waits:
        closes = leads_back and other in cycles.get(waiter, ())
        if phrase == _IN_ORDER and not closes and len(waits) > MOST_LINES and len(lines) >= MOST_LINES // 4:
            left_out += 1
            continue
        subject = f"{waiter} (issued at {place})" if (place := getattr(waiter, "_issued_at", None)) else waiter
        lines.append(f"{subject} {phrase} {other or ''}".rstrip() + ", which closes a cycle" * closes)
    lines += [f"and there are {left_out} more waits for earlier work"] if left_out else []
    return DeadlockError(f"deadlock: the host waits for {target}, which can never finish" + listed(lines))


def first_doomed(awaited: Sequence[Operation]) -> Operation | None:
    """One that cannot finish whatever the running kernels do, unless the host issues more work."""
    waits = list(_follow([operation for operation in awaited if not operation._finished], only_certain=True))
    graph, never = _graph(waits), object()
    dead_ends = [*_cycles(graph), *(wait.waiter for wait in waits if wait.other is None)]
    graph.add_edges_from((waiter, never) for waiter in dead_ends)
    doomed = nx.ancestors(graph, never) if dead_ends else set()
    return next((operation for operation in awaited if operation in doomed), None)


def listed(lines: list[str]) -> str:
    if len(lines) > MOST_LINES:
        half = MOST_LINES // 2
        lines = [*lines[:half], f"... and {len(lines) - MOST_LINES} more ...", *lines[-half:]]
    return "".join(f"\n  {line}" for line in lines)


def _follow(targets: Sequence[Operation | HostThread], only_certain: bool) -> Iterator[_Wait]:
    pending, seen = list(targets), set(targets)
    while pending:
        waiter = pending.pop()
        for phrase, other in _holdups(waiter, only_certain):
            yield _Wait(waiter, phrase, other, other in seen)
            if other is not None and other not in seen:
                seen.add(other)
                pending.append(other)


def _holdups(waiter: Operation | HostThread, only_certain: bool) -> Sequence[tuple[str, Any]]:
    if not isinstance(waiter, Operation):
        return [(_IN_ORDER, waiter._waiting_for)]
    if unfinished := [dependency for dependency in waiter.dependencies if not dependency._finished]:
        return [(_IN_ORDER, dependency) for dependency in unfinished]
    if heads := [channel.queue[0] for channel in waiter._gpu.channels.values() if waiter in channel.queue]:
        return [("shares a channel with, and is behind,", head) for head in heads if head is not waiter]
    return waiter._absent_ranks() if only_certain else waiter._holdups()


def _graph(waits: Iterable[_Wait]) -> nx.DiGraph[Any]:
    return nx.DiGraph((wait.waiter, wait.other) for wait in waits if wait.other is not None)


def _cycles(graph: nx.DiGraph[Any]) -> dict[Any, set[Any]]:
    """For each waiter that is part of one, all those that wait for it and that it waits for."""
    groups = nx.strongly_connected_components(graph)
    return {waiter: group for group in groups for waiter in group if len(group) > 1 or graph.has_edge(waiter, waiter)}
