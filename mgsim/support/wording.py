"""Pieces of messages."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

_MOST_LISTED = 16
_LONGEST_NAME = 100


def unknown_name(what: str, name: str, known: Iterable[str]) -> str:
    """Suggests the nearest known name, or else lists them."""
    name, names = name[:_LONGEST_NAME], {option.lower(): option for option in known}
    if near := difflib.get_close_matches(name.lower(), names, n=1):
        return f"unknown {what} '{name}'; did you mean '{names[near[0]]}'?"
    listed = ", ".join(list(names.values())[:_MOST_LISTED]) or "none"
    return f"unknown {what} '{name}'; known: {listed}{', ...' * (len(names) > _MOST_LISTED)}"


def printable(text: str) -> str:
    """Control characters in a user's text would act on a terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
