"""Every name of ours in docs/from-gpgpu-sim.md exists."""

import csv
import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest
from omegaconf import OmegaConf

from mgsim import Simulator, report

PAGE = (Path(__file__).parents[2] / "docs" / "from-gpgpu-sim.md").read_text(encoding="utf-8")


def our_names(heading):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    cells = [line.split("|")[2] for line in section.splitlines() if line.startswith("| `")]
    assert cells
    return [name for cell in cells for name in re.findall("`(.+?)`", cell)]


@pytest.fixture
def launch_and_row(sim, gpu, tmp_path):
    kernel = gpu.load_image("__global__ void count(int *n) { n[threadIdx.x]++; }", "count.cu").kernel("count")
    launch = gpu.default_stream.launch(kernel, 1, 64, (gpu.zeros(64, np.int32),))
    sim.synchronize()
    report.write_run(sim, tmp_path)
    (row,) = csv.DictReader((tmp_path / "kernels.csv").read_text(encoding="utf-8").splitlines())
    return launch, row


def test_options_are_keys_of_the_machine(sim):
    machine, absent = OmegaConf.create(dataclasses.asdict(sim.config)), object()
    keys = [name.partition("=")[0] for name in our_names("Options")]
    assert [key for key in keys if OmegaConf.select(machine, key, default=absent) is absent] == []


def test_the_values_shown_are_accepted():
    config = Simulator(overrides=[name for name in our_names("Options") if "=" in name]).config
    assert (config.mode, config.gpu.timing.warp_scheduler.name) == ("functional", "lrr")


def test_statistics_are_columns_of_kernels_csv(launch_and_row):
    _, row = launch_and_row
    assert [name for name in our_names("Statistics") if not row.get(name)] == []


def test_the_instruction_mix_does_not_displace_the_counts_of_ptx_instructions(launch_and_row):
    launch, row = launch_and_row
    assert int(row["warp_instructions"]) == launch.warp_instructions == launch.thread_instructions / 32 > 0
