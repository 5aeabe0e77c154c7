"""Copies of linear, pitched and three-dimensional memory, and by symbol"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mgsim import Device, DeviceArray, Operation, Stream
from mgsim.cuda.calls import Refusal, call, require
from mgsim.cuda.families.registration import variable_at
from mgsim.cuda.pointers import Shape
from mgsim.cuda.runtime import Runtime
from mgsim.cuda.work import Queue, Work

HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, DEFAULT = range(5)
BLOCKING = -1
"""Stands for the stream of a call that has none."""


def copy_work(rt: Runtime, device: Device, destination: Any, source: Any, kind: int) -> Work:
    """As on a GPU, what a kind calls host memory may be anywhere, but what it calls device memory must be mapped."""
    require(0 <= kind <= DEFAULT, "cudaErrorInvalidMemcpyDirection")
    for side, kinds in (
        (destination, (HOST_TO_DEVICE, DEVICE_TO_DEVICE)),
        (source, (DEVICE_TO_HOST, DEVICE_TO_DEVICE)),
    ):
        require(kind not in kinds or isinstance(side, DeviceArray) or rt.sim.is_pinned(side))
    managed = rt.pointers.managed_under(destination, source)
    return work_on("Memcpy", device, managed, lambda stream: stream.copy(destination, source))


def work_on(node_type: str, device: Device, managed: list[np.ndarray], then: Callable[[Stream], Operation]) -> Work:
    """The managed memory that it involves first comes to the device."""

    def issue(stream: Stream) -> Operation:
        for pages in managed:
            stream.prefetch(pages, device)
        return then(stream)

    return Work(node_type, device, issue)


def queue_of(rt: Runtime, stream: int) -> Queue:
    return rt.queue(max(stream, 0))


def copy(rt: Runtime, destination: Any, source: Any, kind: int, stream: int) -> None:
    queue = queue_of(rt, stream)
    work = copy_work(rt, queue.stream.device, destination, source, kind)
    devices = [side.device for side in (destination, source) if isinstance(side, DeviceArray)]
    if stream == BLOCKING:
        rt.forbid_capture(queue.capture)
    if rt.turns.are_shared and not queue.capture and _is_pageable(rt, destination, source):
        rt.wait(queue.stream)
    # Without a stream, a copy between GPUs is ordered against the default streams of both.
    is_ordered = stream == BLOCKING and len(devices) == 2
    others = [each.default_stream for each in dict.fromkeys(devices) if is_ordered and each is not work.device]
    for other in others:
        queue.stream.wait(other.record())
    operation = rt.submit(queue, work)
    for other in others:
        other.wait(queue.stream.record())
    involves_the_host = len(devices) < 2 or rt.pointers.managed_under(destination, source)
    if stream == BLOCKING and involves_the_host and not operation.finished:
        rt.wait(operation)


def _is_pageable(rt: Runtime, *sides: Any) -> bool:
    return any(isinstance(side, np.ndarray) and not rt.sim.is_pinned(side) for side in sides)


def pitched(rt: Runtime, pointer: int, shape: Shape, pitches: Shape, stream: int) -> Any:
    """Bytes, with a pitch for each axis but the last."""
    if pitches and pitches[-1] < shape[-1]:
        raise Refusal("cudaErrorInvalidValue" if rt.major >= 13 else "cudaErrorInvalidPitchValue")
    strides = (*pitches, 1) if pitches else None
    return rt.pointers.view(pointer, shape, queue_of(rt, stream).stream.device, np.uint8, strides)


@call("cudaMemcpyAsync")
def cudaMemcpy(rt: Runtime, destination: int, source: int, nbytes: int, kind: int, stream: int = BLOCKING) -> None:
    if nbytes:
        device, view = queue_of(rt, stream).stream.device, rt.pointers.view
        copy(rt, view(destination, (nbytes,), device), view(source, (nbytes,), device), kind, stream)


@call("cudaMemcpyPeerAsync")
def cudaMemcpyPeer(
    rt: Runtime, destination: int, to_device: int, source: int, from_device: int, nbytes: int, stream: int = BLOCKING
) -> None:
    to, origin, view = rt.device_at(to_device), rt.device_at(from_device), rt.pointers.view
    if nbytes:
        copy(rt, view(destination, (nbytes,), to), view(source, (nbytes,), origin), DEVICE_TO_DEVICE, stream)


@call("cudaMemcpy2DAsync")
def cudaMemcpy2D(
    rt: Runtime,
    destination: int,
    destination_pitch: int,
    source: int,
    source_pitch: int,
    width: int,
    height: int,
    kind: int,
    stream: int = BLOCKING,
) -> None:
    if width and height:
        to = pitched(rt, destination, (height, width), (destination_pitch,), stream)
        copy(rt, to, pitched(rt, source, (height, width), (source_pitch,), stream), kind, stream)


def symbol_part(rt: Runtime, symbol: int, nbytes: int, offset: int, kind: int, from_or_to_host: int) -> int:
    address, size = variable_at(rt, symbol)
    require(kind in (from_or_to_host, DEVICE_TO_DEVICE, DEFAULT), "cudaErrorInvalidMemcpyDirection")
    require(offset + nbytes <= size)
    return address + offset


@call("cudaMemcpyToSymbolAsync")
def cudaMemcpyToSymbol(
    rt: Runtime, symbol: int, source: int, nbytes: int, offset: int, kind: int, stream: int = BLOCKING
) -> None:
    cudaMemcpy(rt, symbol_part(rt, symbol, nbytes, offset, kind, HOST_TO_DEVICE), source, nbytes, kind, stream)


@call("cudaMemcpyFromSymbolAsync")
def cudaMemcpyFromSymbol(
    rt: Runtime, destination: int, symbol: int, nbytes: int, offset: int, kind: int, stream: int = BLOCKING
) -> None:
    cudaMemcpy(rt, destination, symbol_part(rt, symbol, nbytes, offset, kind, DEVICE_TO_HOST), nbytes, kind, stream)
