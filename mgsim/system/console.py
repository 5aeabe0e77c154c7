"""What kernels have to say, kept until the host next synchronizes."""

from __future__ import annotations

import sys
import warnings
from collections import deque

from mgsim.errors import MgsimWarning
from mgsim.system.call_site import stack_level


class Console:
    def __init__(self) -> None:
        self._printed: list[bytes] = []
        self._warnings: deque[MgsimWarning] = deque()

    def print(self, text: bytes) -> None:
        self._printed.append(text)

    def warn(self, message: str, category: type[MgsimWarning] = MgsimWarning) -> None:
        self._warnings.append(category(message))

    def flush(self) -> None:
        if self._printed:
            printed, self._printed = self._printed, []
            sys.stdout.write(b"".join(printed).decode(errors="replace"))
            sys.stdout.flush()
        while self._warnings:
            warnings.warn(self._warnings.popleft(), stacklevel=stack_level())
