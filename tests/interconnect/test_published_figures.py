import runpy
from pathlib import Path
from statistics import mean
from types import SimpleNamespace

import pytest

study = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "experiments/interconnect_validation.py")))


@pytest.mark.parametrize("copy", study.COPIES, ids=lambda copy: f"{copy[0][0]} {copy[1]}")
def test_copies_are_within_5_percent_of_the_published_range(copy):
    machine, _, pairs, peer_access, published, _ = copy
    assert abs(study.distance(study.copy_gb_s(machine, pairs, peer_access), *published)) < 0.05


@pytest.mark.parametrize("run", study.FITTED, ids=lambda run: f"{run[1]} {run[0]} {run[2]}")
def test_collectives_are_within_10_percent_on_average(run):
    assert mean(map(abs, study.collective_errors(study.FITTED_SIZES, *run))) < 0.10
