"""What a job's results came from, and so whether they still stand."""

from __future__ import annotations

import hashlib
import json
import os
import site
import sys
from collections.abc import Iterable
from pathlib import Path

from mgsim.cache import PACKAGE, digest, source_digest
from mgsim.report.files import SUMMARY

_MARK = ".finished.json"


def hashes(files: Iterable[Path], base: Path) -> dict[str, str | None]:
    return dict(sorted((os.path.relpath(file, base), _sha256(file)) for file in files))


def fingerprint(*request: object) -> str:
    return digest(json.dumps(request), source_digest("**/*.py"))


def mark_finished(folder: Path, fingerprint: str, inputs: Iterable[Path]) -> None:
    files = [*inputs, *_users_python_files(), folder / SUMMARY]
    (folder / _MARK).write_text(json.dumps({"fingerprint": fingerprint, "files": hashes(files, folder)}))


def unmark(folder: Path) -> None:
    (folder / _MARK).unlink(missing_ok=True)


def has_finished(folder: Path, fingerprint: str) -> bool:
    try:
        mark = json.loads((folder / _MARK).read_bytes())
    except (OSError, ValueError):
        return False
    files = {Path(os.path.normpath(folder / name)): stored for name, stored in mark["files"].items()}
    return mark["fingerprint"] == fingerprint and all(_sha256(file) == stored for file, stored in files.items())


def _sha256(file: Path) -> str | None:
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return None


def _users_python_files() -> list[Path]:
    """Imported code that is not installed, such as a policy that is being worked on."""
    installed = (os.path.dirname(os.__file__), str(PACKAGE), *site.getsitepackages(), site.getusersitepackages())
    files = (str(getattr(module, "__dict__", {}).get("__file__")) for module in list(sys.modules.values()))
    return [Path(file) for file in files if file.endswith(".py") and not file.startswith(installed)]
