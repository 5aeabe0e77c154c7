"""Streams and callbacks"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable

from mgsim import Device
from mgsim.cuda.calls import Pointer, call, require, store
from mgsim.cuda.runtime import Runtime
from mgsim.cuda.work import Queue, Work

_SLOW_CALLBACK = (
    "warning: a callback has not returned yet. It runs inside one of the program's CUDA calls, so it must not wait for "
    "what the program does after that call"
)


@call("cudaStreamCreateWithFlags", "cudaStreamCreateWithPriority")
def cudaStreamCreate(rt: Runtime, handle: Pointer, flags: int = 0, priority: int = 0) -> None:
    require(handle and flags in (0, rt.c.cudaStreamNonBlocking))
    handle[0] = rt.handle_of(Queue(rt.device.stream(priority, bool(flags))))


@call()
def cudaStreamDestroy(rt: Runtime, handle: int) -> None:
    rt.get(handle, Queue)
    rt.forget(handle)


def _outside_capture(rt: Runtime, handle: int) -> Queue:
    queue = rt.queue(handle)
    rt.forbid_capture(queue.capture)
    rt.is_captured(queue)
    return queue


@call()
def cudaStreamSynchronize(rt: Runtime, handle: int) -> None:
    rt.wait(_outside_capture(rt, handle).stream)


@call()
def cudaStreamQuery(rt: Runtime, handle: int) -> int:
    return 0 if _outside_capture(rt, handle).stream.query() else rt.c.cudaErrorNotReady


@call()
def cudaStreamGetPriority(rt: Runtime, handle: int, priority: Pointer) -> None:
    store(priority, rt.queue(handle).stream.priority)


@call()
def cudaStreamGetFlags(rt: Runtime, handle: int, flags: Pointer) -> None:
    store(flags, int(rt.queue(handle).stream.non_blocking))


@call()
def cudaStreamGetDevice(rt: Runtime, handle: int, index: Pointer) -> None:
    store(index, rt.queue(handle).stream.device.index)


@call()
def cudaStreamGetId(rt: Runtime, handle: int, number: Pointer) -> None:
    stream = rt.queue(handle).stream
    store(number, 1 + stream.index * len(rt.sim.devices) + stream.device.index)


@call()
def cudaStreamSetAttribute(rt: Runtime, handle: int, attribute: int, _value: Pointer) -> None:
    rt.queue(handle)
    require(name := rt.name_of("cudaLaunchAttributeID", attribute, "cudaLaunchAttribute"))
    rt.warn_of_no_effect(f"cudaStreamAttribute{name}")


@call()
def cudaCtxResetPersistingL2Cache(rt: Runtime) -> None:
    rt.warn_of_no_effect("persistence in the L2")


def host_work(rt: Runtime, device: Device, function: Callable[..., None], *arguments: int) -> Work:
    require(function)
    rt.has_callbacks = True

    def host_function() -> None:
        alarm = threading.Timer(rt.options.patience_s, print, [_SLOW_CALLBACK], {"file": sys.stderr})
        if rt.options.patience_s:
            alarm.start()
        try:
            function(*arguments)
        finally:
            alarm.cancel()

    return Work("Host", device, lambda stream: stream.callback(host_function))


@call()
def cudaLaunchHostFunc(rt: Runtime, handle: int, function: Pointer, data: int) -> None:
    queue = rt.queue(handle)
    rt.submit(queue, host_work(rt, queue.stream.device, function, data))


@call()
def cudaStreamAddCallback(rt: Runtime, handle: int, function: Pointer, data: int, flags: int) -> None:
    require(not flags)
    queue = _outside_capture(rt, handle)
    rt.submit(queue, host_work(rt, queue.stream.device, function, handle, rt.c.cudaSuccess, data))
