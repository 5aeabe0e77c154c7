"""Allocation of device and pinned memory"""

from __future__ import annotations

import numpy as np

from mgsim import Device, Event
from mgsim.cuda.calls import Pointer, Refusal, call, require, store
from mgsim.cuda.families.properties import PITCH_ALIGNMENT
from mgsim.cuda.pointers import END_OF_ADDRESSES, ON_HOST, Block
from mgsim.cuda.runtime import Runtime
from mgsim.sizes import round_up

NO_DEVICE = -2


class PendingFrees(dict[Block, Event]):
    """Those of cudaFreeAsync, each with the point of its stream at which it takes effect."""


def free_what_is_due(rt: Runtime) -> None:
    for block, event in list(rt.part(PendingFrees).items()):
        if event.operation and event.operation.finished:
            release(rt, block, wait=False)


def allocate(rt: Runtime, nbytes: int, device: Device) -> Block:
    """A GPU would use a block again in stream order. Addresses are never used twice here, so this waits for room."""
    free_what_is_due(rt)
    for block, event in list(rt.part(PendingFrees).items()):
        if nbytes > device.free_bytes and block.device is device:
            rt.wait(event)
            free_what_is_due(rt)
    return rt.pointers.add(device.empty(nbytes, np.uint8, name="device memory"), "device", device)


def release(rt: Runtime, block: Block, wait: bool = True) -> None:
    if block.kind == "device":
        if wait:
            rt.wait_if_shared(block.device)
        block.array.free(wait=wait)
    else:
        rt.wait_if_shared(rt.sim)
        rt.catch_up()
        (rt.sim.free_managed if block.kind == "managed" else rt.sim.free_pinned)(block.array)
    rt.pointers.remove(block)
    rt.part(PendingFrees).pop(block, None)
    leave_pool(block)


def leave_pool(block: Block) -> None:
    if block.pool:
        block.pool.count(-block.array.nbytes)
        block.pool = None


@call()
def cudaMalloc(rt: Runtime, pointer: Pointer, nbytes: int) -> None:
    require(pointer)
    pointer[0] = nbytes and allocate(rt, nbytes, rt.device).start


def _pitch_for(width: int) -> int:
    require(width < END_OF_ADDRESSES, "cudaErrorMemoryAllocation")
    return round_up(width, PITCH_ALIGNMENT)


@call()
def cudaMallocPitch(rt: Runtime, pointer: Pointer, pitch: Pointer, width: int, height: int) -> None:
    store(pitch, _pitch_for(width))
    cudaMalloc(rt, pointer, pitch[0] * height)


@call()
def cudaMalloc3D(rt: Runtime, pitched: Pointer, extent: Pointer) -> None:
    require(pitched)
    pitched.pitch, pitched.xsize, pitched.ysize = _pitch_for(extent.width), extent.width, extent.height
    cudaMalloc(rt, rt.ffi.addressof(pitched, "ptr"), pitched.pitch * extent.height * extent.depth)


@call()
def cudaFree(rt: Runtime, pointer: int) -> None:
    if not pointer:
        return
    block = rt.pointers.starting_at(pointer, "device", "managed")
    require(block not in rt.part(PendingFrees) and not (block.is_permanent and block.kind == "managed"))
    if not block.is_permanent:
        release(rt, block)


@call()
def cudaMemGetInfo(rt: Runtime, free: Pointer, total: Pointer) -> None:
    free_what_is_due(rt)
    store(free, rt.device.free_bytes)
    store(total, rt.device.config.memory_bytes)


@call("cudaMallocHost")
def cudaHostAlloc(rt: Runtime, pointer: Pointer, nbytes: int, flags: int = 0) -> None:
    store(pointer, 0)
    if nbytes:
        block = rt.pointers.add(rt.sim.pinned_empty(nbytes, np.uint8, unified=True), "pinned", rt.device, flags)
        pointer[0] = rt.pointers.device_pointer(block, block.start) if flags & rt.c.cudaHostAllocMapped else block.start


@call()
def cudaFreeHost(rt: Runtime, pointer: int) -> None:
    if pointer:
        release(rt, rt.pointers.starting_at(pointer, "pinned"))


@call()
def cudaHostRegister(rt: Runtime, pointer: int, nbytes: int, flags: int) -> None:
    require(pointer and nbytes and pointer + nbytes < END_OF_ADDRESSES)
    blocks = rt.pointers.blocks.values()
    overlaps = any(block.start < pointer + nbytes and pointer < block.start + block.array.nbytes for block in blocks)
    require(not overlaps, "cudaErrorHostMemoryAlreadyRegistered")
    rt.pointers.add(rt.sim.pin(rt.pointers.host_bytes(pointer, nbytes)), "registered", rt.device, flags)


@call()
def cudaHostUnregister(rt: Runtime, pointer: int) -> None:
    release(rt, rt.pointers.starting_at(pointer, "registered", code="cudaErrorHostMemoryNotRegistered"))


def _reachable_from_the_host(rt: Runtime, pointer: int) -> Block:
    block = rt.pointers.find(pointer)
    if block is None or block.kind not in (*ON_HOST, "managed"):
        raise Refusal
    return block


@call()
def cudaHostGetDevicePointer(rt: Runtime, device_pointer: Pointer, pointer: int, flags: int) -> None:
    require(not flags)
    store(device_pointer, rt.pointers.device_pointer(_reachable_from_the_host(rt, pointer), pointer))


@call()
def cudaHostGetFlags(rt: Runtime, flags: Pointer, pointer: int) -> None:
    store(flags, _reachable_from_the_host(rt, pointer).flags | rt.c.cudaHostAllocMapped)


@call()
def cudaPointerGetAttributes(rt: Runtime, attributes: Pointer, pointer: int) -> None:
    require(attributes)
    block = rt.pointers.find(pointer)
    kind = "Unregistered" if block is None else "Host" if block.kind in ON_HOST else block.kind.title()
    attributes.type = getattr(rt.c, f"cudaMemoryType{kind}", rt.c.cudaMemoryTypeDevice)
    attributes.device = block.device.index if block else NO_DEVICE
    attributes.devicePointer = rt.pointers.device_pointer(block, pointer) if block else 0
    attributes.hostPointer = 0 if attributes.type == rt.c.cudaMemoryTypeDevice else pointer
