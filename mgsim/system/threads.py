"""Further host threads, written as generators."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import simpy

from mgsim.errors import UsageError
from mgsim.system.host import Caller, Host
from mgsim.system.observers import observed
from mgsim.system.operation import Operation

if TYPE_CHECKING:
    from simpy.events import ProcessGenerator


@observed("_host")
class HostThread:
    """Where the main thread would call `x.synchronize()`, the generator yields `x`. A bare `yield` lets time pass."""

    def __init__(self, host: Host, body: Generator[Any, None, Any], name: str) -> None:
        if host.pacer.independence.holds:
            host.spend(0)
        self.name, self._finished, self._caller = name, False, Caller(host.caller.now_ps)
        self.result: Any = None
        """What the generator returned."""
        self._host, self._env, self._body = host, host.machine.env, body
        self._waiting_for: Operation | HostThread | None = None
        self._blocked_on: list[Operation] = []
        host.pacer.independence.tie(self)
        self._process = self._env.process(self._run())
        host.threads.append(self)
        self._hand_over(host.caller, self._caller)

    def __str__(self) -> str:
        return f"host thread '{self.name}'"

    @property
    def finished(self) -> bool:
        return self._finished

    def synchronize(self) -> None:
        """Waits for the generator to end, but not for the work that it issued."""
        host = self._host
        host.require_blocking()
        host.run_until(self, ())
        host.main.now_ps = max(host.main.now_ps, self._caller.now_ps)
        self._hand_over(self._caller, host.main)
        host.wait(())

    def _hand_over(self, earlier: Caller, later: Caller) -> None:
        if races := self._host.machine.races:
            races.followed(later, earlier)

    def _wake_if_failed(self) -> None:
        """The rest of the work that it waits for may never end."""
        if self._host.failures.first(self._blocked_on, of_threads=False):
            self._blocked_on = []
            self._process.interrupt()

    def _ended(self) -> simpy.Event:
        return self._process

    def _run(self) -> ProcessGenerator:
        error: Exception | None = None
        try:
            while True:
                yield self._catch_up()
                self._caller.polls = 0
                with self._host.acting_as(self._caller):
                    target = self._body.send(None) if error is None else self._body.throw(error)
                error = yield from self._wait(target)
        except StopIteration as stop:
            self.result = stop.value
        except Exception as uncaught:  # noqa: BLE001 - it is raised again by the main thread's next wait
            self._host.fail(uncaught, None)
        yield self._catch_up()
        self._finished = True

    def _catch_up(self) -> simpy.Event:
        self._caller.now_ps = max(self._caller.now_ps, int(self._env.now))
        return self._env.timeout(self._caller.now_ps - self._env.now)

    def _wait(self, target: Any) -> Generator[simpy.Event, Any, Exception | None]:
        host = self._host
        if target is None:
            return None
        if isinstance(target, HostThread) and target._host is host:
            self._waiting_for, operations = target, []
            if not target.finished:
                yield target._ended()
            self._hand_over(target._caller, self._caller)
        elif hasattr(target, "_awaited"):
            operations = target._awaited()
            if any(operation._gpu.machine.host is not host for operation in operations):
                return UsageError(f"{self} yielded {target!r}, which belongs to another simulator")
            yield from self._wait_for(operations)
        else:
            return UsageError(f"{self} yielded {target!r}, not an operation, event, stream, device or thread")
        self._caller.now_ps = host.woken_ps(self._caller, operations)
        host.machine.console.flush()
        return host.failures.take(operations, of_threads=False)

    def _wait_for(self, operations: list[Operation]) -> ProcessGenerator:
        if self._host.failures.first(operations, of_threads=False):
            return
        self._blocked_on = operations
        with contextlib.suppress(simpy.Interrupt):
            for operation in operations:
                if not operation.finished:
                    self._waiting_for = operation
                    yield operation._ended()
        self._blocked_on = []
