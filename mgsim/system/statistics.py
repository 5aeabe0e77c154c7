"""Totals over the operations of one stream."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from mgsim.system.operation import Operation

ALWAYS = ("operations", "kernels", "busy_ns", "kernel_ns", "copy_ns", "copied_bytes", "warp_instructions")


def summarize(operations: Iterable[Operation]) -> dict[str, float]:
    """`wait_ns.REASON` is the time for which the stream had work but ran none, by the last cause of each gap."""
    totals: dict[str, float] = defaultdict(float, dict.fromkeys(ALWAYS, 0))
    free_ns = 0.0
    for operation in operations:
        if not operation.finished or operation._is_marker:
            continue
        totals["operations"] += 1
        totals["busy_ns"] += operation.duration_ns
        if operation.kind == "kernel":
            totals["kernels"] += 1
            totals["kernel_ns"] += operation.duration_ns
            totals["warp_instructions"] += getattr(operation, "warp_instructions", 0)
        elif operation.kind == "copy":
            totals["copy_ns"] += operation.duration_ns
            totals["copied_bytes"] += operation.nbytes
        if operation.wait_reason:
            totals[f"wait_ns.{operation.wait_reason}"] += min(operation.wait_ns, operation.start_ns - free_ns)
        free_ns = operation.end_ns
    return dict(totals)
