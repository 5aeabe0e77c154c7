"""The quick whole programs, against what an H100 computed."""

from pathlib import Path

import numpy as np
import pytest
from harness import find_cases, mismatches

import mgsim

QUICK = """collective/reduce_atomic collective/histogram_global collective/scan compute/monte_carlo
dense/gemv_transposed dense/sgemm_tiled generated/triton_row_cumsum generated/triton_bias_gelu generated/numba_life
irregular/spmv_scalar memory/saxpy_l2 memory/strided_copy_l2 resources/low_occupancy
structured/needleman_wunsch structured/softmax"""
CASES = list(find_cases(Path(__file__).parent / "silicon", [f"workloads/{name}" for name in QUICK.split()]))


@pytest.mark.parametrize("mode", ["timing", "functional"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_results_are_the_h100s(case, mode):
    assert list(mismatches(case.run(mgsim.Simulator(mode=mode)), np.load(case.recording))) == []
