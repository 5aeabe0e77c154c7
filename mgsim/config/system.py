"""How a GPU takes work from the host: `conf/gpu/system/`."""

from __future__ import annotations

from dataclasses import dataclass

from mgsim.config.checks import non_negative


@dataclass
class GpuSystemConfig:
    kernel_start_ns: float = non_negative()
    kernel_end_ns: float = non_negative()
    block_refill_ns: float = non_negative()
    block_interval_ns: float = non_negative()
