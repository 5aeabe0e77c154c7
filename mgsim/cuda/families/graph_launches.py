"""Graphs: instantiation, update and launch"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import networkx as nx

from mgsim import Device, Event, Stream
from mgsim.cuda.calls import Pointer, call, require, store, store_if_asked
from mgsim.cuda.families.graphs import graph_at, node_at
from mgsim.cuda.runtime import Runtime
from mgsim.cuda.work import Graph, Node, Work


class Executable:
    """One chain of nodes goes into the stream that launches it, and each other chain into a stream of its own."""

    def __init__(self, original: Graph) -> None:
        self.graph = Graph()
        self.copies = self.graph.copy_of(original)
        require(nx.is_directed_acyclic_graph(self.graph.edges))
        numbers = {node: number for number, node in enumerate(self.graph.edges)}
        self._order = list(nx.lexicographical_topological_sort(self.graph.edges, numbers.__getitem__))
        self._side_streams: dict[Device, list[Stream]] = defaultdict(list)
        self._ended: tuple[Stream, Event] | None = None

    def copy_of(self, node: Node) -> Node:
        require(node in self.copies)
        return self.copies[node]

    def issue(self, stream: Stream) -> None:
        """Its launches run one after another, whatever their streams."""
        if self._ended and self._ended[0] is not stream:
            stream.wait(self._ended[1])
        edges, places = self.graph.edges, self._places(stream)
        sides = [side for side in dict.fromkeys(places.values()) if side is not stream]
        if sides:
            start = stream.record()
            for side in sides:
                side.wait(start)
        ends: dict[Node, Event] = {}
        for node, place in places.items():
            for earlier in edges.predecessors(node):
                if places[earlier] is not place:
                    place.wait(ends[earlier])
            if node.is_enabled:
                node.work.issue(place)
            if any(places[later] is not place for later in edges.successors(node)):
                ends[node] = place.record()
        for side in sides:
            stream.wait(side.record())
        self._ended = stream, stream.record()

    def _places(self, main: Stream) -> dict[Node, Stream]:
        places: dict[Node, Stream] = {}
        lasts: dict[Stream, Node] = {}
        for node in self._order:
            device = node.work.device
            continued = (places[each] for each in self.graph.edges.predecessors(node) if lasts[places[each]] is each)
            unused = (each for each in (main, *self._side_streams[device]) if each not in lasts)
            place = next((each for streams in (continued, unused) for each in streams if each.device is device), None)
            if place is None:
                place = device.stream(main.priority, non_blocking=True, name=f"graph{len(device.streams)}")
                self._side_streams[device].append(place)
            places[node], lasts[place] = place, node
        return places


def executable_at(rt: Runtime, handle: int) -> Executable:
    return rt.get(handle, Executable, "cudaErrorInvalidValue")


@call("cudaGraphInstantiateWithFlags")
def cudaGraphInstantiate(rt: Runtime, handle: Pointer, graph: int, _flags: int) -> None:
    """Its flags are about memory nodes and launches from the device. CUDA 11 has optional arguments in their place."""
    store(handle, rt.handle_of(Executable(graph_at(rt, graph))))


@call()
def cudaGraphExecDestroy(rt: Runtime, handle: int) -> None:
    executable_at(rt, handle)
    rt.forget(handle)


@call()
def cudaGraphUpload(rt: Runtime, handle: int, stream: int) -> None:
    """A first launch costs no more than any other, so there is nothing to do ahead of it."""
    executable_at(rt, handle)
    rt.queue(stream)


@call()
def cudaGraphLaunch(rt: Runtime, handle: int, stream: int) -> None:
    executable, queue = executable_at(rt, handle), rt.queue(stream)

    def issue(stream: Stream) -> None:
        with rt.sim.graph_launch():
            executable.issue(stream)

    rt.submit(queue, Work("Graph", queue.stream.device, issue))


def _outline(graph: Graph) -> list[set[int]]:
    numbers = {node: number for number, node in enumerate(graph.edges)}
    return [{numbers[earlier] for earlier in graph.edges.predecessors(node)} for node in graph.edges]


@call()
def cudaGraphExecUpdate(rt: Runtime, handle: int, graph: int, *results: Any) -> None:
    """The result is a structure, or in CUDA 11 a node and a code."""
    old, new = executable_at(rt, handle).graph, graph_at(rt, graph)
    pairs = list(zip(old.edges, new.edges, strict=False))
    outcome = "Success"
    if _outline(old) != _outline(new):
        outcome = "ErrorTopologyChanged"
    elif any(before.work.node_type != after.work.node_type for before, after in pairs):
        outcome = "ErrorNodeTypeChanged"
    code = getattr(rt.c, f"cudaGraphExecUpdate{outcome}")
    store_if_asked(*zip(results, [(code, 0, 0)] if len(results) == 1 else [0, code], strict=True))
    require(outcome == "Success", "cudaErrorGraphExecUpdateFailure")
    for before, after in pairs:
        before.work = after.work


@call()
def cudaGraphNodeSetEnabled(rt: Runtime, handle: int, node: int, is_enabled: int) -> None:
    executable_at(rt, handle).copy_of(node_at(rt, node)).is_enabled = bool(is_enabled)


@call()
def cudaGraphNodeGetEnabled(rt: Runtime, handle: int, node: int, is_enabled: Pointer) -> None:
    store(is_enabled, int(executable_at(rt, handle).copy_of(node_at(rt, node)).is_enabled))
