"""Random programs of streams and events on several GPUs, against CUDA's rules written out a second time."""

import itertools

import networkx as nx
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from system.bench import kernel, simulator

GPUS, STREAMS, EVENTS, BUFFERS, WORDS = 3, 4, 2, 2, 64
DEFAULT, NON_BLOCKING = 0, 3
KINDS = ["kernel", "kernel", "hold", "copy", "memset", "upload", "download", "record", "record", "wait", "wait", "sync"]


def index(count):
    return st.integers(0, count - 1)


STEP = st.tuples(st.sampled_from(KINDS), index(GPUS), index(STREAMS), index(GPUS), index(2), index(2), index(40))


class Program:
    """Issues steps, applies them serially to a model, and draws the order that CUDA promises."""

    def __init__(self, overrides):
        self.sim = simulator(*overrides, num_gpus=GPUS)
        gpus = self.sim.devices
        self.streams = [[g.default_stream, g.stream(), g.stream(-1), g.stream(non_blocking=True)] for g in gpus]
        self.events = [[gpu.event() for _ in range(EVENTS)] for gpu in gpus]
        self.kernels = [{name: kernel(gpu, name) for name in ("scale_add", "hold")} for gpu in gpus]
        places = list(itertools.product([*range(GPUS), "host"], range(BUFFERS)))
        self.model = {place: np.arange(WORDS, dtype=np.uint32) + 100 * i for i, place in enumerate(places)}
        self.buffers = {
            place: self.sim.pinned(values) if place[0] == "host" else gpus[place[0]].to_device(values)
            for place, values in self.model.items()
        }
        self.order, self.last, self.records, self.users = nx.DiGraph(), {}, {}, {}

    def step(self, kind, gpu, number, peer, a, b, value):
        stream, here = self.streams[gpu][number], (gpu, a)
        if kind == "sync":
            stream.synchronize()
            assert (gpu, number) not in self.last or self.last[gpu, number].finished
        elif kind == "record":
            self.record(gpu, number, self.events[gpu][a])
        elif kind == "wait":
            self.wait(gpu, number, self.events[peer][a])
        elif kind == "hold":
            self.note(stream.launch(self.kernels[gpu]["hold"], 1, 1, (value * 1000,)), gpu, number)
        else:
            ends = {"copy": (here, (peer, b)), "upload": (here, ("host", b)), "download": (("host", b), here)}
            self.touch(kind, gpu, number, *ends.get(kind, (here, (gpu, b))), value)

    def touch(self, kind, gpu, number, to, source, value):
        """Adds an event only where the rules do not already order the users of a buffer, so races are real bugs."""
        for place in (to, source):
            if place in self.users and not self.follows(self.users[place][0], gpu, number):
                _, other_gpu, other_number = self.users[place]
                self.wait(gpu, number, self.record(other_gpu, other_number, self.sim.devices[other_gpu].event()))
        stream, dst, src = self.streams[gpu][number], self.buffers[to], self.buffers[source]
        if kind == "kernel":
            operation = stream.launch(self.kernels[gpu]["scale_add"], 2, WORDS // 2, (dst, src, value))
            self.model[to] = self.model[to] * np.uint32(value) + self.model[source]
        elif kind == "memset":
            operation, self.model[to] = stream.memset(dst, value), np.full(WORDS, value * 0x01010101, np.uint32)
        else:
            operation, self.model[to] = stream.copy(dst, src), self.model[source]
        self.note(operation, gpu, number)
        self.users[to] = self.users[source] = operation, gpu, number

    def record(self, gpu, number, event):
        self.records[event] = self.note(self.streams[gpu][number].record(event).operation, gpu, number)
        return event

    def wait(self, gpu, number, event):
        operation = self.note(self.streams[gpu][number].wait(event), gpu, number)
        if event in self.records:
            self.order.add_edge(self.records[event], operation)

    def predecessors(self, gpu, number):
        numbers = {DEFAULT: range(NON_BLOCKING), NON_BLOCKING: [number]}.get(number, [number, DEFAULT])
        return [self.last[gpu, n] for n in numbers if (gpu, n) in self.last]

    def follows(self, earlier, gpu, number):
        return any(nx.has_path(self.order, earlier, other) for other in self.predecessors(gpu, number))

    def note(self, operation, gpu, number):
        self.order.add_node(operation)
        self.order.add_edges_from((other, operation) for other in self.predecessors(gpu, number))
        self.last[gpu, number] = operation
        return operation


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(STEP, min_size=20, max_size=60), st.sampled_from([1, 8]))
def test_no_ordering_rule_is_broken_and_results_equal_a_serial_runs(steps, channels):
    program = Program([f"gpu.system.compute_channels={channels}", f"gpu.system.copy_channels={channels}"])
    for step in steps:
        program.step(*step)
    program.sim.synchronize()
    assert all(before.end_ns <= after.start_ns for before, after in program.order.edges)
    assert all(op.issued_ns <= op.start_ns <= op.end_ns <= program.sim.now_ns for op in program.sim.operations)
    for place, buffer in program.buffers.items():
        assert np.array_equal(buffer if place[0] == "host" else buffer.to_host(), program.model[place])
