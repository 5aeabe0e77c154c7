"""What each collective computes. Reductions go in rank order, so no algorithm or topology changes a result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from mgsim.errors import UsageError
from mgsim.system.arrays import is_blank

REDUCTIONS = {"sum": np.add, "prod": np.multiply, "min": np.fmin, "max": np.fmax, "avg": np.add}
_SLICE_ELEMENTS = 1 << 19
_NARROW_FLOATS = ("float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")


def check_reduction(op: str, dtype: np.dtype) -> None:
    if not isinstance(op, str) or op not in REDUCTIONS:
        raise UsageError(f"op must be one of {', '.join(REDUCTIONS)}, not {op!r}")
    if dtype.kind not in "iuf" and dtype.name not in _NARROW_FLOATS:
        raise UsageError(f"only integers and floating-point numbers can be reduced, not {dtype}")


def move(kind: str, op: str | None, inputs: list[np.ndarray], outputs: list[np.ndarray | None]) -> Iterator[None]:
    """Writes each rank's output, if it has one, and yields between slices so that Ctrl-C stays alive.

    Arrays are seen with a row for each piece. A slice takes the same columns of all, so calls can work in place.
    """
    ranks = len(outputs)
    width = inputs[0].size // (ranks if kind in ("reduce_scatter", "all_to_all") else 1)
    step = max(_SLICE_ELEMENTS // ranks, 1)
    for start in range(0, width, step):
        columns = np.s_[:, start : start + step]
        sources = [array.reshape(-1, width)[columns] for array in inputs]
        targets = {rank: array.reshape(-1, width)[columns] for rank, array in enumerate(outputs) if array is not None}
        if not all(map(is_blank, (*sources, *targets.values()))):
            results = _results(kind, op, sources, ranks)
            for rank, target in targets.items():
                target[...] = results[rank]
        yield


def _results(kind: str, op: str | None, inputs: Sequence[np.ndarray], ranks: int) -> list[np.ndarray]:
    if op is not None:
        reduced = _reduce(inputs, op)
        return list(reduced) if kind == "reduce_scatter" else [reduced] * ranks
    if kind == "all_to_all":
        return list(np.stack(inputs, axis=1))
    return [np.concatenate(inputs)] * ranks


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
