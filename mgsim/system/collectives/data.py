"""What each collective computes. Reductions go in rank order, so no algorithm or topology changes a result."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mgsim.errors import UsageError

REDUCTIONS = {"sum": np.add, "prod": np.multiply, "min": np.fmin, "max": np.fmax, "avg": np.add}
_NARROW_FLOATS = ("float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")


def check_reduction(op: str, dtype: np.dtype) -> None:
    if not isinstance(op, str) or op not in REDUCTIONS:
        raise UsageError(f"op must be one of {', '.join(REDUCTIONS)}, not {op!r}")
    if dtype.kind not in "iuf" and dtype.name not in _NARROW_FLOATS:
        raise UsageError(f"only integers and floating-point numbers can be reduced, not {dtype}")


def results(kind: str, inputs: Sequence[np.ndarray], op: str | None, ranks: int) -> list[np.ndarray]:
    """Each rank's output, from the flat inputs of the ranks that have one. Those may overlap the outputs."""
    if op is not None:
        reduced = _reduce(inputs, op)
        return np.split(reduced, ranks) if kind == "reduce_scatter" else [reduced] * ranks
    if kind == "all_gather":
        return [np.concatenate(inputs)] * ranks
    if kind == "all_to_all":
        return [np.concatenate(pieces) for pieces in zip(*(np.split(each, ranks) for each in inputs), strict=True)]
    return [inputs[0].copy()] * ranks


def _reduce(inputs: Sequence[np.ndarray], op: str) -> np.ndarray:
    """Narrow floats are accumulated in float32 and rounded once. Integers wrap, and their mean is cut towards zero."""
    dtype = inputs[0].dtype
    total = inputs[0].astype(np.float32 if dtype.name in _NARROW_FLOATS else dtype)
    with np.errstate(all="ignore"):
        for values in inputs[1:]:
            REDUCTIONS[op](total, values.astype(total.dtype, copy=False), out=total)
        if op == "avg" and dtype.kind in "iu":
            wide = total.astype(f"{dtype.kind}8")
            total = (wide - np.fmod(wide, len(inputs))) // len(inputs)
        elif op == "avg":
            total /= len(inputs)
        return total.astype(dtype, copy=False)
