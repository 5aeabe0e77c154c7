"""A program's threads use the simulator one at a time. One that waits lets the others go on."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable

from mgsim.errors import DeadlockError

QUIET_S = 0.002
"""Threads that make no call for this long are taken to have issued what they have."""
MOST_DEFERRALS = 10


class _OthersWaiting(Exception):
    """Breaks off a wait, between two steps of the simulation."""


class Turns:
    def __init__(self, patience_s: float, count_host_time: Callable[[int], None] | None) -> None:
        """`count_host_time` is given the nanoseconds of CPU time that a thread has used between two calls."""
        self._count_host_time = count_host_time
        self._left_ns: dict[int, int] = {}
        self._lock, self._patience_s = threading.Condition(), patience_s
        self._threads: set[int] = set()
        self._queued: list[None] = []
        """An item for each thread that waits for the lock. Unlike a number, a list needs no lock of its own."""
        self._can_break_off = False
        self.calls = 0
        self.expects_threads = False
        """Whether a thread that has made no call yet may be what a wait is for."""

    def __enter__(self) -> None:
        self._queued.append(None)
        self._lock.acquire()
        self._queued.pop()
        self._threads.add(threading.get_ident())
        self.calls += 1

    def count_host_time(self) -> None:
        if self._count_host_time and (left_ns := self._left_ns.pop(threading.get_ident(), None)) is not None:
            self._count_host_time(max(time.thread_time_ns() - left_ns, 0))

    def __exit__(self, *_: object) -> None:
        if self._count_host_time:
            self._left_ns[threading.get_ident()] = time.thread_time_ns()
        self._lock.release()

    @property
    def lock(self) -> threading.Condition:
        """For a thread that is not the program's."""
        return self._lock

    @property
    def are_shared(self) -> bool:
        return len(self._threads) > 1 or self.expects_threads

    def wait(self, synchronize: Callable[[], None]) -> None:
        """Waiting moves the clock that all threads share, so the others issue their work first."""
        while True:
            for _ in range(MOST_DEFERRALS if len(self._threads) > 1 else 0):
                if not self._others_call_within(QUIET_S):
                    break
            self._can_break_off = True
            try:
                return synchronize()
            except _OthersWaiting:
                pass
            except DeadlockError as error:
                is_within_a_kernel = error.place is not None
                if is_within_a_kernel or not self.expects_threads or not self.until(self._further_call()):
                    raise
            finally:
                self._can_break_off = False
            self._others_call_within(QUIET_S)

    def until(self, condition: Callable[[], bool]) -> bool:
        """Gives the other threads time to bring it about. What they spend within their calls does not count."""
        self._can_break_off = False
        for _ in range(math.ceil(self._patience_s / QUIET_S)):
            if condition():
                break
            self._lock.wait(QUIET_S)
        return condition()

    def on_progress(self, _: object) -> None:
        """A kernel may be spinning on what another thread is about to copy."""
        if self._can_break_off and self._queued:
            raise _OthersWaiting

    def _further_call(self) -> Callable[[], bool]:
        before = self.calls
        return lambda: self.calls > before

    def _others_call_within(self, seconds: float) -> bool:
        has_called = self._further_call()
        self._lock.wait(seconds)
        return has_called()
