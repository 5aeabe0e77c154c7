"""What the driver's calls cost the host: `conf/host/`."""

from __future__ import annotations

from dataclasses import dataclass

from mgsim.config.checks import non_negative, positive


@dataclass
class HostConfig:
    launch_ns: float = non_negative()
    copy_ns: float = non_negative()
    device_copy_ns: float = non_negative()
    memset_ns: float = non_negative()
    record_ns: float = non_negative()
    wait_ns: float = non_negative()
    callback_ns: float = non_negative()
    bind_ns: float = non_negative()
    query_ns: float = positive()
    synchronize_ns: float = non_negative()
    submit_ns: float = non_negative()
    wake_ns: float = non_negative()
    callback_latency_ns: float = non_negative()
    staging_buffer_bytes: int = non_negative()
    staging_gb_s: float = positive()
    graph_launch_ns: float = non_negative()
    prefetch_ns: float = non_negative()
    gpu_faults_ns: float = non_negative()
    gpu_fault_page_ns: float = non_negative()
    host_faults_ns: float = non_negative()
    host_fault_page_ns: float = non_negative()
