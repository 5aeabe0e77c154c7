"""What running kernels are given."""

from __future__ import annotations

from dataclasses import dataclass

from mgsim.config.checks import between, positive


@dataclass
class ExecutionConfig:
    stack_bytes: int = between(16, 512 * 1024)
    heap_bytes: int = positive()
