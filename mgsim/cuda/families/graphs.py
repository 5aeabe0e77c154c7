"""Graphs: their nodes and edges

From CUDA 13 on, some calls have one more argument, for data on edges. It can only relax their order, and is left aside.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from mgsim.cuda.calls import Pointer, Refusal, call, require, store
from mgsim.cuda.runtime import Runtime
from mgsim.cuda.work import Graph, Node


def new_graph(rt: Runtime) -> Graph:
    graph = Graph()
    graph.handle = rt.handle_of(graph)
    return graph


def graph_at(rt: Runtime, handle: int) -> Graph:
    return rt.get(handle, Graph, "cudaErrorInvalidValue")


def node_at(rt: Runtime, handle: int) -> Node:
    return rt.get(handle, Node, "cudaErrorInvalidValue")


def nodes_at(rt: Runtime, handles: Pointer, count: int) -> list[Node]:
    require(handles or not count)
    return [node_at(rt, handles[number]) for number in range(count)]


def handles_of(rt: Runtime, nodes: Iterable[Node]) -> list[int]:
    listed = list(nodes)
    for node in listed:
        node.handle = node.handle or rt.handle_of(node)
    return [node.handle for node in listed]


def _list(rt: Runtime, count: Pointer, *columns: tuple[Pointer, Iterable[Node]]) -> None:
    """Gives the number of nodes, or as many of them as there is room for."""
    require(count)
    room = count[0]
    for array, nodes in columns:
        handles = handles_of(rt, nodes)
        count[0] = min(room, len(handles)) if array else len(handles)
        if array:
            array[0:room] = (handles + [0] * room)[:room]


@call()
def cudaGraphCreate(rt: Runtime, handle: Pointer, flags: int) -> None:
    require(not flags)
    store(handle, new_graph(rt).handle)


@call()
def cudaGraphDestroy(rt: Runtime, handle: int) -> None:
    for node in graph_at(rt, handle).edges:
        if node.handle:
            rt.forget(node.handle)
    rt.forget(handle)


@call()
def cudaGraphClone(rt: Runtime, handle: Pointer, original: int) -> None:
    clone = new_graph(rt)
    clone.copy_of(graph_at(rt, original))
    store(handle, clone.handle)


@call()
def cudaGraphNodeFindInClone(rt: Runtime, handle: Pointer, original: int, clone: int) -> None:
    found = [node for node in graph_at(rt, clone).edges if node.original is node_at(rt, original)]
    if not found:
        raise Refusal
    store(handle, *handles_of(rt, found))


@call()
def cudaGraphDestroyNode(rt: Runtime, handle: int) -> None:
    node = node_at(rt, handle)
    node.graph.edges.remove_node(node)
    rt.forget(handle)


@call()
def cudaGraphNodeGetType(rt: Runtime, handle: int, kind: Pointer) -> None:
    store(kind, getattr(rt.c, f"cudaGraphNodeType{node_at(rt, handle).work.node_type}"))


@call()
def cudaGraphGetNodes(rt: Runtime, graph: int, nodes: Pointer, count: Pointer) -> None:
    _list(rt, count, (nodes, graph_at(rt, graph).edges))


@call()
def cudaGraphGetRootNodes(rt: Runtime, graph: int, nodes: Pointer, count: Pointer) -> None:
    edges = graph_at(rt, graph).edges
    _list(rt, count, (nodes, [node for node in edges if not edges.in_degree(node)]))


@call()
def cudaGraphGetEdges(rt: Runtime, graph: int, sources: Pointer, targets: Pointer, *more: Pointer) -> None:
    pairs = graph_at(rt, graph).edges.edges
    _list(rt, more[-1], (sources, [source for source, _ in pairs]), (targets, [target for _, target in pairs]))


@call()
def cudaGraphNodeGetDependencies(rt: Runtime, handle: int, nodes: Pointer, *more: Pointer) -> None:
    node = node_at(rt, handle)
    _list(rt, more[-1], (nodes, node.graph.edges.predecessors(node)))


@call()
def cudaGraphNodeGetDependentNodes(rt: Runtime, handle: int, nodes: Pointer, *more: Pointer) -> None:
    node = node_at(rt, handle)
    _list(rt, more[-1], (nodes, node.graph.edges.successors(node)))


def _pairs(rt: Runtime, graph: Graph, sources: Pointer, targets: Pointer, count: int) -> list[tuple[Node, Node]]:
    pairs = list(zip(nodes_at(rt, sources, count), nodes_at(rt, targets, count), strict=True))
    require(all(source.graph is target.graph is graph for source, target in pairs))
    return pairs


@call()
def cudaGraphAddDependencies(rt: Runtime, handle: int, sources: Pointer, targets: Pointer, *more: Any) -> None:
    graph = graph_at(rt, handle)
    graph.edges.add_edges_from(_pairs(rt, graph, sources, targets, more[-1]))


@call()
def cudaGraphRemoveDependencies(rt: Runtime, handle: int, sources: Pointer, targets: Pointer, *more: Any) -> None:
    graph = graph_at(rt, handle)
    graph.edges.remove_edges_from(_pairs(rt, graph, sources, targets, more[-1]))
