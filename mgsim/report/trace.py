"""A run in the trace event format that Perfetto reads: a process for each GPU, and a thread for each stream."""

from __future__ import annotations

import json
from collections.abc import Iterator

from mgsim.report.files import FORMAT_VERSION, Row
from mgsim.system.simulator import Simulator

_NS_PER_US = 1000


def trace_json(sim: Simulator) -> str:
    events = [*_streams(sim), *_links(sim)]
    trace = {"displayTimeUnit": "ns", "metadata": {"version": FORMAT_VERSION}, "traceEvents": events}
    return json.dumps(trace, separators=(",", ":"), default=str) + "\n"


def _streams(sim: Simulator) -> Iterator[Row]:
    """Perfetto keeps process and thread 0 for the idle task, and wants thread ids to differ between processes."""
    thread = len(sim.devices) + 1
    for process, device in enumerate(sim.devices, 1):
        yield _name("process_name", process, process, f"GPU {device.index}: {device.name}")
        for stream in device.streams:
            thread += 1
            if stream.operations:
                yield _name("thread_name", process, thread, stream.name)
            for operation in stream.operations:
                if operation.finished:
                    event = _slice(operation.name, process, thread, operation.start_ns, operation.end_ns)
                    event["cat"] = operation.kind
                    event["args"] = {"index": operation.index, "waited": operation.wait_reason, **operation.details}
                    yield event


def _links(sim: Simulator) -> Iterator[Row]:
    process = len(sim.devices) + 1
    first_thread = process + 1 + sum(len(device.streams) for device in sim.devices)
    yield _name("process_name", process, process, "Links")
    for thread, link in enumerate(sim.fabric.traffic(), first_thread):
        if link.busy_ns:
            yield _name("thread_name", process, thread, f"{link.source} → {link.destination}")
        for start_ns, end_ns in link.busy_ns:
            yield _slice(link.kind, process, thread, start_ns, end_ns)


def _name(what: str, process: int, thread: int, name: str) -> Row:
    return {"ph": "M", "name": what, "pid": process, "tid": thread, "args": {"name": name}}


def _slice(name: str, process: int, thread: int, start_ns: float, end_ns: float) -> Row:
    """Both ends are rounded to Perfetto's nanoseconds: it would drop slices that came to overlap."""
    start, end = round(start_ns), round(end_ns)
    return {
        "ph": "X",
        "name": name,
        "pid": process,
        "tid": thread,
        "ts": start / _NS_PER_US,
        "dur": (end - start) / _NS_PER_US,
    }
