"""Stream capture"""

from __future__ import annotations

import itertools
from typing import Any

from mgsim.cuda.calls import Pointer, Refusal, call, require, store, store_if_asked
from mgsim.cuda.families.graphs import graph_at, handles_of, new_graph, nodes_at
from mgsim.cuda.runtime import Runtime
from mgsim.cuda.work import Capture, Graph, Node, Queue


class Captures:
    def __init__(self) -> None:
        self.numbers = itertools.count(1)
        self.lists: dict[Queue, Any] = {}
        """The arrays of nodes that the program has been given."""


def _begin(rt: Runtime, stream: int, graph: Graph, frontier: list[Node]) -> None:
    queue = rt.queue(stream)
    require(queue.stream.index, "cudaErrorStreamCaptureUnsupported")
    require(queue.capture is None, "cudaErrorIllegalState")
    queue.capture, queue.frontier = Capture(graph, queue, next(rt.part(Captures).numbers), [queue]), frontier
    rt.captures.append(queue.capture)


@call()
def cudaStreamBeginCapture(rt: Runtime, stream: int, _mode: int) -> None:
    _begin(rt, stream, new_graph(rt), [])


@call()
def cudaStreamBeginCaptureToGraph(
    rt: Runtime, stream: int, graph: int, after: Pointer, _edge_data: Pointer, count: int, _mode: int
) -> None:
    _begin(rt, stream, graph_at(rt, graph), nodes_at(rt, after, count))


@call()
def cudaStreamEndCapture(rt: Runtime, stream: int, handle: Pointer) -> None:
    queue = rt.queue(stream)
    if (capture := queue.capture) is None:
        raise Refusal("cudaErrorIllegalState")
    require(capture.origin is queue, "cudaErrorStreamCaptureUnmatched")
    last = {node for member in capture.members for node in member.frontier if not capture.graph.edges.out_degree(node)}
    is_joined = last.issubset(queue.frontier)
    for member in capture.members:
        member.capture, member.frontier = None, []
    capture.has_ended = True
    rt.captures.remove(capture)
    store_if_asked((handle, capture.graph.handle if is_joined and not capture.is_invalid else 0))
    require(not capture.is_invalid, "cudaErrorStreamCaptureInvalidated")
    require(is_joined, "cudaErrorStreamCaptureUnjoined")


@call()
def cudaStreamIsCapturing(rt: Runtime, stream: int, status: Pointer) -> None:
    capture = rt.queue(stream).capture
    name = "None" if capture is None else "Invalidated" if capture.is_invalid else "Active"
    store(status, getattr(rt.c, f"cudaStreamCaptureStatus{name}"))


@call("cudaStreamGetCaptureInfo_v2")
def cudaStreamGetCaptureInfo(rt: Runtime, stream: int, status: Pointer, number: Pointer, *more: Pointer) -> None:
    """Versions differ in `more`: nothing; or the graph, the nodes, perhaps their edges' data, and their count."""
    cudaStreamIsCapturing(rt, stream, status)
    queue = rt.queue(stream)
    if queue.capture:
        store_if_asked((number, queue.capture.number))
    if queue.capture and more:
        graph, nodes, *edge_data, count = more
        listed = rt.part(Captures).lists[queue] = rt.ffi.new("uintptr_t[]", handles_of(rt, queue.frontier))
        store_if_asked((graph, queue.capture.graph.handle), (nodes, listed), (count, len(listed)))
        store_if_asked(*((each, rt.ffi.NULL) for each in edge_data))


@call()
def cudaStreamUpdateCaptureDependencies(rt: Runtime, stream: int, nodes: Pointer, *more: Any) -> None:
    *_edge_data, count, replace = more
    queue = rt.queue(stream)
    require(queue.capture, "cudaErrorIllegalState")
    queue.frontier = [*([] if replace else queue.frontier), *nodes_at(rt, nodes, count)]


@call()
def cudaThreadExchangeStreamCaptureMode(rt: Runtime, mode: Pointer) -> None:
    require(mode)
    mode[0], rt.thread.capture_mode = rt.thread.capture_mode, mode[0]
