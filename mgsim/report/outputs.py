"""Writes a run's folder."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mgsim.report.files import FORMAT_VERSION, write_table, write_text
from mgsim.report.metrics import run_metrics, usage_of
from mgsim.report.tables import KERNEL_COLUMNS, OPERATION_COLUMNS, kernel_row, operation_row
from mgsim.report.trace import trace_json
from mgsim.system.launch import Launch
from mgsim.system.simulator import Simulator


def write_run(sim: Simulator, folder: str | os.PathLike[str], info: Mapping[str, Any] | None = None) -> None:
    """Writes what has happened so far, and waits for nothing. The keys of `info` join those of summary.json."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    kernels = [kernel_row(sim, operation) for operation in sim.operations if isinstance(operation, Launch)]
    metrics = run_metrics(sim.operations, kernels, [usage_of(device) for device in sim.devices])
    summary = {"version": FORMAT_VERSION, **metrics, **(info or {})}
    write_table(folder / "operations.csv", [operation_row(each) for each in sim.operations], OPERATION_COLUMNS)
    write_table(folder / "kernels.csv", kernels, KERNEL_COLUMNS)
    write_text(folder / "trace.json", trace_json(sim))
    write_text(folder / "summary.json", json.dumps(summary, indent=2, default=str) + "\n")
