"""Composes a machine from `conf/` and overrides, without touching the Hydra state of a calling application."""

from __future__ import annotations

import copy
import dataclasses
import functools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import cast

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from mgsim.config.checks import check
from mgsim.config.loader import Loader, user_folders
from mgsim.config.machine import MachineConfig
from mgsim.errors import ConfigError

MACHINE_KEYS = tuple(field.name for field in dataclasses.fields(MachineConfig))


def machine_from(composed: DictConfig) -> MachineConfig:
    """Checks and converts the machine's keys of a composed configuration, and leaves the others."""
    try:
        values = OmegaConf.to_container(composed, resolve=False)
        assert isinstance(values, dict)
        machine_values = {key: _resolved(composed, key) for key in MACHINE_KEYS if key in values}
        machine = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(MachineConfig), machine_values))
    except MissingMandatoryValue as error:
        raise ConfigError(f"{error.full_key} is required") from None
    except OmegaConfBaseException as error:
        raise ConfigError(f"{error.full_key}: {str(error).splitlines()[0]}") from None
    check(machine)
    return cast(MachineConfig, machine)


def compose_machine(overrides: Iterable[str] = (), conf_dir: str | os.PathLike[str] | None = None) -> MachineConfig:
    folders = user_folders(conf_dir)
    edits = tuple(file.stat().st_mtime_ns for folder in folders for file in folder.rglob("*.yaml") if file.exists())
    return copy.deepcopy(_compose(tuple(overrides), folders, edits))


def _resolved(composed: DictConfig, key: str) -> object:
    value = composed[key]
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


@functools.lru_cache(maxsize=64)
def _compose(overrides: tuple[str, ...], folders: tuple[Path, ...], edits: tuple[int, ...]) -> MachineConfig:
    return machine_from(Loader(folders).load_configuration("machine", list(overrides), RunMode.RUN, from_shell=False))
