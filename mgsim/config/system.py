"""How a GPU takes work from the host: `conf/gpu/system/`."""

from __future__ import annotations

from dataclasses import dataclass, field

from mgsim.config.checks import between, non_negative, positive, rule
from mgsim.config.timing import PolicyConfig


@dataclass
class CarveOutConfig:
    plain_kb: list[list[int]] = rule(lambda rows: all(len(row) == 2 for row in rows), "a list of [threads, KB] pairs")
    doubled_from_threads: int = non_negative()
    doubled_to_threads: int = non_negative()
    doubled_to_kb: int = non_negative()


@dataclass
class GpuSystemConfig:
    compute_channels: int = between(1, 1024)
    copy_channels: int = between(1, 1024)
    highest_priority: int = between(-100, 0)
    launch_interval_ns: float = non_negative()
    child_launch_cycles: int = non_negative()
    kernel_gap_ns: float = non_negative()
    event_ns: float = non_negative()
    hand_over_ns: float = non_negative()

    kernel_start_ns: float = non_negative()
    kernel_end_ns: float = non_negative()
    block_refill_ns: float = non_negative()
    block_interval_ns: float = non_negative()
    block_burst_interval_ns: float = non_negative()
    placement: PolicyConfig = field(default_factory=PolicyConfig)
    sm_order: list[int] = field(default_factory=list)
    carve_out: CarveOutConfig = field(default_factory=CarveOutConfig)
    abstract_dram_efficiency: float = between(0.01, 1)

    host_copy_engines: int = between(1, 64)
    peer_copy_engines: int = between(1, 64)
    copy_gap_ns: float = non_negative()
    upload_setup_ns: float = non_negative()
    download_setup_ns: float = non_negative()
    peer_copy_setup_ns: float = non_negative()

    device_copy_ns: float = non_negative()
    device_copy_gb_s: float = positive()
    write_back_bytes: int = non_negative()
    memset_without_sms_bytes: int = non_negative()
