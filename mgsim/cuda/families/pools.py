"""Stream-ordered allocation"""

from __future__ import annotations

from dataclasses import dataclass, field

from mgsim import Device
from mgsim.cuda.calls import Pointer, call, require, store, unsupported
from mgsim.cuda.families.memory import PendingFrees, allocate, free_what_is_due, leave_pool
from mgsim.cuda.runtime import Runtime
from mgsim.cuda.work import Work


@dataclass(eq=False)
class Pool:
    """It keeps no spare memory, so what it has reserved is what is in use."""

    device: Device
    figures: dict[str, int] = field(default_factory=dict)

    def count(self, nbytes: int) -> None:
        used = self.figures.get("UsedMemCurrent", 0) + nbytes
        for what in ("UsedMem", "ReservedMem"):
            self.figures[f"{what}Current"] = used
            self.figures[f"{what}High"] = max(used, self.figures.get(f"{what}High", 0))


class Pools:
    def __init__(self) -> None:
        self.defaults: dict[Device, int] = {}
        self.current: dict[Device, int] = {}


def _default_pool(rt: Runtime, device: Device) -> int:
    defaults = rt.part(Pools).defaults
    if device not in defaults:
        defaults[device] = rt.handle_of(Pool(device))
    return defaults[device]


def _current_pool(rt: Runtime, device: Device) -> int:
    return rt.part(Pools).current.get(device) or _default_pool(rt, device)


def _pool_at(rt: Runtime, handle: int) -> Pool:
    return rt.get(handle, Pool, "cudaErrorInvalidValue")


@call()
def cudaMallocFromPoolAsync(rt: Runtime, pointer: Pointer, nbytes: int, handle: int, stream: int) -> None:
    pool, queue = _pool_at(rt, handle), rt.queue(stream)
    store(pointer, 0)
    if nbytes:
        block = allocate(rt, nbytes, pool.device)
        pointer[0], block.is_permanent = block.start, rt.is_captured(queue)
        if not block.is_permanent:
            block.pool = pool
            pool.count(nbytes)
        rt.submit(queue, Work("MemAlloc", queue.stream.device))


@call()
def cudaMallocAsync(rt: Runtime, pointer: Pointer, nbytes: int, stream: int) -> None:
    cudaMallocFromPoolAsync(rt, pointer, nbytes, _current_pool(rt, rt.queue(stream).stream.device), stream)


@call()
def cudaFreeAsync(rt: Runtime, pointer: int, stream: int) -> None:
    if not pointer:
        return
    block, queue, pending = rt.pointers.starting_at(pointer, "device"), rt.queue(stream), rt.part(PendingFrees)
    require(block not in pending and (block.is_permanent or not rt.is_captured(queue)))
    rt.submit(queue, Work("MemFree", queue.stream.device))
    if not block.is_permanent:
        pending[block] = queue.stream.record()
        leave_pool(block)


@call()
def cudaDeviceGetDefaultMemPool(rt: Runtime, pool: Pointer, index: int) -> None:
    store(pool, _default_pool(rt, rt.device_at(index)))


@call()
def cudaDeviceGetMemPool(rt: Runtime, pool: Pointer, index: int) -> None:
    store(pool, _current_pool(rt, rt.device_at(index)))


@call()
def cudaDeviceSetMemPool(rt: Runtime, index: int, handle: int) -> None:
    require(_pool_at(rt, handle).device is rt.device_at(index))
    rt.part(Pools).current[rt.device_at(index)] = handle


@call()
def cudaMemPoolCreate(rt: Runtime, pool: Pointer, properties: Pointer) -> None:
    require(properties)
    if properties.location.type != rt.c.cudaMemLocationTypeDevice:
        raise unsupported("pools of host memory")
    store(pool, rt.handle_of(Pool(rt.device_at(properties.location.id))))


@call()
def cudaMemPoolDestroy(rt: Runtime, handle: int) -> None:
    device, pools = _pool_at(rt, handle).device, rt.part(Pools)
    require(handle != pools.defaults.get(device))
    if pools.current.get(device) == handle:
        del pools.current[device]
    rt.forget(handle)


@call()
def cudaMemPoolTrimTo(rt: Runtime, handle: int, _nbytes: int) -> None:
    _pool_at(rt, handle)
    free_what_is_due(rt)


def _attribute(rt: Runtime, attribute: int, value: int) -> tuple[str, Pointer]:
    name = rt.name_of("cudaMemPoolAttr", attribute, "cudaMemPoolAttr")
    require(name and value)
    if not ("Reuse" in name or "Mem" in name or name == "ReleaseThreshold"):
        raise unsupported(f"cudaMemPoolAttr{name}")
    return name, rt.ffi.cast("int *" if "Reuse" in name else "uint64_t *", value)


@call()
def cudaMemPoolSetAttribute(rt: Runtime, handle: int, attribute: int, value: int) -> None:
    name, pointer = _attribute(rt, attribute, value)
    require(not name.endswith("Current"))
    _pool_at(rt, handle).figures[name] = pointer[0]


@call()
def cudaMemPoolGetAttribute(rt: Runtime, handle: int, attribute: int, value: int) -> None:
    name, pointer = _attribute(rt, attribute, value)
    pointer[0] = _pool_at(rt, handle).figures.get(name, int("Reuse" in name))
