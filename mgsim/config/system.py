"""How a GPU takes work from the host: `conf/gpu/system/`."""

from __future__ import annotations

from dataclasses import dataclass

from mgsim.config.checks import between, non_negative, positive


@dataclass
class GpuSystemConfig:
    compute_channels: int = between(1, 1024)
    copy_channels: int = between(1, 1024)
    highest_priority: int = between(-100, 0)
    launch_interval_ns: float = non_negative()
    kernel_gap_ns: float = non_negative()
    event_ns: float = non_negative()
    hand_over_ns: float = non_negative()

    kernel_start_ns: float = non_negative()
    kernel_end_ns: float = non_negative()
    block_refill_ns: float = non_negative()
    block_interval_ns: float = non_negative()

    host_copy_engines: int = between(1, 64)
    peer_copy_engines: int = between(1, 64)
    copy_gap_ns: float = non_negative()
    upload_setup_ns: float = non_negative()
    download_setup_ns: float = non_negative()
    peer_copy_setup_ns: float = non_negative()

    device_copy_ns: float = non_negative()
    device_copy_gb_s: float = positive()
