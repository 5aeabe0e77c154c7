"""What a job is asked for: the keys of conf/job.yaml, and its overrides."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self, cast

from omegaconf import DictConfig, OmegaConf

from mgsim.config.conversion import converted, resolved
from mgsim.errors import ConfigError
from mgsim.report.outputs import metric_names
from mgsim.support.wording import unknown_name

_KNOWN_ONLY_AFTER_A_RUN = ("statistics.", "parameters.")


def typed_overrides(hydra: Any) -> list[str]:
    """With their interpolations left in, so that a value which follows a swept key is not itself taken for swept."""
    return cast(list[str], OmegaConf.to_container(hydra.overrides.task))


@dataclass
class JobOptions:
    objective: list[str]
    resume: bool
    save_scenario: bool

    @classmethod
    def from_config(cls, config: DictConfig) -> Self:
        values = resolved(config, cls.__annotations__)
        if isinstance(values.get("objective"), str):
            values["objective"] = [values["objective"]]
        return converted(cls, values)

    def check(self) -> None:
        known = metric_names()
        for name in self.objective:
            if name not in known and not name.startswith(_KNOWN_ONLY_AFTER_A_RUN):
                guesses = [f"{prefix}{name.rpartition('.')[2]}" for prefix in _KNOWN_ONLY_AFTER_A_RUN if "." in name]
                raise ConfigError(unknown_name("objective", name, [*known, *guesses]))
