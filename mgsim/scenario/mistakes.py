"""Wording and placing the errors of a scenario."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

from mgsim.errors import Error, Place, ScenarioError

_MOST_LISTED = 16


def unknown(what: str, name: str, known: Iterable[str], place: Place | None = None) -> ScenarioError:
    """An error that suggests the nearest known name, or else lists them."""
    names = {option.lower(): option for option in known}
    if near := difflib.get_close_matches(name[:100].lower(), names, n=1):
        advice = f"did you mean '{names[near[0]]}'?"
    else:
        listed = list(names.values())
        advice = f"known: {', '.join(listed[:_MOST_LISTED]) or 'none'}{', ...' * (len(listed) > _MOST_LISTED)}"
    return ScenarioError(f"unknown {what} '{name[:100]}'; {advice}", place)


def placed(error: Error, place: Place, context: str = "") -> Error:
    """Gives an error the scenario's line, unless it has a place of its own."""
    if error.place is None:
        error.message, error.place = error.message + context, place
        error.args = error.message, place
    return error
