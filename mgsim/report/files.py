"""The stored files. Each appears whole or not at all, and users' text in them cannot act as a formula."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from mgsim.errors import Place, UsageError
from mgsim.support.files import write_whole

Row = dict[str, Any]

SUMMARY, FINDINGS, PAGE, RESULTS = "summary.json", "report.json", "report.html", "results.csv"
OPERATIONS, KERNELS, TRACE = "operations.csv", "kernels.csv", "trace.json"
RUN_FILES = (SUMMARY, OPERATIONS, KERNELS, TRACE, FINDINGS, PAGE)

FORMAT_VERSION = 1
"""Of summary.json and the files beside it. A new key or column does not change it."""

_FORMULA_STARTS = frozenset("=+-@\t\r\n")
"""Text that starts with one of these gets an apostrophe in front."""


def read_stored(path: Path) -> Row:
    try:
        stored = json.loads(path.read_bytes())
    except ValueError as error:
        raise UsageError(f"damaged: {error}", Place(str(path), getattr(error, "lineno", 1))) from None
    version = stored.get("version") if isinstance(stored, dict) else None
    if version != FORMAT_VERSION:
        raise UsageError(f"{path} has format version {version}, and this mgsim reads version {FORMAT_VERSION}")
    return stored


def write_text(path: Path, text: str) -> None:
    write_whole(path, text.encode(errors="backslashreplace"))


def write_table(path: Path, rows: Sequence[Row], first_columns: Iterable[str]) -> None:
    """Further columns follow in the order in which the rows bring them up."""
    columns = list(dict.fromkeys(chain(first_columns, chain.from_iterable(rows))))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_inert(columns))
    writer.writerows(_inert(map(row.get, columns)) for row in rows)
    write_text(path, text.getvalue())


def _inert(cells: Iterable[Any]) -> list[Any]:
    return ["'" + cell if isinstance(cell, str) and cell[:1] in _FORMULA_STARTS else cell for cell in cells]
