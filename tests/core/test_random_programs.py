"""Whatever lowering does to a program, and whichever machine runs it, it computes and counts as the PTX says."""

import os

import numpy as np
import pytest
from core.random_programs import BLOCK, GRID, WORDS, Program

import mgsim

SEEDS = int(os.environ.get("MGSIM_FUZZ_SEEDS", 25))
MACHINES = (
    ("functional", []),
    ("timing", []),
    ("timing", ["gpu.num_sms=1", "gpu.timing.quantum_cycles=32", "gpu.timing.warp_scheduler.name=lrr"]),
)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_program_matches_a_plain_interpreter(seed, tmp_path):
    program, path = Program(seed), tmp_path / "random.ptx"
    path.write_text(program.ptx())
    words = np.random.default_rng(seed).integers(0, 2**32, (GRID * BLOCK, WORDS), np.uint32)
    expected, counts = zip(*map(program.run_thread, words.tolist()), strict=True)
    warp_counts = set()
    for mode, overrides in MACHINES:
        gpu = mgsim.Simulator(mode=mode, overrides=overrides).devices[0]
        data = gpu.to_device(words)
        launch = gpu.default_stream.launch(gpu.load_module(path).kernel("k"), GRID, BLOCK, (data,))
        assert data.to_host().tolist() == list(expected)
        assert launch.thread_instructions == sum(counts)
        warp_counts.add(launch.warp_instructions)
    assert len(warp_counts) == 1
