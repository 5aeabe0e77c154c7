"""Composes a machine from `conf/` and overrides, without touching the Hydra state of a calling application."""

from __future__ import annotations

import dataclasses
import functools
import os
import pickle
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from mgsim import cache
from mgsim.config.checks import check
from mgsim.config.loader import CONF_DIR, Loader, user_folders
from mgsim.config.machine import MachineConfig
from mgsim.errors import ConfigError

MACHINE_KEYS = tuple(field.name for field in dataclasses.fields(MachineConfig))
RESOLVER_CALL = re.compile(r"\$\{[\w.]+:")


def machine_from(composed: DictConfig) -> MachineConfig:
    """Checks and converts the machine's keys of a composed configuration, and leaves the others."""
    try:
        given = OmegaConf.to_container(composed, resolve=False)
        assert isinstance(given, dict)
        values = {key: _resolved(composed, key) for key in MACHINE_KEYS if key in given}
        return pickle.loads(cache.cached("config", _key(repr(values)), lambda: pickle.dumps(_checked(values))))
    except MissingMandatoryValue as error:
        raise ConfigError(f"{error.full_key} is required") from None
    except OmegaConfBaseException as error:
        problem = str(error).splitlines()[0]
        problem = " is required, and cannot be null" if "value 'None'" in problem else f": {problem}"
        raise ConfigError(f"{error.full_key}{problem}") from None


def _checked(values: dict[str, Any]) -> object:
    machine = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(MachineConfig), values))
    check(machine)
    return machine


def _key(*parts: str | bytes) -> str:
    """Composing and checking take longer than many a simulation, so their results are cached."""
    return cache.digest(cache.source_digest("config/*.py"), *parts)


def compose_machine(overrides: Iterable[str] = (), conf_dir: str | os.PathLike[str] | None = None) -> MachineConfig:
    folders = user_folders(conf_dir)
    edits = tuple(file.stat().st_mtime_ns for folder in folders for file in folder.rglob("*.yaml") if file.exists())
    return pickle.loads(_compose(tuple(overrides), folders, edits))


def _resolved(composed: DictConfig, key: str) -> object:
    value = composed[key]
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


@functools.lru_cache(maxsize=64)
def _compose(overrides: tuple[str, ...], folders: tuple[Path, ...], edits: tuple[int, ...]) -> bytes:
    def compose() -> bytes:
        composed = Loader(folders).load_configuration("machine", list(overrides), RunMode.RUN, from_shell=False)
        return pickle.dumps(machine_from(composed))

    inputs = [*overrides, *(f"{file}\n{file.read_text('latin-1')}" for file in sorted(CONF_DIR.rglob("*.yaml")))]
    if folders or any(map(RESOLVER_CALL.search, overrides)):
        return compose()
    return cache.cached("config", _key(*inputs), compose)
