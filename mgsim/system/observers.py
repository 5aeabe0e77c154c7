"""Lets `Simulator.observers` watch the calls of the public API, as the recorder of scenarios does."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


@dataclass
class Call:
    """Calls that the API makes of itself are seen too, inside the one that made them."""

    target: Any
    method: str
    arguments: dict[str, Any]
    """By name, with their defaults. An observer may replace one before the call is made."""
    result: Any = None


Observer = Callable[[Call], contextlib.AbstractContextManager[Any]]
"""The call is made inside the context."""


def observed(host: str) -> Callable[[Class], Class]:
    """Wraps the public methods of a class. `host` is the path of attributes from an instance to its `Host`."""

    def decorate(cls: Class) -> Class:
        for name, member in list(vars(cls).items()):
            if inspect.isfunction(member) and not name.startswith("_"):
                setattr(cls, name, _wrapped(member, operator.attrgetter(f"{host}.observers")))
        return cls

    return decorate


def _wrapped(method: Callable[..., Any], observers_of: Callable[[Any], list[Observer]]) -> Callable[..., Any]:
    signature = functools.cache(lambda: inspect.signature(method))

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not (observers := observers_of(self)):
            return method(self, *args, **kwargs)
        bound = signature().bind(self, *args, **kwargs)
        bound.apply_defaults()
        call = Call(self, method.__name__, bound.arguments)
        with contextlib.ExitStack() as contexts:
            for observer in observers:
                contexts.enter_context(observer(call))
            call.result = method(*bound.args, **bound.kwargs)
        return call.result

    return wrapper
