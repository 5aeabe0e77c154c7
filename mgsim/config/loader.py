"""Hydra's loader over the package's `conf/` and the user's own, with its errors worded as one message each."""

from __future__ import annotations

import difflib
import functools
import os
import pickle
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository, IConfigRepository
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.default_element import ResultDefault
from hydra.errors import HydraException, OverrideParseException
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mgsim.cache import PACKAGE
from mgsim.errors import ConfigError, MgsimWarning, Place

CONF_DIR = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"
_EXTRAS = {"joblib": "joblib", "submitit_local": "submitit", "submitit_slurm": "submitit", "optuna": "optuna"}


def user_folders(conf_dir: str | os.PathLike[str] | None = None) -> tuple[Path, ...]:
    """The given folder, and `./conf` if there is one."""
    if conf_dir is not None and not Path(conf_dir).is_dir():
        raise ConfigError(f"the configuration folder {conf_dir} does not exist")
    folders = (Path(folder).resolve() for folder in (conf_dir, "conf") if folder is not None and Path(folder).is_dir())
    return tuple(folder for folder in dict.fromkeys(folders) if folder != CONF_DIR.resolve())


class _Memo:
    """Makes each value once, and hands out copies. Unpickling is many times faster than OmegaConf's own copying."""

    def __init__(self) -> None:
        self._pickles: dict[Any, bytes] = {}

    def get(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._pickles:
            self._pickles[key] = pickle.dumps(make())
        return pickle.loads(self._pickles[key])

    def __deepcopy__(self, _: Any) -> Self:
        return self  # Hydra copies the repository for each composition


class Repository(ConfigRepository):
    """Reads each file once."""

    def __init__(self, search_path: ConfigSearchPath) -> None:
        super().__init__(search_path)
        self._files = _Memo()

    def load_config(self, config_path: str) -> ConfigResult | None:
        return self._files.get(config_path, functools.partial(super().load_config, config_path))


class Loader(ConfigLoaderImpl):
    """The package's files come first, so a user's folder adds names and changes none.

    A sweep composes each job twice, which would take longer than a small job does, so the merged files are remembered.
    """

    repository_type = Repository

    def __init__(self, folders: Sequence[Path] = ()) -> None:
        search_path = create_config_search_path(str(CONF_DIR))
        for folder in folders:
            search_path.prepend("user", f"file://{folder}", SearchPathQuery(provider="schema"))
            _warn_of_hidden_files(folder)
        super().__init__(search_path)
        self.repository, self._merged = self.repository_type(search_path), _Memo()

    def _compose_config_from_defaults_list(self, defaults: list[ResultDefault], repo: IConfigRepository) -> DictConfig:
        key = tuple((default.config_path, default.package) for default in defaults)
        return self._merged.get(key, functools.partial(super()._compose_config_from_defaults_list, defaults, repo))

    def load_configuration(
        self, config_name: str | None, overrides: list[str], run_mode: RunMode, *args: Any, **kwargs: Any
    ) -> DictConfig:
        try:
            return super().load_configuration(config_name, overrides, run_mode, *args, **kwargs)
        except OverrideParseException as error:
            problem = str(error).splitlines()[0]
            raise ConfigError(f"'{error.override}' is not KEY=VALUE, or its value needs quotes: {problem}") from None
        except HydraException as error:
            raise ConfigError(self._explained(error, config_name, overrides, run_mode)) from None
        except yaml.MarkedYAMLError as error:
            place = Place(error.problem_mark.name, error.problem_mark.line + 1) if error.problem_mark else None
            raise ConfigError(f"this is not valid YAML: {error.problem}", place) from None
        except (yaml.YAMLError, OmegaConfBaseException, ValueError, RecursionError) as error:
            raise ConfigError(f"cannot compose the configuration: {error}") from None

    def _known_keys(self, config: DictConfig) -> list[str]:
        return _keys(OmegaConf.to_container(config))

    def _explained(self, error: HydraException, config_name: str | None, overrides: list[str], mode: RunMode) -> str:
        message = str(error).split("\nConfig search path")[0].strip()
        if match := re.match(r"Could not override '([^']+)'", message):
            others = [override for override in overrides if override.partition("=")[0] != match[1]]
            # Not a subclass's version, which could add the key again.
            valid = Loader.load_configuration(self, config_name, others if others != overrides else [], mode)
            known = self._known_keys(valid)
            near = [key for key in known if key.endswith(f".{match[1]}")]
            near = near or difflib.get_close_matches(match[1], list(known), n=1, cutoff=0.7)
            advice = f"did you mean '{near[0]}'?" if near else "`mgsim run --cfg job` lists the keys"
            return f"unknown key '{match[1]}'; {advice}" if match[1] not in known else message
        if match := re.search(r"Could not find '(.+)/(.+)'", message):
            group, name = match.groups()
            if group.startswith("hydra/") and name in _EXTRAS:
                return f"{group}={name} is not installed: install mgsim with its extra [{_EXTRAS[name]}]"
            if options := self.get_group_options(group):
                return f"unknown {group} '{name}'; known: {', '.join(options)}"
        cause = str(error.__cause__ or "").partition("\n")[0]
        return ": ".join(filter(None, [message, cause]))


def _keys(values: Any) -> list[str]:
    def walk(node: Any, prefix: str) -> Iterator[str]:
        for key, value in node.items() if isinstance(node, dict) else ():
            yield f"{prefix}{key}"
            yield from walk(value, f"{prefix}{key}.")

    return list(walk(values, ""))


def _warn_of_hidden_files(folder: Path) -> None:
    for file in sorted(folder.glob("*/**/*.yaml")):
        ours = CONF_DIR / file.relative_to(folder)
        if ours.is_file() and ours.read_bytes() != file.read_bytes():
            message = f"{file} is not used, because mgsim has a file of that name: give yours another"
            warnings.warn(message, MgsimWarning, stacklevel=1)
