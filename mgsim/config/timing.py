"""A GPU's microarchitecture: `conf/gpu/timing/`."""

from __future__ import annotations

from dataclasses import dataclass

from mgsim.config.checks import between


@dataclass
class TimingConfig:
    quantum_cycles: int = between(1, 4096)
