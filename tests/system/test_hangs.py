import signal

import numpy as np
import pytest
from system.bench import US, hold, kernel, simulator

import mgsim


def spin(gpu, stream=None):
    flag = gpu.zeros(1, np.uint32)
    return flag, (stream or gpu.stream(name="spinner")).launch(kernel(gpu, "await_flag"), 2, 64, (flag,))


@pytest.mark.parametrize("mode", ["timing", "functional"])
@pytest.mark.parametrize("limit", ["simulation.max_time_ns=200000", "simulation.max_warp_instructions=5000"])
def test_a_limit_stops_an_endless_loop_and_shows_where_the_warps_are(mode, limit):
    sim = simulator(limit, mode=mode)
    done = hold(sim.devices[0].stream(), 1)
    spin(sim.devices[0])
    with pytest.raises(mgsim.LimitError, match=r"(?s)max_.*'await_flag'.*'spinner'.*warps? at .*kernels.ptx:\d+"):
        sim.synchronize()
    assert done.duration_ns > US


def test_the_time_limit_stops_a_host_that_polls_for_ever():
    gpu = simulator("simulation.max_time_ns=50000").devices[0]
    stream = gpu.stream()
    spin(gpu, stream)
    with pytest.raises(mgsim.LimitError):
        while not stream.query():
            pass


def test_ctrl_c_keeps_finished_work_and_the_run_can_go_on(sim, gpu):
    done = hold(gpu.stream(), 1)
    flag, spinning = spin(gpu)
    sim.on_progress.append(lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        sim.synchronize()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert done.duration_ns > US and sim.running == [spinning] and flag.peek() == 0
    sim.on_progress.clear()
    gpu.stream().memset(flag, 1)
    sim.synchronize()
    assert spinning.finished


def test_a_cycle_of_waits_among_gpus_is_reported_with_who_waits_for_whom():
    sim = mgsim.Simulator(num_gpus=2)
    first, second = sim.communicator(), sim.communicator()
    arrays = [gpu.zeros(4, np.float32) for gpu in sim.devices]
    for rank, order in enumerate([(first, second), (second, first)]):
        for group in order:
            group.ranks[rank].all_reduce(arrays[rank])
    with pytest.raises(mgsim.DeadlockError, match=r"(?s)of GPU 0 .*of GPU 1.*closes a cycle"):
        sim.synchronize()


def test_threads_that_wait_for_each_other_are_reported(sim):
    threads = []

    def wait_for(other):
        yield threads[other]

    threads += [sim.thread(wait_for(1), "a"), sim.thread(wait_for(0), "b")]
    with pytest.raises(mgsim.DeadlockError, match="'b' waits for host thread 'a', which closes a cycle"):
        sim.synchronize()
