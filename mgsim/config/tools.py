"""NVIDIA's tools, and how modules are loaded."""

from __future__ import annotations

from dataclasses import dataclass, field

from mgsim.config.checks import positive


@dataclass
class PtxasConfig:
    enabled: bool = True
    path: str | None = None
    timeout_s: float = positive(120)


@dataclass
class NvrtcConfig:
    options: list[str] = field(default_factory=list)
    include_dirs: list[str] = field(default_factory=list)


@dataclass
class LoadingConfig:
    max_ptx_target: int | None = positive(None)
    max_ptx_version: float | None = positive(None)
    save_ptx_dir: str | None = None
