"""One job, alone or in a sweep: its outputs appear whole, whatever goes wrong, and it is not done twice."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

import mgsim
from mgsim import report
from mgsim.cli import provenance
from mgsim.cli.commands import EXIT_ERROR, EXIT_FAILED
from mgsim.cli.messages import show_messages
from mgsim.cli.progress import showing_progress
from mgsim.config.compose import MACHINE_KEYS
from mgsim.errors import ConfigError, Error
from mgsim.report.files import FINDINGS, FORMAT_VERSION, PAGE, SUMMARY
from mgsim.report.stored_runs import numbers_in
from mgsim.scenario import Recorder
from mgsim.scenario.mistakes import unknown

_STAGING = ".partial"
_EXIT_STATUS = {"ok": 0, "failed": EXIT_FAILED, "error": EXIT_ERROR}


@dataclass(frozen=True)
class Outcome:
    """What a launcher brings back. To a search it is the objective, unless the job did not succeed."""

    folder: Path
    status: str
    error: str | None
    objectives: tuple[float, ...]
    exit_status: int

    def __iter__(self) -> Iterator[float]:
        if self.status != "ok":
            raise ValueError(self.error)
        return iter(self.objectives)

    def __str__(self) -> str:
        return self.error or self.status

    def __float__(self) -> float:
        (objective,) = self
        return objective


class Job:
    """What a command's `work` is given. It sets what it learns, and raises `mgsim.Error` for what stops it."""

    def __init__(self, config: DictConfig) -> None:
        self.config = config
        self.cleanup = contextlib.ExitStack()
        """Is closed when the work has ended."""
        self.hydra: Any = HydraConfig.get()
        self.in_sweep = self.hydra.mode == RunMode.MULTIRUN
        self.folder = Path(self.hydra.runtime.output_dir)
        self.staging = self.folder / _STAGING
        """Whatever is written here is moved into `folder` at the end."""
        self.info: dict[str, Any] = {"status": "ok", "error": None, "overrides": list(self.hydra.overrides.task)}
        """Goes into summary.json. `status` is `ok`, `failed`, `error` or `interrupted`.

        The job's exit status follows from it, unless there is an `exit_status`.
        """
        self.inputs: set[Path] = set()
        self.inputs_base = Path(self.hydra.runtime.cwd)
        """The folder relative to which the inputs are listed."""
        self.remarks: list[str] = []
        """Lines that a run alone prints after its tables."""
        self.sim: mgsim.Simulator | None = None

    def start_simulator(self, default_overrides: Iterable[str] = ()) -> mgsim.Simulator:
        """`default_overrides` are those that the configuration was composed with besides the user's."""
        sim = self.sim = mgsim.Simulator.from_config(self.config, self.folder)
        if sim.config.topology.file:
            self.inputs.add(Path(sim.config.topology.file))
        if self.config.save_scenario:
            machine = self.machine_overrides(default_overrides)
            self.cleanup.enter_context(Recorder(sim, self.staging / "scenario" / "scenario.yaml", machine))
        if not self.in_sweep:
            self.cleanup.enter_context(showing_progress(sim))
        return sim

    def machine_overrides(self, default_overrides: Iterable[str] = ()) -> list[str]:
        overrides = [*default_overrides, *self.info["overrides"]]
        return [override for override in overrides if re.split("[.=@/]", override.lstrip("+~"))[0] in MACHINE_KEYS]

    def fail(self, status: str, problem: str) -> None:
        self.info.update(status=status, error=problem)


def perform(work: Callable[[Job], None], subject: Sequence[str], config: DictConfig) -> Outcome:
    with show_messages():
        job = Job(config)
        fingerprint = _fingerprint(job, subject) if job.in_sweep else ""
        if job.in_sweep and config.resume and provenance.has_finished(job.folder, fingerprint):
            return _outcome(job, "finished earlier")
        _spare_users_files(job)
        _clear(job)
        try:
            _attempt(work, job)
        finally:
            _publish(job)
            if job.sim and job.sim.operations and not job.in_sweep:
                report.print_run(job.sim)
                print(*job.remarks, f"Outputs are in {job.folder}", sep="\n")
        if job.in_sweep and job.info["status"] in ("ok", "failed"):
            provenance.mark_finished(job.folder, fingerprint, job.inputs)
        return _outcome(job)


def _fingerprint(job: Job, subject: Sequence[str]) -> str:
    """Equal configurations are not enough: two scenarios can have equal parameters, and overrides are columns."""
    runtime = job.hydra.runtime
    choices = {group: name for group, name in runtime.choices.items() if not group.startswith("hydra/")}
    where = os.path.relpath(runtime.cwd, job.folder)
    return provenance.fingerprint(_resolved(job.config), sorted(job.info["overrides"]), choices, where, subject)


def _resolved(config: DictConfig) -> str:
    try:
        values = OmegaConf.to_container(config, resolve=True)
    except OmegaConfBaseException:
        values = OmegaConf.to_container(config)  # the job itself reports the key
    return yaml.dump(values, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)


def _attempt(work: Callable[[Job], None], job: Job) -> None:
    try:
        with job.cleanup:
            work(job)
    except (Error, OSError) as error:
        job.fail("error", str(error))
    except OmegaConfBaseException as error:
        job.fail("error", f"{error.full_key}: {str(error).splitlines()[0]}")
    except MemoryError as error:
        job.fail("error", f"this computer is out of memory: {error}")
    except KeyboardInterrupt:
        job.fail("interrupted", "interrupted")
        raise
    except Exception:  # noqa: BLE001  (a bug must not lose the other jobs of a sweep)
        job.fail("error", f"this is a bug in mgsim or in a plug-in:\n{traceback.format_exc()}")


def _spare_users_files(job: Job) -> None:
    """Two of the outputs have names that a user's own files may well have."""
    if (job.folder / SUMMARY).exists() or job.staging.exists():
        return
    for name in ("config.yaml", *["scenario"] * job.config.save_scenario):
        if (job.folder / name).exists():
            raise ConfigError(f"this run would replace {job.folder / name}, which no run wrote: choose another folder")


def _clear(job: Job) -> None:
    """An earlier run's outputs must not pass for this one's."""
    provenance.unmark(job.folder)
    for name in (SUMMARY, FINDINGS, PAGE, "operations.csv", "kernels.csv", "trace.json"):
        (job.folder / name).unlink(missing_ok=True)
    shutil.rmtree(job.staging, ignore_errors=True)
    job.staging.mkdir()


def _publish(job: Job) -> None:
    """Renames each output into place, summary.json last."""
    info = {**job.info, "mgsim_version": mgsim.__version__, "inputs": provenance.hashes(job.inputs, job.inputs_base)}
    (job.staging / "config.yaml").write_text(_resolved(job.config), encoding="utf-8")
    summary = job.staging / SUMMARY
    if job.sim:
        report.write_run(job.sim, job.staging, info)
    else:
        written = json.loads(summary.read_bytes()) if summary.exists() else {"version": FORMAT_VERSION}
        summary.write_text(json.dumps({**written, **info}, indent=2) + "\n", encoding="utf-8")
    for output in sorted(job.staging.iterdir(), key=lambda path: path == summary):
        if output.is_dir():
            shutil.rmtree(job.folder / output.name, ignore_errors=True)
        output.replace(job.folder / output.name)
    job.staging.rmdir()


def _outcome(job: Job, remark: str = "") -> Outcome:
    summary = json.loads((job.folder / SUMMARY).read_bytes())
    status, problem = summary["status"], summary["error"]
    keys = [job.config.objective] if isinstance(job.config.objective, str) else list(job.config.objective)
    objectives = tuple(_figure(summary, key) for key in keys if status == "ok")
    if job.in_sweep:
        figures = [f"{key} {value:,.10g}" for key, value in zip(keys, objectives, strict=False)]
        result = ", ".join(filter(None, [status, *figures, remark]))
        print(f"[{job.folder.name}] {' '.join(job.info['overrides'])}: {result}", flush=True)
    elif problem:
        print(problem if status == "failed" else f"error: {problem}", file=sys.stderr)
    return Outcome(job.folder, status, problem, objectives, summary.get("exit_status", _EXIT_STATUS[status]))


def _figure(summary: dict[str, Any], key: str) -> float:
    figures = dict(numbers_in(summary))
    if key not in figures:
        raise ConfigError(unknown("objective", str(key), figures).message)
    return float(figures[key])
