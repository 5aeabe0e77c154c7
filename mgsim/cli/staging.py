"""A job writes into a hidden folder, from which each output is renamed into place."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from pathlib import Path

from mgsim.errors import ConfigError
from mgsim.report.files import RUN_FILES, SUMMARY

STAGING = ".partial"


def begin(folder: Path, common_names: Iterable[str]) -> None:
    """Removes an earlier run's outputs. `common_names` are outputs that a user's own files may well be called."""
    if not (folder / SUMMARY).exists() and not (folder / STAGING).exists():
        for taken in filter(Path.exists, (folder / name for name in common_names)):
            raise ConfigError(f"this run would replace {taken}, which no run wrote: choose another folder")
    shutil.rmtree(folder / STAGING, ignore_errors=True)
    (folder / STAGING).mkdir()
    for name in RUN_FILES:
        (folder / name).unlink(missing_ok=True)


def publish(folder: Path) -> None:
    """summary.json comes last, so a folder that has one is complete."""
    for output in sorted((folder / STAGING).iterdir(), key=lambda path: path.name == SUMMARY):
        if output.is_dir():
            shutil.rmtree(folder / output.name, ignore_errors=True)
        output.replace(folder / output.name)
    (folder / STAGING).rmdir()
