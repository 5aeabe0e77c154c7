import numpy as np
import pytest
from microbenchmarks.bench import MB, Bench

import mgsim


@pytest.fixture
def bench_with(tmp_path):
    """A two-SM GPU, with overrides relative to `gpu.timing`, and 8 MB to work on that no cache has seen."""

    def make(*overrides, gpu="h100"):
        keys = [f"+gpu.timing.{key[1:]}" if key[0] == "+" else f"gpu.timing.{key}" for key in overrides]
        sim = mgsim.Simulator(gpu=gpu, overrides=["gpu.num_sms=2", *keys])
        bench = Bench(sim, tmp_path, 2, sim.config.gpu.compute_capability)
        bench.arena, bench.timing = bench.gpu.empty(8 * MB, np.uint8), sim.config.gpu.timing
        return bench

    return make


@pytest.fixture
def bench(bench_with):
    return bench_with()
