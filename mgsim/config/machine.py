"""A whole machine: `conf/machine.yaml`."""

from __future__ import annotations

from dataclasses import dataclass, field

from mgsim.config.checks import between, one_of
from mgsim.config.execution import ExecutionConfig
from mgsim.config.gpu import GpuConfig
from mgsim.config.tools import PtxasConfig

MODES = ("timing", "functional")


@dataclass
class MachineConfig:
    num_gpus: int = between(1, 1024)
    mode: str = one_of(*MODES)
    keep_intermediates: bool = False
    gpu: GpuConfig = field(default_factory=GpuConfig)
    ptxas: PtxasConfig = field(default_factory=PtxasConfig)
    execution: ExecutionConfig = field(default_factory=ExecutionConfig)
