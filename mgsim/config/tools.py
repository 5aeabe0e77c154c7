"""NVIDIA's tools, and how modules are loaded."""

from __future__ import annotations

from dataclasses import dataclass

from mgsim.config.checks import positive


@dataclass
class PtxasConfig:
    path: str | None = None
    timeout_s: float = positive(120)
