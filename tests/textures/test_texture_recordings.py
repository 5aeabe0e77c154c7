"""The H100's recordings of sampling and binding. `silicon/check.py textures/locality` runs the timed ones."""

from pathlib import Path

import numpy as np
import pytest
from harness import find_cases, mismatches, sample_of, values_of

import mgsim

CASES = list(find_cases(Path(__file__).parents[1] / "silicon", ["textures/sampling/", "textures/binding/"]))


@pytest.mark.filterwarnings("ignore:.*is not bound")
@pytest.mark.parametrize("mode", ["timing", "functional"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_results_are_the_h100s(case, mode):
    outcome = case.run(mgsim.Simulator(mode=mode))
    assert list(mismatches(outcome, np.load(case.recording))) == []


@pytest.mark.parametrize("case", [case for case in CASES if "linear" in case.name], ids=lambda case: case.name)
def test_filtering_needs_no_tolerance(case):
    recorded = np.load(case.recording)
    for name, output in case.run(mgsim.Simulator(mode="functional")).outputs.items():
        assert sample_of(values_of(output)).tobytes() == recorded[f"sample:{name}"].tobytes()
