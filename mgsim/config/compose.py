"""Composes a machine from `conf/` and overrides, without touching the Hydra state of a calling application.

Composing and checking take longer than many a simulation, so their results are cached.
"""

from __future__ import annotations

import dataclasses
import functools
import os
import pickle
import re
from collections.abc import Iterable
from pathlib import Path

from hydra.types import RunMode
from omegaconf import DictConfig

from mgsim import cache
from mgsim.config.conversion import converted, resolved
from mgsim.config.loader import Loader
from mgsim.config.machine import MachineConfig
from mgsim.config.sources import CONF_DIR, user_folders

MACHINE_KEYS = tuple(field.name for field in dataclasses.fields(MachineConfig))
_RESOLVER_CALL = re.compile(r"\$\{[\w.]+:")


def machine_from(composed: DictConfig) -> MachineConfig:
    """Checks and converts the machine's keys of a composed configuration, and leaves the others."""
    values = resolved(composed, MACHINE_KEYS)
    stored = cache.cached("config", _key(repr(values)), lambda: pickle.dumps(converted(MachineConfig, values)))
    return pickle.loads(stored)


def compose_machine(overrides: Iterable[str] = (), conf_dir: str | os.PathLike[str] | None = None) -> MachineConfig:
    overrides, folders = tuple(overrides), user_folders(conf_dir)
    if any(map(_RESOLVER_CALL.search, overrides)):  # such as ${oc.env:NAME}, whose value can change
        return pickle.loads(_compose(overrides, folders))
    edits = tuple(file.stat().st_mtime_ns for folder in folders for file in folder.rglob("*.yaml") if file.exists())
    return pickle.loads(_compose_once(overrides, folders, edits))


def _compose(overrides: tuple[str, ...], folders: tuple[Path, ...]) -> bytes:
    composed = Loader(folders).load_configuration("machine", list(overrides), RunMode.RUN, from_shell=False)
    return pickle.dumps(machine_from(composed))


@functools.lru_cache(maxsize=64)
def _compose_once(overrides: tuple[str, ...], folders: tuple[Path, ...], _edits: tuple[int, ...]) -> bytes:
    if folders:
        return _compose(overrides, folders)
    presets = (os.fsencode(file) + file.read_bytes() for file in sorted(CONF_DIR.rglob("*.yaml")))
    return cache.cached("config", _key(*overrides, *presets), lambda: _compose(overrides, folders))


def _key(*parts: str | bytes) -> str:
    return cache.digest(cache.source_digest("config/*.py"), *parts)
