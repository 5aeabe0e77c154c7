"""Events"""

from __future__ import annotations

from mgsim import Device
from mgsim.cuda.calls import Pointer, call, require, store
from mgsim.cuda.runtime import Runtime
from mgsim.cuda.work import Marker, Work

NS_PER_MS = 1e6


def record_work(marker: Marker) -> Work:
    return Work("EventRecord", marker.device, lambda stream: stream.record(marker.event))


def wait_work(marker: Marker, device: Device) -> Work:
    return Work("WaitEvent", device, lambda stream: stream.wait(marker.event))


@call("cudaEventCreateWithFlags")
def cudaEventCreate(rt: Runtime, handle: Pointer, flags: int = 0) -> None:
    store(handle, rt.handle_of(Marker(rt.device.event(), rt.device, not flags & rt.c.cudaEventDisableTiming)))


@call()
def cudaEventDestroy(rt: Runtime, handle: int) -> None:
    rt.get(handle, Marker)
    rt.forget(handle)


@call("cudaEventRecordWithFlags")
def cudaEventRecord(rt: Runtime, handle: int, stream: int, is_external: int = 0) -> None:
    marker, queue = rt.get(handle, Marker), rt.queue(stream)
    require(marker.device is queue.stream.device, "cudaErrorInvalidResourceHandle")
    if rt.is_captured(queue) and not is_external:
        marker.capture, marker.frontier = queue.capture, queue.frontier
    else:
        marker.capture = None
        rt.submit(queue, record_work(marker))


@call()
def cudaStreamWaitEvent(rt: Runtime, stream: int, handle: int, is_external: int) -> None:
    """Waiting for an event that was recorded in a capture brings the stream into that capture."""
    marker, queue = rt.get(handle, Marker), rt.queue(stream)
    if is_external or not (marker.capture or queue.capture):
        rt.submit(queue, wait_work(marker, queue.stream.device))
    elif marker.capture is None:
        if marker.event.operation:
            rt.forbid_capture(queue.capture, code="cudaErrorStreamCaptureIsolation")
    else:
        require(not marker.capture.has_ended)
        require(queue.stream.index, "cudaErrorStreamCaptureImplicit")
        if queue.capture is None:
            queue.capture = marker.capture
            marker.capture.members.append(queue)
        elif queue.capture is not marker.capture:
            rt.forbid_capture(queue.capture, marker.capture, code="cudaErrorStreamCaptureMerge")
        queue.frontier = list(dict.fromkeys([*queue.frontier, *marker.frontier]))


def _outside_capture(rt: Runtime, handle: int) -> Marker:
    marker = rt.get(handle, Marker)
    require(marker.capture is None, "cudaErrorCapturedEvent")
    return marker


@call()
def cudaEventSynchronize(rt: Runtime, handle: int) -> None:
    rt.wait(_outside_capture(rt, handle).event)


@call()
def cudaEventQuery(rt: Runtime, handle: int) -> int:
    return 0 if _outside_capture(rt, handle).event.query() else rt.c.cudaErrorNotReady


@call("cudaEventElapsedTime_v2")
def cudaEventElapsedTime(rt: Runtime, milliseconds: Pointer, first: int, second: int) -> int:
    start, end = _outside_capture(rt, first), _outside_capture(rt, second)
    are_usable = all(each.is_timed and each.event.operation for each in (start, end)) and start.device is end.device
    require(are_usable, "cudaErrorInvalidResourceHandle")
    for event in (start.event, end.event):
        if event.operation and not event.operation.finished and not event.query():
            return rt.c.cudaErrorNotReady
    store(milliseconds, start.event.elapsed_ns(end.event) / NS_PER_MS)
    return 0
