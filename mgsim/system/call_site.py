"""Where the user's program has called the API, for messages."""

from __future__ import annotations

import os
import sys
from types import FrameType

from mgsim.errors import Place

_FOLDER = os.path.dirname(__file__) + os.sep
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def _first_outside() -> tuple[FrameType, int]:
    """The nearest frame outside this folder, and how far it lies above the caller's caller, which is 1."""
    frame, level = sys._getframe(2), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_FOLDER):
        frame, level = frame.f_back, level + 1
    return frame, level


def stack_level() -> int:
    """For `warnings.warn`."""
    return _first_outside()[1]


def call_site() -> Place | None:
    """None if mgsim itself made the call, as for a scenario."""
    frame, _ = _first_outside()
    return None if frame.f_code.co_filename.startswith(_PACKAGE) else Place(frame.f_code.co_filename, frame.f_lineno)
