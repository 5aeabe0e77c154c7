"""The H100's recordings of sampling and binding. `silicon/check.py textures/locality` runs the timed ones."""

from pathlib import Path

import numpy as np
import pytest
from harness import find_cases, mismatches

import mgsim

CASES = list(find_cases(Path(__file__).parents[1] / "silicon", ["textures/sampling/", "textures/binding/"]))


@pytest.mark.filterwarnings("ignore:.*is not bound")
@pytest.mark.parametrize("mode", ["timing", "functional"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_results_are_the_h100s(case, mode):
    outcome = case.run(mgsim.Simulator(mode=mode))
    assert list(mismatches(outcome, np.load(case.recording))) == []
