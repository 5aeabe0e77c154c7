"""Explains work that can never finish, and stops a run at the configured limits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from mgsim.errors import DeadlockError, LimitError
from mgsim.system.operation import Operation
from mgsim.system.units import NEVER, ps

if TYPE_CHECKING:
    from mgsim.system.machine import Machine
    from mgsim.system.threads import HostThread

MOST_LINES = 24


def deadlock(target: Operation | HostThread) -> DeadlockError:
    """Follows the waits from what the host is waiting for."""
    lines: list[str] = []
    pending: list[Any] = [target]
    seen = {target}
    while pending:
        waiter = pending.pop()
        for phrase, other in _waits(waiter):
            cycle = ", which closes a cycle" if other in seen and _reaches(other, waiter) else ""
            lines.append(f"{waiter} {phrase}" + (f" {other}{cycle}" if other is not None else ""))
            if other is not None and other not in seen:
                seen.add(other)
                pending.append(other)
    return DeadlockError(f"deadlock: the host waits for {target}, which can never finish" + _listed(lines))


def _waits(waiter: Operation | HostThread) -> Iterator[tuple[str, Any]]:
    if not isinstance(waiter, Operation):
        yield "waits for", waiter._waiting_for
        return
    unfinished = [dependency for dependency in waiter.dependencies if not dependency.finished]
    yield from (("waits for", dependency) for dependency in unfinished)
    if not unfinished:
        heads = [channel.queue[0] for channel in waiter._gpu.channels.values() if waiter in channel.queue]
        yield from (("shares a channel with, and is behind,", head) for head in heads)
        yield from () if heads else waiter._holdups()


def _reaches(start: Any, goal: Any) -> bool:
    pending, seen = [start], {start}
    while pending:
        others = {other for _, other in _waits(pending.pop()) if other is not None} - seen
        seen |= others
        pending += others
    return goal in seen


def _listed(lines: list[str]) -> str:
    if len(lines) > MOST_LINES:
        half = MOST_LINES // 2
        lines = [*lines[:half], f"... and {len(lines) - MOST_LINES} more ...", *lines[-half:]]
    return "".join(f"\n  {line}" for line in lines)


class Limits:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.config = machine, machine.config.simulation
        self.time_ps = NEVER - 1 if self.config.max_time_ns is None else min(ps(self.config.max_time_ns), NEVER - 1)

    def out_of_time(self) -> LimitError:
        return self._error(f"simulation.max_time_ns={self.config.max_time_ns}")

    def check_instructions(self) -> None:
        limit = self.config.max_warp_instructions
        if limit is not None and sum(gpu.warp_instructions for gpu in self.machine.gpus) > limit:
            raise self._error(f"simulation.max_warp_instructions={limit}")

    def _error(self, limit: str) -> LimitError:
        grids = [grid for gpu in self.machine.gpus for grid in gpu.resident.values()]
        lines = [f"{grid} {phrase} {other or ''}".rstrip() for grid in grids for phrase, other in grid._holdups()]
        return LimitError(f"the run has reached its limit, {limit}" + _listed(lines))
