"""The quicker recordings of matrix, copy and cluster instructions. `silicon/check.py isa_tensor/` runs the rest."""

from pathlib import Path

import numpy as np
import pytest
from harness import find_cases, mismatches

import mgsim

QUICK = [
    "isa/barrier/mbarrier",
    "isa/barrier/cp_async",
    "isa_tensor/cluster/",
    "isa_tensor/mma/*matrix",
    "isa_tensor/mma/f16",
    "isa_tensor/mma/sparse",
    "isa_tensor/wgmma/swizzles",
    "isa_tensor/wmma/tf32",
    "isa_tensor/*_unspecified",
    "workloads/dense/gemm_mma_tensor",
]


@pytest.mark.parametrize("case", list(find_cases(Path(__file__).parents[1] / "silicon", QUICK)), ids=lambda c: c.name)
def test_results_are_the_h100s(case):
    outcome = case.run(mgsim.Simulator(mode="functional"))
    assert list(mismatches(outcome, np.load(case.recording))) == []
