"""Wording and placing the errors of a scenario."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from mgsim.errors import Error, Place, ScenarioError
from mgsim.support.wording import unknown_name


def unknown(what: str, name: str, known: Iterable[str], place: Place | None = None) -> ScenarioError:
    return ScenarioError(unknown_name(what, name, known), place)


def placed(error: Error, place: Place, context: str = "") -> Error:
    """Gives an error the scenario's line, unless it has a place of its own."""
    if error.place is None:
        error.message, error.place = error.message + context, place
        error.args = error.message, place
    return error


@contextlib.contextmanager
def at(place: Place) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise placed(error, place) from None
