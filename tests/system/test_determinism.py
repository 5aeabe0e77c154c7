import threading

import numpy as np
from system.bench import hold, kernel, simulator

import mgsim
from mgsim.system import pacer


def rounds(sim):
    """Work on every GPU, with a ring of events and peer copies; yields between rounds, and last its results."""
    streams = [gpu.stream() for gpu in sim.devices]
    data = [gpu.to_device(np.full((2, 8192), gpu.index + 1, np.uint32)) for gpu in sim.devices]
    for factor in range(3):
        for stream in streams:
            hold(stream.device.stream(), 40, grid=8)
        for stream, (to, source) in zip(streams, data, strict=True):
            stream.launch(kernel(stream.device, "scale_add"), 64, 128, (to, source, factor))
        events = [stream.record() for stream in streams]
        for i, stream in enumerate(streams):
            stream.wait(events[i - 1])
            stream.copy(data[i][1], data[i - 1][0])
        yield
        sim.synchronize()
    spans = [(op.start_ns, op.end_ns, op.wait_reason, getattr(op, "statistics", None)) for op in sim.operations]
    yield spans, [array.to_host().tobytes() for array in data], sim.now_ns


def outcome(*overrides):
    return list(rounds(simulator(*overrides, num_gpus=3)))[-1]


def test_two_simulators_in_one_process_do_not_affect_each_other():
    other = simulator("gpu.num_sms=4", num_gpus=2)
    interleaved = list(zip(rounds(simulator(num_gpus=3)), rounds(other), strict=True))
    assert interleaved[-1][0] == outcome()


def test_the_number_of_host_threads_changes_nothing(monkeypatch):
    monkeypatch.setattr(pacer, "WORTH_A_THREAD_S", -1)
    sim = simulator("simulation.threads=3", num_gpus=3)
    before = set(threading.enumerate())
    assert list(rounds(sim))[-1] == outcome("simulation.threads=1")
    assert set(threading.enumerate()) - before


def test_how_the_host_waits_does_not_change_a_kernels_time():
    def duration_ns(naps):
        sim = mgsim.Simulator()
        gpu = sim.devices[0]
        data = gpu.zeros(1 << 16, np.uint32)
        run = gpu.stream().launch(kernel(gpu, "scale_add"), 512, 128, (data, data, 1))
        for _ in range(naps):
            sim.sleep(37)
        sim.synchronize()
        return run.duration_ns

    assert duration_ns(0) == duration_ns(300)
