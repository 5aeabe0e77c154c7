"""The H100's recordings of the heap, cooperative grids and child launches."""

from pathlib import Path

import numpy as np
import pytest
from harness import find_cases, mismatches

import mgsim

CASES = list(find_cases(Path(__file__).parents[1] / "silicon", ["launch/running/"]))


@pytest.mark.parametrize("mode", ["timing", "functional"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_results_are_the_h100s(case, mode):
    outcome = case.run(mgsim.Simulator(mode=mode))
    assert list(mismatches(outcome, np.load(case.recording))) == []
