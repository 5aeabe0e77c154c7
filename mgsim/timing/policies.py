"""The decisions that a researcher can replace with compiled code of their own, and what that code sees.

A policy is one function. Its first parameter is a `Struct` of its own, of which each scheduler or cache has a copy.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from mgsim.config.plugins import import_named
from mgsim.config.timing import PolicyConfig
from mgsim.errors import ConfigError
from mgsim.native import Array, Entry, Struct, i64, u16

MOST_WARPS_PER_SCHEDULER = 32
BYPASS = -1
MISS = -1


class Warps(Struct):
    """One scheduler's warps. Each has a position, and a bit at that position in each mask."""

    ready: i64
    """Those that can issue now; never 0. A scheduler that returns any other position leaves the cycle unused."""
    resident: i64
    awaiting_memory: i64
    """Those whose next instruction needs a load from global or local memory that has not returned."""
    cycle: i64
    ages: Annotated[Array[u16], MOST_WARPS_PER_SCHEDULER]
    """An older warp has a lower number: MOST_WARPS_PER_SCHEDULER for each one older still, and its position."""


class Lookup(Struct):
    """One access to a cache. The policy returns the way to use, or on a miss BYPASS."""

    hit_way: i64
    """Or MISS."""
    ways: i64
    ranks: Array[i64]
    """The policy's own word for each way of this set; 0 at first."""
    recency: Array[u16]
    """Likewise, but narrow and much quicker to reach. `mgsim.timing.memory.recency` keeps an order of use in it."""
    serial: i64
    """Counts up from 1 with each access."""
    address: i64
    is_write: i64
    is_streaming: i64
    """Whether the data is unlikely to be used again: an upload, `ld.cs`, or an `evict_first` hint."""
    ptx_line: i64
    stream: i64
    cycle: i64


@dataclass(frozen=True)
class Policy:
    decide: Entry
    parameters: Mapping[str, float]
    counters: Sequence[str]

    def states(self, count: int, config: PolicyConfig) -> Array[Any]:
        states = self.state_type.array(count)
        for name, value in {**self.parameters, **config.parameters}.items():
            states.numpy()[name] = value
        return states

    @property
    def state_type(self) -> Any:
        return self.decide.parameter_types()[0]

    def totals(self, states: Array[Any]) -> dict[str, int]:
        return {name: states.numpy()[name].sum().item() for name in self.counters}


def policy(*, counters: Sequence[str] = (), **parameters: float) -> Callable[[Callable[..., int]], Policy]:
    """Makes a policy of a function.

    `parameters` are the fields of its state that the configuration may set, with their defaults. `counters` are the
    fields whose growth during each launch is reported in its statistics.
    """
    return lambda function: Policy(Entry(function), parameters, counters)


def find_policy(config: PolicyConfig, key: str, own: Mapping[str, Policy], sees: type[Struct]) -> Policy:
    try:
        found = own.get(config.name) or import_named(config.name)
    except (ImportError, AttributeError, ValueError) as error:
        choices = ", ".join(own)
        raise ConfigError(f"{key}.name must be one of {choices}, or a policy that can be imported: {error}") from None
    if not isinstance(found, Policy) or found.decide.parameter_types()[1:] != [sees]:
        raise ConfigError(f"{key}.name: {config.name} must be a @policy function of its state and {sees.__name__}")
    for name in config.parameters.keys() - found.parameters.keys():
        raise ConfigError(f"{key}.parameters.{name}: {config.name} takes {', '.join(found.parameters) or 'none'}")
    return found
