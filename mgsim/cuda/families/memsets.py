"""Memsets"""

from __future__ import annotations

from typing import Any

import numpy as np

from mgsim import Device, DeviceArray
from mgsim.cuda.calls import Pointer, call, require
from mgsim.cuda.families.copies import BLOCKING, DEFAULT, copy_work, pitched, queue_of, work_on
from mgsim.cuda.runtime import Runtime
from mgsim.cuda.work import Work


def memset_work(rt: Runtime, device: Device, view: Any, pattern: bytes) -> Work:
    """The simulator sets device memory to one byte, so anything else is a copy."""
    require(isinstance(view, DeviceArray) or rt.sim.is_pinned(view))
    if not isinstance(view, DeviceArray) or len(set(pattern)) > 1:
        values = np.tile(np.frombuffer(pattern, np.uint8), view.nbytes // len(pattern))
        return Work("Memset", device, copy_work(rt, device, view, values, DEFAULT).issue)
    return work_on("Memset", device, rt.pointers.managed_under(view), lambda stream: stream.memset(view, pattern[0]))


def _memset(rt: Runtime, view: Any, value: int, stream: int) -> None:
    queue = queue_of(rt, stream)
    operation = rt.submit(queue, memset_work(rt, queue.stream.device, view, bytes([value % 256])))
    if stream == BLOCKING and operation and rt.pointers.managed_under(view):
        rt.wait(operation)


@call("cudaMemsetAsync")
def cudaMemset(rt: Runtime, pointer: int, value: int, nbytes: int, stream: int = BLOCKING) -> None:
    if nbytes:
        _memset(rt, pitched(rt, pointer, (nbytes,), (), stream), value, stream)


@call("cudaMemset2DAsync")
def cudaMemset2D(
    rt: Runtime, pointer: int, pitch: int, value: int, width: int, height: int, stream: int = BLOCKING
) -> None:
    if width and height:
        _memset(rt, pitched(rt, pointer, (height, width), (pitch,), stream), value, stream)


@call("cudaMemset3DAsync")
def cudaMemset3D(rt: Runtime, box: Pointer, value: int, extent: Pointer, stream: int = BLOCKING) -> None:
    if all(shape := (extent.depth, extent.height, extent.width)):
        _memset(rt, pitched(rt, box.ptr, shape, (box.pitch * box.ysize, box.pitch), stream), value, stream)
