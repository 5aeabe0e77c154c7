import csv
import os
import re
from pathlib import Path

import pytest
import yaml

import mgsim

SWEEP = "run -m scenario_file=fill.yaml hydra.sweep.dir=sweep"


@pytest.fixture
def searching():
    """Optuna's own handler would keep the first test's captured stream."""
    import optuna

    optuna.logging.disable_default_handler()


@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_a_failed_job_does_not_lose_the_others(mgsim_command, summary, monkeypatch, launcher):
    monkeypatch.setenv("PYTHONPATH", str(Path(mgsim.__file__).parents[1]), prepend=os.pathsep)
    workers = "hydra.launcher.n_jobs=2" * (launcher == "joblib")
    ran = mgsim_command(f"{SWEEP} scenario.n=0,64 hydra/launcher={launcher} {workers}")
    assert ran.status == 2 and "error in job 0: fill.yaml:3: parameter 'n': expected 1 or more" in ran.err
    assert [summary(f"sweep/{job}")["status"] for job in (0, 1)] == ["error", "ok"]
    with open("sweep/results.csv") as table:
        assert [(row["scenario.n"], row["status"]) for row in csv.DictReader(table)] == [("0", "error"), ("64", "ok")]


def test_a_sweep_redoes_only_the_jobs_that_no_longer_stand(mgsim_command):
    def skipped(arguments):
        return re.findall(r"^\[(\d)\].*finished earlier", mgsim_command(f"{SWEEP} {arguments}").out, re.MULTILINE)

    assert skipped("scenario.n=1,2") == []
    assert skipped("scenario.n=1,3") == ["0"]
    Path("sweep/0/summary.json").write_text("{")
    assert skipped("scenario.n=1") == []
    assert skipped("scenario.n=1 resume=false") == []
    Path("fill.yaml").write_text(Path("fill.yaml").read_text() + "# edited\n")
    assert skipped("scenario.n=1") == []


def test_an_interrupted_sweep_resumes(mgsim_command):
    source = (
        "import os\ndef scenario(sim, n=0):\n    if n and os.path.exists('stop'):\n        raise KeyboardInterrupt\n"
    )
    Path("own.py").write_text(source)
    Path("stop").touch()
    command = "run -m scenario_file=own.py scenario.n=0,1"
    stopped = mgsim_command(command)
    assert stopped.status == 130
    Path("stop").unlink()
    resumed = mgsim_command(command, stopped.err.split()[-1])
    assert resumed.status == 0 and resumed.out.count("finished earlier") == 1


@pytest.mark.filterwarnings("ignore")
def test_a_search_finds_the_best_design_among_some_that_fail(mgsim_command, searching):
    search = "hydra/sweeper=optuna hydra.sweeper.n_trials=3 hydra.sweeper.sampler.seed=1"
    assert mgsim_command(f"{SWEEP} {search} scenario.n=choice(0,64,50000000)").status == 0
    assert yaml.safe_load(Path("sweep/optimization_results.yaml").read_text())["best_params"] == {"scenario.n": 64}
