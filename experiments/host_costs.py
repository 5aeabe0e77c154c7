"""Measures what CUDA's calls cost the host, on a machine with a GPU and nvcc, and prints values for conf/host/."""

import argparse
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from mgsim.config import compose_machine

RUNS = 3
BLOCKED_NS = 8e6
"""A call behind a kernel of 10 ms that takes this long has waited for it."""
LARGE_BYTES = 1 << 20


def measure():
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder) / "host_costs", Path(__file__).with_suffix(".cu")
        subprocess.run(["nvcc", "-std=c++17", "-O2", "-arch=native", source, "-o", program], check=True)
        return [subprocess.run([program], check=True, capture_output=True, text=True).stdout for _ in range(RUNS)]


def medians(outputs):
    samples = defaultdict(list)
    for line in "".join(outputs).splitlines():
        name, value = line.split()
        samples[name].append(int(value))
    return {name: statistics.median(values) for name, values in samples.items()}


def series(measured, prefix):
    return {int(name.split(":")[1]): value for name, value in measured.items() if name.startswith(f"{prefix}:")}


def host_costs(measured, gpu):
    """Latencies are what is left of a round trip, once the parts that the GPU's preset models are taken out."""
    system = gpu.system
    empty_kernel_ns = system.kernel_start_ns + system.kernel_end_ns
    submit_ns = measured["call_to_flag"] - measured["launch"] - system.kernel_start_ns - gpu.links.pcie_latency_ns
    copies = [*series(measured, "pageable_upload").items(), *series(measured, "pageable_download").items()]
    calls = series(measured, "pageable_upload_call_behind_10ms")
    return {
        "launch_ns": measured["launch"],
        "copy_ns": (measured["upload"] + measured["download"]) / 2,
        "device_copy_ns": measured["device_copy"],
        "memset_ns": measured["memset"],
        "record_ns": measured["record"],
        "wait_ns": measured["record_and_wait"] - measured["record"],
        "callback_ns": measured["callback"],
        "query_ns": measured["query"],
        "synchronize_ns": measured["synchronize"],
        "submit_ns": submit_ns,
        "wake_ns": measured["kernel_round_trip"] - measured["launch"] - submit_ns - empty_kernel_ns,
        "callback_latency_ns": measured["kernel_callback_kernel"] - empty_kernel_ns - 2 * system.hand_over_ns,
        "staging_buffer_bytes": max(nbytes for nbytes, ns in calls.items() if ns < BLOCKED_NS),
        "staging_gb_s": statistics.median(nbytes / ns for nbytes, ns in copies if nbytes >= LARGE_BYTES),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outputs", nargs="*", type=Path, help="saved outputs of host_costs.cu, in place of running it")
    parser.add_argument("--gpu", default="h100", help="the preset that stands for the measured GPU")
    options = parser.parse_args()
    measured = medians([path.read_text() for path in options.outputs] or measure())
    for key, value in host_costs(measured, compose_machine([f"gpu={options.gpu}"]).gpu).items():
        print(f"{key}: {value:.1f}" if key.endswith("gb_s") else f"{key}: {value:.0f}")
    print(f"# For gpu.system: {measured['copy_engines']} copy engines")
    print(f"# sm_order: {list(series(measured, 'sm_of_block').values())}")
