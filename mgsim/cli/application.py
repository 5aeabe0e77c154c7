"""Runs a command as a Hydra application: once, or as a sweep of jobs."""

from __future__ import annotations

import argparse
import contextlib
import functools
import logging
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mgsim.cli.commands import EXIT_INTERRUPTED
from mgsim.cli.jobs import Job, Outcome, perform
from mgsim.config.loader import Loader, user_folders
from mgsim.errors import ConfigError, Error, MgsimWarning
from mgsim.report import write_report
from mgsim.report.files import PAGE, RESULTS
from mgsim.report.stored_runs import StoredRun

_MOST_FAILURES_SHOWN = 10
_SEARCH_LOGGER = "hydra_plugins.hydra_optuna_sweeper"


def run_application(
    command: str,
    config_name: str,
    work: Callable[[Job], None],
    arguments: list[str],
    loader: Callable[[Sequence[Path]], Loader] = Loader,
    subject: Sequence[str] = (),
) -> int:
    """`work` does one job. Launchers send it to other processes, so it must be picklable.

    `subject` is what the work depends on besides the configuration. A job is resumed only if it is the same.
    """
    parser = get_args_parser()
    parser.prog = f"mgsim {command}"
    options = parser.parse_intermixed_args(arguments)
    if options.config_path or options.experimental_rerun or options.shell_completion:
        parser.error("--config-path, --experimental-rerun and --shell-completion are not offered; see --config-dir")
    options.config_name = options.config_name or config_name
    version.setbase("1.3")
    hydra = Hydra(command, loader(user_folders(options.config_dir)))
    GlobalHydra.instance().initialize(hydra)
    try:
        return _dispatch(hydra, parser, options, functools.partial(perform, work, subject))
    except (HydraException, OmegaConfBaseException) as error:
        raise ConfigError(str(error).partition("\n    full_key")[0]) from None
    finally:
        GlobalHydra.instance().clear()


def _dispatch(
    hydra: Hydra, parser: argparse.ArgumentParser, options: argparse.Namespace, task: Callable[[DictConfig], Outcome]
) -> int:
    name, overrides = options.config_name, options.overrides
    if options.help:
        hydra.app_help(name, parser, options)
    elif options.hydra_help:
        hydra.hydra_help(name, parser, options)
    elif options.cfg:
        hydra.show_cfg(name, overrides, options.cfg, options.package, options.resolve)
    elif options.info:
        hydra.show_info(options.info, name, overrides)
    elif options.multirun or _asks_for_a_sweep(hydra, name, overrides):
        return _sweep(hydra, name, overrides, task)
    else:
        return hydra.run(name, task, overrides).return_value.exit_status
    return 0


def _asks_for_a_sweep(hydra: Hydra, name: str, overrides: list[str]) -> bool:
    """A user's file can hold a sweep. Composing is slow, so this looks only if one can be in use."""
    possible = any(override.startswith(("+", "hydra.mode")) for override in overrides) or name not in (
        "config",
        "job",
        "exec",
    )
    return possible and hydra.get_mode(name, overrides) == RunMode.MULTIRUN


def _sweep(hydra: Hydra, name: str, overrides: list[str], task: Callable[[DictConfig], Outcome]) -> int:
    overrides = [*overrides, "hydra.mode=MULTIRUN"]
    config = hydra.compose_config(name, overrides, RunMode.MULTIRUN)
    folder, is_search = Path(config.hydra.sweep.dir), "direction" in config.hydra.sweeper
    if is_search:
        _prepare_search(config)
    fixed_folder = "hydra.sweep.dir='{}'".format(str(folder).replace("'", r"\'"))
    resume = f"to resume, repeat the command with {fixed_folder}"
    try:
        batches = hydra.multirun(name, task, [*overrides, fixed_folder])
    except KeyboardInterrupt:
        print(f"interrupted; {resume}", file=sys.stderr)
        return EXIT_INTERRUPTED
    except (Error, HydraException, OmegaConfBaseException):
        raise
    except Exception as error:  # a worker that was killed, or a search in which every trial failed
        runs: list[StoredRun] = []
        with contextlib.suppress(Error):  # no job has begun
            runs = _gather(folder)
        if is_search and runs and all(run.status in ("failed", "error") for run in runs):
            raise Error("no trial of the search has succeeded") from error
        problem = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        raise Error(f"the sweep has stopped ({problem}). Finished jobs are kept; {resume}") from error
    if batches is None:
        return _conclude_search(folder)
    outcomes = [job.return_value for batch in batches for job in batch]
    runs, jobs = _gather(folder, outcomes), {outcome.folder.resolve() for outcome in outcomes}
    if others := [run.name for run in runs if jobs.isdisjoint([run.folder.resolve(), run.folder.resolve().parent])]:
        message = f"the report includes runs in {folder} that are not of this sweep: {', '.join(others)}"
        warnings.warn(message, MgsimWarning, stacklevel=2)
    return max((outcome.exit_status for outcome in outcomes), default=0)


def _prepare_search(config: DictConfig) -> None:
    objectives, directions = (
        len(value) if OmegaConf.is_list(value) else 1 for value in (config.objective, config.hydra.sweeper.direction)
    )
    if objectives != directions:
        raise ConfigError(
            f"objective lists {objectives} and hydra.sweeper.direction {directions}: a search needs a direction for "
            "each objective, as in 'objective=[makespan_ns,cycles]' 'hydra.sweeper.direction=[minimize,minimize]'"
        )
    logging.getLogger(_SEARCH_LOGGER).setLevel(logging.CRITICAL)  # it words a failed trial as a failed cast to float


def _gather(folder: Path, outcomes: Sequence[Outcome] | None = None) -> list[StoredRun]:
    """Writes the report, and says how the jobs ended: as `outcomes` have it, or else as their folders do."""
    runs = write_report(folder).runs
    _list_jobs(runs if outcomes is None else outcomes, folder)
    print(f"Wrote {folder / RESULTS} and {folder / PAGE}")
    return runs


def _list_jobs(jobs: Sequence[Outcome | StoredRun], folder: Path) -> None:
    counts = Counter(job.status for job in jobs)
    print(f"{len(jobs)} jobs in {folder}: " + ", ".join(f"{count} {status}" for status, count in counts.items()))
    jobs_by_message: dict[str, list[str]] = {}
    for job in jobs:
        if job.error:
            jobs_by_message.setdefault(job.error, []).append(job.folder.name)
    for message, names in list(jobs_by_message.items())[:_MOST_FAILURES_SHOWN]:
        print(f"error in job{'s' * (len(names) > 1)} {', '.join(names)}: {message}", file=sys.stderr)


def _conclude_search(folder: Path) -> int:
    """A search may meet designs that cannot run. They are failed trials, and no failure of the search."""
    _gather(folder)
    results = folder / "optimization_results.yaml"
    if results.is_file():
        print(f"{results}:\n{results.read_text()}", end="")
    return 0
