import signal

import numpy as np
import pytest
from system.bench import MB, US, hold, inline_kernel, kernel, simulator

import mgsim


def spin(gpu, stream=None):
    flag = gpu.zeros(1, np.uint32)
    return flag, (stream or gpu.stream(name="spinner")).launch(kernel(gpu, "await_flag"), 2, 64, (flag,))


def interrupt_once(sim):
    sim.on_progress.append(lambda _: (sim.on_progress.clear(), signal.raise_signal(signal.SIGINT)))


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
    interrupt_once(sim)
    with pytest.raises(KeyboardInterrupt):
        sim.synchronize()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert done.duration_ns > US and sim.running == [spinning] and flag.peek() == 0
    gpu.stream().memset(flag, 1)
    sim.synchronize()
    assert spinning.finished


COUNT_DOWN = """.visible .entry k(.param .u64 from) { .reg .b64 %a; .reg .b32 %n; .reg .pred %p;
ld.param.u64 %a, [from]; ld.global.u32 %n, [%a];
again: add.u32 %n, %n, -2; setp.ne.u32 %p, %n, 0; @%p bra again; }"""


def test_ctrl_c_stops_long_functional_blocks_before_every_sm_has_had_its_turn():
    def cycles_and_progress(interrupts):
        sim = simulator(mode="functional")
        gpu = sim.devices[0]
        launch = gpu.stream().launch(inline_kernel(gpu, COUNT_DOWN), 132, 32, (gpu.to_device(np.uint32([20_000])),))
        if interrupts:
            interrupt_once(sim)
            with pytest.raises(KeyboardInterrupt):
                sim.synchronize()
        so_far = launch.warp_instructions
        sim.synchronize()
        return launch.cycles, so_far / launch.warp_instructions

    cycles, progress = cycles_and_progress(interrupts=True)
    assert 0 < progress < 0.25 and cycles == cycles_and_progress(interrupts=False)[0]


def test_large_copies_and_memsets_that_go_in_slices_reach_every_byte(gpu):
    values = np.random.default_rng(0).integers(0, 256, (11, MB + 1), np.uint8)
    values[:5] = 0
    first, second = gpu.to_device(values), gpu.empty(values.shape, np.uint8)
    gpu.default_stream.memset(second, 7)
    gpu.default_stream.copy(second, first)
    gpu.default_stream.memset(second[:, 3:-1], 9)
    gpu.default_stream.copy(first[:, 1:], second[:, :-1])
    values[:, 3:-1] = 9
    assert (second.to_host() == values).all() and (first.to_host()[:, 1:] == values[:, :-1]).all()


@pytest.mark.parametrize("limit", ["simulation.max_time_ns=1000000", "simulation.max_warp_instructions=5000"])
def test_a_limit_stops_an_endless_launch_that_reuses_a_timing(limit):
    gpu = simulator(limit, "simulation.reuse_timing=true").devices[0]
    count_down, number = inline_kernel(gpu, COUNT_DOWN), gpu.to_device(np.uint32([2]))
    gpu.stream().launch(count_down, 1, 1, (number,)).synchronize()
    number.poke(1)
    with pytest.raises(mgsim.LimitError, match=r"1 warp at inline.ptx:\d"):
        gpu.stream().launch(count_down, 1, 1, (number,)).synchronize()


def test_a_kernel_that_polls_reuses_no_timing_so_that_its_flag_can_come():
    gpu = simulator("simulation.reuse_timing=true", "simulation.max_warp_instructions=1000000").devices[0]
    for _ in range(2):
        flag, spinning = spin(gpu)
        gpu.stream().memset(flag, 1)
        gpu.synchronize()
    assert spinning.mode == "timing"


def test_a_limit_names_the_fault_that_no_call_has_waited_for():
    gpu = simulator("simulation.max_time_ns=100000").devices[0]
    _, spinning = spin(gpu)
    gpu.stream().launch(kernel(gpu, "give_up"), 1, 1)
    with pytest.raises(mgsim.LimitError, match=r"earlier failure: .*kernel 'give_up'"):
        spinning.synchronize()


def test_a_rank_that_never_joins_is_named_with_the_call_however_much_work_waits_behind_it():
    sim = mgsim.Simulator(num_gpus=2)
    gpu = sim.devices[0]
    array, stream = gpu.zeros(4, np.float32), gpu.stream()
    sim.communicator().ranks[0].all_reduce(array)
    for each in (gpu.default_stream, stream) * 500:
        each.memset(array, 0)
    with pytest.raises(mgsim.DeadlockError, match=r"test_hangs.py:\d+\) waits for rank 1 \(GPU 1\)") as raised:
        sim.synchronize()
    assert len(str(raised.value).splitlines()) < 12


def test_a_rank_that_never_joins_is_reported_though_a_kernel_spins_for_ever():
    sim = simulator("simulation.max_warp_instructions=100000000", num_gpus=2, mode="functional")
    array = sim.devices[0].zeros(4, np.float32)
    spin(sim.devices[1])
    sim.communicator().ranks[0].all_reduce(array)
    with pytest.raises(mgsim.DeadlockError, match="has not called all_reduce"):
        sim.synchronize()


def test_a_rank_that_is_only_late_is_no_deadlock():
    sim = mgsim.Simulator(num_gpus=2)
    arrays = [gpu.to_device(np.float32([1])) for gpu in sim.devices]
    hold(sim.devices[1].default_stream, 500)
    for _ in range(100):
        sim.devices[1].default_stream.launch_abstract(1, 32, 10 * US)
    sim.communicator().all_reduce(arrays)
    assert arrays[0].to_host() == 2


@pytest.mark.parametrize("beside_a_spinner", [False, True])
def test_a_cycle_of_waits_among_gpus_is_reported_with_who_waits_for_whom(beside_a_spinner):
    sim = simulator("simulation.max_warp_instructions=100000000", num_gpus=2, mode="functional")
    if beside_a_spinner:
        spin(sim.devices[0], sim.devices[0].stream(non_blocking=True))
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
