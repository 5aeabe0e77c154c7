"""The bytes that an operation has touched."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mgsim.core.checks.footprint import spans_in
from mgsim.core.checks.monitor import Monitor
from mgsim.core.checks.sites import Use
from mgsim.core.memory import HOST
from mgsim.core.places import line_of
from mgsim.lowering.linking import Program
from mgsim.system.collectives.collective import Collective
from mgsim.system.copies import LinkCopy, Side
from mgsim.system.device_copies import DeviceCopy, Memset
from mgsim.system.launch import KernelLaunch
from mgsim.system.operation import Operation


@dataclass(slots=True, eq=False)
class Accesses:
    """Ranges of addresses that one operation used in one way. Both their starts and their ends are in order."""

    operation: Operation
    use: Use
    starts: np.ndarray
    ends: np.ndarray
    program: Program | None = None
    pcs: np.ndarray | None = None
    low: int = field(init=False)
    high: int = field(init=False)

    def __post_init__(self) -> None:
        self.low, self.high = int(self.starts[0]), int(self.ends[-1])

    @property
    def fingerprint(self) -> tuple[int, ...]:
        return self.use, self.low, self.high, hash(self.starts.tobytes()), hash(self.ends.tobytes())

    def overlap(self, other: Accesses) -> tuple[int, int] | None:
        """The first range of bytes that both hold."""
        if self.low >= other.high or other.low >= self.high:
            return None
        if self.starts.size > other.starts.size:
            return other.overlap(self)
        following = np.searchsorted(other.ends, self.starts, "right").clip(max=other.ends.size - 1)
        starts, ends = np.maximum(self.starts, other.starts[following]), np.minimum(self.ends, other.ends[following])
        first = int(np.argmax(starts < ends))
        return (int(starts[first]), int(ends[first])) if starts[first] < ends[first] else None

    def line_at(self, address: int) -> str:
        """That of the kernel's first such access to the byte. Other operations have none."""
        if self.program is None or self.pcs is None:
            return ""
        pc = self.pcs[np.searchsorted(self.ends, address, "right")]
        return line_of(self.program.module, self.program.operations[pc].origin)


def monitor_of(operation: Operation) -> Monitor | None:
    run = operation._results_run if isinstance(operation, KernelLaunch) else None
    return run.monitor if run else None


def kernel_accesses(launch: Operation) -> Iterator[Accesses]:
    """So far, if it is still running."""
    monitor = monitor_of(launch)
    if not monitor or not monitor.footprint:
        return
    spans, program = spans_in(monitor.footprint), monitor.spec.executable.program
    for use in Use:
        chosen = np.flatnonzero(spans["use"] == use)
        if chosen.size:
            chosen = chosen[np.argsort(spans["start"][chosen], kind="stable")]
            yield Accesses(launch, use, spans["start"][chosen], spans["end"][chosen], program, spans["pc"][chosen])


def planned_accesses(operation: Operation) -> Iterator[Accesses]:
    """Those of a copy, a memset or a collective that has not run yet."""
    if isinstance(operation, LinkCopy | DeviceCopy):
        yield from _of_side(operation, Use.READ, operation._source)
    if isinstance(operation, LinkCopy | DeviceCopy | Memset):
        yield from _of_side(operation, Use.WRITE, operation._destination)
    if isinstance(operation, Collective):
        for use, arrays in ((Use.READ, operation._inputs), (Use.WRITE, operation._outputs)):
            for array in arrays:
                yield from _of_side(operation, use, Side(operation.gpu, array.nbytes, array._data(), array.ptr))


def _of_side(operation: Operation, use: Use, side: Side) -> Iterator[Accesses]:
    """Nothing for pageable memory, which is the host's own again when the call returns, or a buffer without data."""
    data = side.data
    if data is None or not data.size:
        return
    address = operation._gpu.machine.pinned.address_of(data) if side.owner == HOST else side.address
    if address is None:
        return
    starts, length = np.array([address], np.int64), data.itemsize
    for stride, count in sorted(zip(data.strides, data.shape, strict=True), key=lambda axis: abs(axis[0])):
        if stride == length:
            length *= count
        else:
            starts = np.add.outer(np.arange(count) * stride, starts).ravel()
    starts.sort()
    yield Accesses(operation, use, starts, starts + length)
