"""Marks Python functions for compilation by Numba.

Compiled functions take and return integers, floats, `Struct`s and tuples of them. They may read module-level constants
and call each other, but cannot allocate or raise. A constant is frozen at compilation, and is part of the cache's key.
"""

from __future__ import annotations

import enum
import functools
import importlib.metadata
import logging
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast, get_type_hints

from mgsim import cache
from mgsim.native import machine_code
from mgsim.native.primitives import call
from mgsim.native.structs import Embedded, Kind, Pointer, Sequence, Struct

F = TypeVar("F", bound=Callable[..., Any])
_type_hints = functools.cache(get_type_hints)


class Compiled:
    """A function that other compiled functions call. Called from Python, it simply runs as Python."""

    def __init__(self, function: Callable[..., Any], inline: bool = False) -> None:
        self.function, self.inline = cast(FunctionType, function), inline
        functools.update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


def compiled(function: F) -> F:
    return cast(F, Compiled(function))


def inlined(function: F) -> F:
    """As `compiled`, for a function on the hottest path that LLVM would find too long to inline."""
    return cast(F, Compiled(function, inline=True))


class Entry(Compiled):
    """A compiled function with an address, which Python calls without the GIL and compiled code through `call`.

    Its parameters must be annotated as `int` or as a `Struct`, and it returns an integer or nothing.
    """

    @functools.cached_property
    def address(self) -> int:
        key = cache.digest(_numba_version(), *_fingerprint(self, set()))
        return machine_code.load({key: self._llvm_ir})[key]

    def __call__(self, *arguments: Any) -> int:
        return call(self.address, *arguments)

    def parameter_types(self) -> list[type]:
        hints = _type_hints(self.function)
        code = self.function.__code__
        return [hints[name] for name in code.co_varnames[: code.co_argcount]]

    def _llvm_ir(self) -> str:
        _announce_compiling()
        from mgsim.native.numba_backend import llvm_ir

        return llvm_ir(self)


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger(__name__).info("compiling the simulator, which takes up to a minute and is done once")


@functools.cache
def _numba_version() -> str:
    return importlib.metadata.version("numba") + sys.version


def _fingerprint(value: Any, seen: set[Any]) -> Iterator[str]:
    """Everything that the code for `value` depends on, wherever it is defined: Numba's own cache misses callees."""
    if isinstance(value, Compiled | type):
        if value in seen:
            return
        seen.add(value)
    if isinstance(value, Compiled):
        yield from _function_fingerprint(value, seen)
    elif isinstance(value, type) and issubclass(value, Struct):
        yield f"{value.__name__} {value.dtype().descr}"
        for field in value.fields().values():
            yield from _kind_fingerprint(field.kind, seen)
    elif isinstance(value, enum.EnumMeta):
        yield repr(value.__members__)
    elif isinstance(value, CodeType):
        yield f"{value.co_code.hex()} {value.co_names}"
        for constant in value.co_consts:
            yield from _fingerprint(constant, seen)
    elif isinstance(value, int | float | tuple | None):
        yield repr(value)
    elif hasattr(value, "tobytes") and not isinstance(value, type):
        yield value.tobytes().hex()


def _kind_fingerprint(kind: Kind, seen: set[Any]) -> Iterator[str]:
    if isinstance(kind, Sequence):
        yield from _kind_fingerprint(kind.element, seen)
    elif isinstance(kind, Pointer | Embedded):
        yield kind.target.__name__
        yield from _fingerprint(kind.target, seen)
    else:
        yield kind.dtype.str


def _function_fingerprint(marked: Compiled, seen: set[Any]) -> Iterator[str]:
    function = marked.function
    names = function.__code__.co_names
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    used += [vars(module).get(name) for module in used if isinstance(module, ModuleType) for name in names]
    used += [cell.cell_contents for cell in function.__closure__ or ()]
    used += marked.parameter_types() if isinstance(marked, Entry) else []
    for value in (marked.inline, function.__code__, function.__defaults__, *used):
        yield from _fingerprint(value, seen)
