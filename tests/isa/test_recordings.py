"""The scalar instructions, against what an H100 computed."""

from pathlib import Path

import numpy as np
import pytest
from harness import find_cases, mismatches

import mgsim

CASES = list(find_cases(Path(__file__).parents[1] / "silicon", ["isa/"]))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_results_are_the_h100s(case):
    # ptxas changes no result, and would take longer than everything else.
    outcome = case.run(mgsim.Simulator(mode="functional", overrides=["ptxas.enabled=false"]))
    assert list(mismatches(outcome, np.load(case.recording))) == []
