"""Typed configuration: dataclasses that Hydra's composed values are checked against, and converted to."""

from mgsim.config.compose import compose_machine, machine_from
from mgsim.config.gpu import GpuConfig, Limits
from mgsim.config.loader import CONF_DIR
from mgsim.config.machine import MachineConfig

__all__ = ["CONF_DIR", "GpuConfig", "Limits", "MachineConfig", "compose_machine", "machine_from"]
