"""Simulated time is integer picoseconds; users and the configuration speak nanoseconds."""

from __future__ import annotations

import math
import numbers
import operator
from typing import Any

from mgsim.errors import UsageError

PS_PER_NS = 1000
NEVER = 1 << 62
"""Later than any simulated time, and still an int64."""


def ps(ns: float) -> int:
    return round(ns * PS_PER_NS)


def ps_to_move(nbytes: float, gb_s: float) -> int:
    return round(nbytes * PS_PER_NS / gb_s)


def duration_ps(ns: Any, what: str) -> int:
    """Checks a user's length of time."""
    if not isinstance(ns, numbers.Real) or not math.isfinite(ns) or not 0 <= ps(float(ns)) < NEVER // 1024:
        raise UsageError(f"{what} must be a number of nanoseconds, from 0 to an hour, not {ns!r}")
    return ps(float(ns))


def whole(value: Any, what: str, least: int | None = 0) -> int:
    """Checks a user's integer."""
    try:
        number = operator.index(value)
    except TypeError:
        raise UsageError(f"{what} must be an integer, not {value!r}") from None
    if least is not None and number < least:
        raise UsageError(f"{what} must be {least} or more, not {number}")
    return number
