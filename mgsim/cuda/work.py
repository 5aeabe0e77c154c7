"""Work that a stream does at once, or that a graph keeps for later."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import networkx as nx

from mgsim import Device, Event, Stream


@dataclass(frozen=True)
class Work:
    node_type: str
    """The end of its name in cudaGraphNodeType."""
    device: Device
    issue: Callable[[Stream], object] = lambda _: None
    launch: tuple[Any, ...] = ()
    """For a kernel: its address in the program, grid, block, dynamic shared bytes, and each argument's bytes."""


@dataclass(eq=False)
class Node:
    graph: Graph
    work: Work
    handle: int = 0
    original: Node | None = None
    """In a clone, the node that it is a copy of."""
    is_enabled: bool = True
    lent: Any = None
    """C memory that the program has been given a pointer to."""


class Graph:
    def __init__(self) -> None:
        self.edges: nx.DiGraph[Node] = nx.DiGraph()
        self.handle = 0

    def add(self, work: Work, after: Iterable[Node] = ()) -> Node:
        node = Node(self, work)
        self.edges.add_node(node)
        self.edges.add_edges_from((earlier, node) for earlier in after)
        return node

    def copy_of(self, other: Graph) -> dict[Node, Node]:
        """Fills this empty graph. Returns the copy of each node."""
        copies = {node: Node(self, node.work, original=node) for node in other.edges}
        self.edges = nx.relabel_nodes(other.edges, copies)
        return copies


@dataclass(eq=False)
class Capture:
    graph: Graph
    origin: Queue
    number: int
    members: list[Queue] = field(default_factory=list)
    is_invalid: bool = False
    has_ended: bool = False


@dataclass(eq=False)
class Queue:
    """A stream as the program knows it."""

    stream: Stream
    capture: Capture | None = None
    frontier: list[Node] = field(default_factory=list)
    """While it is captured, the nodes that its next one follows."""


@dataclass(eq=False)
class Marker:
    """An event as the program knows it."""

    event: Event
    device: Device
    is_timed: bool
    capture: Capture | None = None
    """The one in which it was last recorded, and then stands for the `frontier`."""
    frontier: list[Node] = field(default_factory=list)
