"""Composes a machine from `conf/` and overrides, without touching the Hydra state of a calling application."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Iterable
from typing import cast

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from mgsim.cache import PACKAGE
from mgsim.config.checks import check
from mgsim.config.machine import MachineConfig
from mgsim.errors import ConfigError

CONF_DIR = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"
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


def compose_machine(overrides: Iterable[str] = ()) -> MachineConfig:
    return copy.deepcopy(_compose(tuple(overrides)))


def _resolved(composed: DictConfig, key: str) -> object:
    value = composed[key]
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


@functools.lru_cache(maxsize=64)
def _compose(overrides: tuple[str, ...]) -> MachineConfig:
    loader = ConfigLoaderImpl(create_config_search_path(str(CONF_DIR)))
    try:
        composed = loader.load_configuration("machine", list(overrides), RunMode.RUN, from_shell=False)
    except HydraException as error:
        raise ConfigError(str(error).split("\nConfig search path")[0].strip()) from None
    return machine_from(composed)
