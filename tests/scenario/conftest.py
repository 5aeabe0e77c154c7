import shutil
import textwrap
from pathlib import Path

import pytest

import mgsim
from mgsim.scenario import load


@pytest.fixture
def kernels(tmp_path):
    return Path(shutil.copy(Path(__file__).with_name("kernels.ptx"), tmp_path))


@pytest.fixture
def write(tmp_path, kernels):
    """Saves a scenario beside kernels.ptx. The text's first line becomes line 2."""

    def write(text):
        path = tmp_path / "case.yaml"
        path.write_text("version: 1\n" + textwrap.dedent(text).lstrip("\n"))
        return path

    return write


@pytest.fixture
def play(write):
    """Runs a scenario whose expectations must hold, and returns the simulator."""

    def play(text, num_gpus=1, **parameters):
        sim = mgsim.Simulator(num_gpus=num_gpus)
        result = load(write(text)).run(sim, parameters)
        assert [str(verdict) for verdict in result.verdicts if not verdict.passed] == []
        assert result.verdicts or "expect:" not in text
        return sim

    return play
