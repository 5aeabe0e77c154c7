"""Further host threads, written as generators."""

from __future__ import annotations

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
class HostThread(Caller):
    """Where the main thread would call `x.synchronize()`, the generator yields `x`. A bare `yield` lets time pass."""

    def __init__(self, host: Host, body: Generator[Any, None, Any], name: str) -> None:
        if host.pacer.independence.holds:
            host.spend(0)
        super().__init__(host.caller.now_ps)
        self.name, self._finished = name, False
        self.result: Any = None
        """What the generator returned."""
        self._host, self._env, self._body = host, host.machine.env, body
        self._waiting_for: Operation | HostThread | None = None
        host.pacer.independence.tie(self)
        self._process = self._env.process(self._run())
        host.threads.append(self)
        self._hand_over(host.caller, self)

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
        host.main.now_ps = max(host.main.now_ps, self.now_ps)
        self._hand_over(self, host.main)
        host.wait(())

    def _hand_over(self, earlier: Caller, later: Caller) -> None:
        if races := self._host.machine.races:
            races.followed(later, earlier)

    def _ended(self) -> simpy.Event:
        return self._process

    def _run(self) -> ProcessGenerator:
        error: Exception | None = None
        try:
            while True:
                yield self._catch_up()
                self.polls = 0
                with self._host.acting_as(self):
                    target = self._body.send(None) if error is None else self._body.throw(error)
                error = yield from self._wait(target)
        except StopIteration as stop:
            self.result = stop.value
        except Exception as uncaught:  # noqa: BLE001 - it is raised again by the main thread's next wait
            self._host.failures.add(uncaught, None)
        yield self._catch_up()
        self._finished = True

    def _catch_up(self) -> simpy.Event:
        self.now_ps = max(self.now_ps, int(self._env.now))
        return self._env.timeout(self.now_ps - self._env.now)

    def _wait(self, target: Any) -> Generator[simpy.Event, Any, Exception | None]:
        if target is None:
            return None
        if not isinstance(target, HostThread) and not hasattr(target, "_awaited"):
            return UsageError(f"{self} yielded {target!r}, not an operation, event, stream, device or thread")
        operations = [] if isinstance(target, HostThread) else target._awaited()
        for self._waiting_for in [target] if isinstance(target, HostThread) else operations:
            if not self._waiting_for.finished:
                yield self._waiting_for._ended()
        if isinstance(target, HostThread):
            self._hand_over(target, self)
        self.now_ps = self._host.woken_ps(self, operations)
        self._host.machine.console.flush()
        return self._host.failures.take(operations, of_threads=False)
