"""Finds the Python objects that a configuration names."""

from __future__ import annotations

import pkgutil
from typing import Any


def import_named(name: str) -> Any:
    """A plain word imports nothing, because a scenario file may give those and must not run code."""
    if "." not in name and ":" not in name:
        raise ValueError(f"'{name}' is not of the form MODULE.NAME")
    return pkgutil.resolve_name(name)
