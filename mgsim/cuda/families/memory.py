"""Allocation of device and pinned memory"""

from __future__ import annotations

import numpy as np

from mgsim import Device
from mgsim.cuda.calls import Pointer, Refusal, call, require, store
from mgsim.cuda.families.properties import PITCH_ALIGNMENT
from mgsim.cuda.pointers import ON_HOST, Block
from mgsim.cuda.runtime import Runtime
from mgsim.sizes import round_up

NO_DEVICE = -2


def allocate(rt: Runtime, nbytes: int, device: Device) -> Block:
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


@call()
def cudaMalloc(rt: Runtime, pointer: Pointer, nbytes: int) -> None:
    require(pointer)
    pointer[0] = nbytes and allocate(rt, nbytes, rt.device).start


@call()
def cudaMallocPitch(rt: Runtime, pointer: Pointer, pitch: Pointer, width: int, height: int) -> None:
    store(pitch, round_up(width, PITCH_ALIGNMENT))
    cudaMalloc(rt, pointer, pitch[0] * height)


@call()
def cudaMalloc3D(rt: Runtime, pitched: Pointer, extent: Pointer) -> None:
    require(pitched)
    pitched.pitch, pitched.xsize, pitched.ysize = round_up(extent.width, PITCH_ALIGNMENT), extent.width, extent.height
    cudaMalloc(rt, rt.ffi.addressof(pitched, "ptr"), pitched.pitch * extent.height * extent.depth)


@call()
def cudaFree(rt: Runtime, pointer: int) -> None:
    if pointer and not (block := rt.pointers.starting_at(pointer, "device", "managed")).is_permanent:
        release(rt, block)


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
    require(pointer and nbytes)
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
