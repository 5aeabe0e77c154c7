"""Writes the PTX and the logs that a user has asked to keep."""

from __future__ import annotations

import re
from pathlib import Path

from mgsim.errors import UsageError


def file_name(name: str) -> str:
    """A name that is safe to use for a file."""
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[:120].lstrip(".")


def save(path: Path, contents: bytes, key: str) -> None:
    """`key` is the configuration's, which asked for it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
    except OSError as error:
        raise UsageError(f"{key}: cannot write {path}: {error.strerror}") from None
