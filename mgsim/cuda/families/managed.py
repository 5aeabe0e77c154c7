"""Managed memory"""

from __future__ import annotations

from typing import Any

import numpy as np

from mgsim import Device
from mgsim.cuda.calls import Pointer, Refusal, call, require, store
from mgsim.cuda.runtime import Runtime
from mgsim.cuda.work import Work

CPU_DEVICE = -1


def _managed(rt: Runtime, pointer: int, nbytes: int) -> np.ndarray:
    block = rt.pointers.find(pointer)
    if block is None or block.kind != "managed" or pointer + nbytes > block.start + block.array.nbytes:
        raise Refusal
    return block.array[pointer - block.start :][:nbytes]


def _place(rt: Runtime, location: Any) -> Device | None:
    """None for the host. Before CUDA 13, a location is a device's number."""
    if isinstance(location, int):
        return None if location == CPU_DEVICE else rt.device_at(location)
    return rt.device_at(location.id) if location.type == rt.c.cudaMemLocationTypeDevice else None


@call()
def cudaMallocManaged(rt: Runtime, pointer: Pointer, nbytes: int, flags: int) -> None:
    require(flags in (rt.c.cudaMemAttachGlobal, rt.c.cudaMemAttachHost))
    store(pointer, 0)
    if nbytes:
        pointer[0] = rt.pointers.add(rt.sim.managed_empty(nbytes), "managed", rt.device).start


@call("cudaMemPrefetchAsync_v2")
def cudaMemPrefetchAsync(rt: Runtime, pointer: int, nbytes: int, location: Any, *flags_and_stream: int) -> None:
    require(nbytes)
    pages, place, queue = _managed(rt, pointer, nbytes), _place(rt, location), rt.queue(flags_and_stream[-1])
    rt.submit(queue, Work("Memcpy", queue.stream.device, lambda stream: stream.prefetch(pages, place)))


@call("cudaMemAdvise_v2")
def cudaMemAdvise(rt: Runtime, pointer: int, nbytes: int, advice: int, _location: Any) -> None:
    _managed(rt, pointer, nbytes)
    require(rt.name_of("cudaMemoryAdvise", advice))
    rt.warn_of_no_effect("cudaMemAdvise")


@call()
def cudaStreamAttachMemAsync(rt: Runtime, stream: int, pointer: int, nbytes: int, _flags: int) -> None:
    """With concurrent managed access, which the GPUs have, every processor may use the memory anyway."""
    rt.queue(stream)
    _managed(rt, pointer, nbytes)
