"""Lists what programs may rely on. Run before a release, this adds today's names to `names.txt`."""

import dataclasses
import importlib
import inspect
from pathlib import Path

import mgsim
from mgsim.timing.policies import Lookup, Warps

RELEASED = Path(__file__).with_name("names.txt")
MODULES = ("mgsim", "mgsim.scenario", "mgsim.report", "mgsim.cuda")
MADE_BY_USERS = ("Simulator", "Local", "Recorder", "TritonKernel", "NumbaKernel")


def callables(name, thing):
    """A parameter that can be given by position has that position."""
    yield name
    if inspect.isfunction(thing):
        for position, parameter in enumerate(inspect.signature(thing).parameters.values()):
            if parameter.name != "self":
                yield f"{name}({'' if parameter.kind is parameter.KEYWORD_ONLY else f'{position}:'}{parameter.name})"


def python_names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing = getattr(module, name)
            yield from callables(f"{module.__name__}.{name}", thing)
            is_ours = inspect.isclass(thing) and not issubclass(thing, Exception | tuple)
            for member in dir(thing) if is_ours else ():
                if not member.startswith("_") or (member == "__init__" and name in MADE_BY_USERS):
                    yield from callables(f"{module.__name__}.{name}.{member}", getattr(thing, member))
    yield from (f"{seen.__name__}.{field}" for seen in (Lookup, Warps) for field in seen.fields())


def keys(section, prefix=""):
    for name, value in (section if isinstance(section, dict) else vars(section)).items():
        is_section = isinstance(value, dict) or dataclasses.is_dataclass(value)
        yield from keys(value, f"{prefix}{name}.") if is_section else [f"{prefix}{name}="]


def current():
    return {*python_names(), *keys(mgsim.Simulator().config)}


def released():
    return set(RELEASED.read_text().split())


if __name__ == "__main__":
    RELEASED.write_text("".join(f"{name}\n" for name in sorted(released() | current())))
