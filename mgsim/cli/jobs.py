"""One job, alone or in a sweep: its outputs appear whole, whatever goes wrong, and it is not done twice."""

from __future__ import annotations

import contextlib
import json
import os
import re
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
from mgsim.cli import provenance, staging
from mgsim.cli.commands import EXIT_ERROR, EXIT_FAILED
from mgsim.cli.messages import show_error, show_messages, worded
from mgsim.cli.options import JobOptions, typed_overrides
from mgsim.cli.progress import showing_progress
from mgsim.config.compose import MACHINE_KEYS
from mgsim.config.conversion import explained
from mgsim.errors import Error
from mgsim.report.files import FORMAT_VERSION, SUMMARY
from mgsim.report.stored_runs import numbers_in
from mgsim.scenario import Recorder
from mgsim.support.garbage import collection_paused
from mgsim.support.wording import unknown_name

SAVED_SCENARIO = Path("scenario", "scenario.yaml")
_CONFIG_FILE = "config.yaml"
_EXIT_STATUS = {"ok": 0, "failed": EXIT_FAILED, "error": EXIT_ERROR}
_MANY_OPERATIONS = 10_000


class UnknownObjective(BaseException):
    """Stops a search, which takes any `Exception` for one failed trial."""


@dataclass(frozen=True)
class Outcome:
    """What a launcher brings back. To a search it is the objective, unless the job did not succeed."""

    folder: Path
    status: str
    error: str | None
    objectives: tuple[float, ...]
    exit_status: int
    unknown_objective: str | None = None

    def __iter__(self) -> Iterator[float]:
        if self.status != "ok":
            raise ValueError(self.error)
        if self.unknown_objective:
            raise UnknownObjective(self.unknown_objective)
        return iter(self.objectives)

    def __str__(self) -> str:
        return self.error or self.status

    def __float__(self) -> float:
        (objective,) = self
        return objective


class Job:
    """What a command's `work` is given. It sets what it learns, and raises `mgsim.Error` for what stops it."""

    def __init__(self, config: DictConfig) -> None:
        self.config, self.options = config, JobOptions.from_config(config)
        self.cleanup = contextlib.ExitStack()
        """Is closed when the work has ended."""
        self.hydra: Any = HydraConfig.get()
        self.in_sweep = self.hydra.mode == RunMode.MULTIRUN
        self.folder = Path(self.hydra.runtime.output_dir)
        self.staging = self.folder / staging.STAGING
        """Whatever is written here is moved into `folder` at the end."""
        self.info: dict[str, Any] = {"status": "ok", "error": None, "overrides": typed_overrides(self.hydra)}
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
        if self.options.save_scenario:
            machine = self.machine_overrides(default_overrides)
            self.cleanup.enter_context(Recorder(sim, self.staging / SAVED_SCENARIO, machine))
        if not self.in_sweep:
            self.cleanup.enter_context(showing_progress(sim))
        return sim

    def machine_overrides(self, default_overrides: Iterable[str] = ()) -> list[str]:
        overrides = [*default_overrides, *self.hydra.overrides.task]
        return [override for override in overrides if re.split("[.=@/]", override.lstrip("+~"))[0] in MACHINE_KEYS]

    def fail(self, status: str, problem: str) -> None:
        self.info.update(status=status, error=problem)


def perform(work: Callable[[Job], None], subject: Sequence[str], config: DictConfig) -> Outcome:
    hydra: Any = HydraConfig.get()
    folder = Path(hydra.runtime.output_dir)
    with show_messages():
        try:
            job = Job(config)
            resumed = _do_or_resume(work, subject, job)
        except (Error, OSError) as error:  # the job has left no summary.json in which to say so
            if hydra.mode != RunMode.MULTIRUN:
                show_error(f"error: {worded(error)}")
            return Outcome(folder, "error", worded(error), (), EXIT_ERROR)
        return _outcome(job, resumed)


def _do_or_resume(work: Callable[[Job], None], subject: Sequence[str], job: Job) -> bool:
    """Says whether the job had finished earlier."""
    fingerprint = _fingerprint(job, subject) if job.in_sweep else ""
    if job.in_sweep and job.options.resume and provenance.has_finished(job.folder, fingerprint):
        return True
    staging.begin(job.folder, [_CONFIG_FILE, *[SAVED_SCENARIO.parts[0]] * job.options.save_scenario])
    provenance.unmark(job.folder)
    try:
        _attempt(work, job)
    finally:
        with collection_paused():  # after Ctrl-C, freeing an object of LLVM's would wait for its compilation
            _write_outputs(job)
    if job.in_sweep and job.info["status"] in ("ok", "failed"):
        provenance.mark_finished(job.folder, fingerprint, job.inputs)
    return False


def _fingerprint(job: Job, subject: Sequence[str]) -> str:
    """Equal configurations are not enough: two scenarios can have equal parameters, and overrides are columns."""
    runtime = job.hydra.runtime
    choices = {group: name for group, name in runtime.choices.items() if not group.startswith("hydra/")}
    where = os.path.relpath(runtime.cwd, job.folder)
    return provenance.fingerprint(_as_yaml(job.config), sorted(job.info["overrides"]), choices, where, subject)


def _as_yaml(config: DictConfig) -> str:
    try:
        values = OmegaConf.to_container(config, resolve=True)
    except OmegaConfBaseException:
        values = OmegaConf.to_container(config)  # the job itself reports the key
    return yaml.dump(values, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)


def _attempt(work: Callable[[Job], None], job: Job) -> None:
    try:
        with job.cleanup:
            work(job)
    except (Error, OSError, MemoryError) as error:
        job.fail("error", worded(error))
    except OmegaConfBaseException as error:
        job.fail("error", explained(error))
    except KeyboardInterrupt:
        job.fail("interrupted", "interrupted")
        raise
    except Exception:  # noqa: BLE001  (a bug must not lose the other jobs of a sweep)
        job.fail("error", f"this is a bug in mgsim or in a plug-in:\n{traceback.format_exc()}")


def _write_outputs(job: Job) -> None:
    info = {**job.info, "mgsim_version": mgsim.__version__, "inputs": provenance.hashes(job.inputs, job.inputs_base)}
    shown = job.sim.operations if job.sim and not job.in_sweep else []
    if len(shown) >= _MANY_OPERATIONS:
        print(f"writing the outputs of {len(shown):,} operations", file=sys.stderr)
    (job.staging / _CONFIG_FILE).write_text(_as_yaml(job.config), encoding="utf-8")
    if job.sim:
        report.write_run(job.sim, job.staging, info)
    else:
        summary = job.staging / SUMMARY
        written = json.loads(summary.read_bytes()) if summary.exists() else {"version": FORMAT_VERSION}
        summary.write_text(json.dumps({**written, **info}, indent=2) + "\n", encoding="utf-8")
    staging.publish(job.folder)
    if job.sim and shown:
        report.print_run(job.sim)
        print(*job.remarks, f"Outputs are in {job.folder}", sep="\n")


def _outcome(job: Job, resumed: bool) -> Outcome:
    summary = json.loads((job.folder / SUMMARY).read_bytes())
    status, problem = summary["status"], summary["error"]
    figures = dict(numbers_in(summary)) if status == "ok" else {}
    objectives = {key: float(figures[key]) for key in job.options.objective if key in figures}
    if job.in_sweep:
        shown = [f"{key} {value:,.10g}" for key, value in objectives.items()]
        result = ", ".join([status, *shown, *["finished earlier"] * resumed])
        print(f"[{job.folder.name}] {' '.join(job.info['overrides'])}: {result}", flush=True)
    elif problem:
        show_error(problem if status == "failed" else f"error: {problem}")
    lacking = [key for key in job.options.objective if key not in figures]
    unknown = unknown_name("objective", lacking[0], figures) if lacking else None
    exit_status = summary.get("exit_status", _EXIT_STATUS[status])
    return Outcome(job.folder, status, problem, tuple(objectives.values()), exit_status, unknown)
