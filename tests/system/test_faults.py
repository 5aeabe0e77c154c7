import numpy as np
import pytest
from system.bench import US, hold, kernel

import mgsim


def give_up(stream):
    return stream.launch(kernel(stream.device, "give_up"), 1, 1)


def test_a_fault_is_raised_once_by_the_next_call_that_waits_for_it(sim, gpu):
    stream, other = gpu.stream(name="risky"), gpu.stream()
    failed = give_up(stream)
    sim.sleep(50 * US)
    hold(other, 1)
    other.synchronize()
    with pytest.raises(mgsim.KernelFault, match=r"kernels.ptx:\d+(?s:.*)risky") as raised:
        stream.synchronize()
    assert failed.error is raised.value
    sim.synchronize()
    hold(stream, 1).synchronize()


@pytest.mark.parametrize("call", ["to_host", "free", "synchronize", "query", "record"])
def test_every_kind_of_wait_raises_it(sim, gpu, call):
    array, stream = gpu.zeros(1, np.uint8), gpu.stream(non_blocking=True)
    give_up(stream)
    sim.sleep(50 * US)
    calls = {"synchronize": sim.synchronize, "query": stream.query, "record": stream.record().synchronize}
    with pytest.raises(mgsim.KernelFault):
        (calls.get(call) or getattr(array, call))()


def test_work_that_depended_on_the_fault_is_cancelled_on_every_gpu():
    sim = mgsim.Simulator(num_gpus=2)
    here, there = (gpu.stream() for gpu in sim.devices)
    array = sim.devices[1].zeros(2, np.uint8)
    hold(here, 50)
    failed = give_up(here)
    there.wait(here.record())
    cancelled = there.memset(array[:1], 1)
    with pytest.raises(mgsim.KernelFault):
        there.synchronize()
    there.memset(array[1:], 2)
    assert array.to_host().tolist() == [0, 2]
    assert cancelled.error is failed.error and cancelled.details["cancelled"]


def test_a_fault_is_raised_though_another_kernel_spins_for_ever(sim, gpu):
    gpu.stream().launch(kernel(gpu, "await_flag"), 1, 1, (gpu.zeros(1, np.uint32),))
    give_up(gpu.stream())
    with pytest.raises(mgsim.KernelFault):
        sim.synchronize()


def test_a_host_thread_hears_of_a_fault_though_another_kernel_spins_for_ever(sim, gpu):
    def waiter():
        with pytest.raises(mgsim.KernelFault):
            yield gpu
        return "caught"

    gpu.stream().launch(kernel(gpu, "await_flag"), 1, 1, (gpu.zeros(1, np.uint32),))
    stream = gpu.stream()
    hold(stream, 20)
    give_up(stream)
    thread = sim.thread(waiter())
    thread.synchronize()
    assert thread.result == "caught"


def test_a_collective_ends_though_an_array_is_freed_under_it():
    sim = mgsim.Simulator(num_gpus=2)
    arrays = [gpu.to_device(np.float32([1])) for gpu in sim.devices]
    sim.communicator().all_reduce(arrays)
    arrays[1].free(wait=False)
    assert arrays[0].to_host() == 2
