"""A GPU's ports: `conf/gpu/links/`. Bandwidths are for each direction, in 10⁹ bytes a second."""

from __future__ import annotations

from dataclasses import dataclass

from omegaconf import MISSING

from mgsim.config.checks import between, non_negative, positive


@dataclass
class LinksConfig:
    nvlinks: int = between(0, 1024)
    nvlink_gb_s: float = positive()
    nvlink_efficiency: float = between(0.001, 1)
    nvlink_latency_ns: float = non_negative()
    pcie_gb_s: float = positive()
    pcie_efficiency: float = between(0.001, 1)
    pcie_latency_ns: float = non_negative()
    peer_access: bool = MISSING
    staging_efficiency: float = between(0.001, 1)
    staging_latency_ns: float = non_negative()
