import pytest
from system.bench import US, hold, kernel, overlap_ns, simulator

import mgsim


def test_synchronize_blocks_until_the_streams_work_has_finished(sim, gpu):
    stream = gpu.stream()
    run = hold(stream, 50)
    assert not run.finished and not stream.query()
    stream.synchronize()
    assert sim.now_ns >= run.end_ns >= 50 * US and stream.query()


def test_times_are_unknown_until_the_end(gpu):
    with pytest.raises(mgsim.Error, match="has not finished"):
        _ = hold(gpu.stream(), 50).duration_ns


def test_a_stream_runs_in_order_with_the_kernel_gap(sim, gpu):
    stream = gpu.stream()
    first, second = hold(stream, 20), hold(stream, 5)
    sim.synchronize()
    assert second.start_ns - first.end_ns == pytest.approx(gpu.config.system.kernel_gap_ns, abs=2)
    assert (second.wait_reason, second.waited_for, second.dependencies) == ("stream", first, (first,))
    assert (first.wait_reason, first.waited_for) == ("", None)


def test_streams_run_side_by_side(sim, gpu):
    a, b = hold(gpu.stream(), 50), hold(gpu.stream(), 50)
    sim.synchronize()
    assert overlap_ns(a, b) > 40 * US


def test_the_default_stream_follows_and_precedes_blocking_streams(sim, gpu):
    before, free = hold(gpu.stream(), 30), hold(gpu.stream(non_blocking=True), 200)
    default = hold(gpu.default_stream, 30)
    after, own = hold(gpu.stream(), 5), hold(gpu.per_thread_stream, 5)
    sim.synchronize()
    assert before.end_ns < default.start_ns and default.end_ns < min(after.start_ns, own.start_ns) < free.end_ns
    assert (default.wait_reason, default.waited_for) == ("default_stream", before)
    assert (after.wait_reason, after.waited_for) == ("default_stream", default)
    assert overlap_ns(after, own) > 0


def test_a_wait_in_the_default_stream_orders_blocking_streams_too(sim, gpu):
    before = hold(gpu.stream(), 30)
    gpu.default_stream.wait(gpu.event())
    after = hold(gpu.stream(), 5)
    sim.synchronize()
    assert before.end_ns < after.start_ns


def test_synchronizing_the_default_stream_waits_for_blocking_streams_only(gpu):
    blocking, free = hold(gpu.stream(), 30), hold(gpu.stream(non_blocking=True), 200)
    gpu.default_stream.synchronize()
    assert blocking.finished and not free.finished


def test_each_gpu_has_its_own_default_stream():
    sim = mgsim.Simulator(num_gpus=2)
    a, b = (hold(gpu.default_stream, 50) for gpu in sim.devices)
    sim.synchronize()
    assert overlap_ns(a, b) > 40 * US


def test_streams_that_share_a_channel_hold_each_other_up():
    sim = simulator("gpu.system.compute_channels=2")
    one, two, three = (sim.devices[0].stream() for _ in range(3))
    hold(one, 50)
    waiting, free, stuck = hold(one, 50), hold(two, 5), hold(three, 5)
    sim.synchronize()
    assert free.end_ns < waiting.start_ns < stuck.start_ns < waiting.start_ns + US
    assert (stuck.wait_reason, stuck.waited_for) == ("channel", waiting)


def test_kernels_that_wait_for_nothing_do_not_hold_up_their_channel():
    sim = simulator("gpu.system.compute_channels=1")
    a, b = (hold(sim.devices[0].stream(), 50) for _ in range(2))
    sim.synchronize()
    assert overlap_ns(a, b) > 40 * US


def test_only_so_many_grids_are_resident():
    sim = simulator("gpu.limits.resident_grids=2")
    _, short, third = (hold(sim.devices[0].stream(), us) for us in (90, 30, 5))
    sim.synchronize()
    assert third.start_ns >= short.end_ns
    assert (third.wait_reason, third.waited_for) == ("resident_grids", short)


def test_priorities_are_clamped(gpu):
    assert [gpu.stream(priority).priority for priority in (3, 0, -2, -99)] == [0, 0, -2, -5]


def test_the_machine_has_caught_up_when_a_call_returns(sim, gpu):
    run = hold(gpu.stream(), 20)
    before = sim.now_ns
    sim.sleep(40 * US)
    assert sim.now_ns == before + 40 * US and run.finished


def test_calls_cost_the_host_time_but_loading_and_creating_do_not(sim, gpu):
    nothing, stream = kernel(gpu, "nothing"), gpu.stream()
    assert sim.now_ns == 0
    run = stream.launch(nothing, 1, 1)
    assert sim.now_ns == run.issued_ns == sim.config.host.launch_ns
    stream.synchronize()
    assert run.start_ns == pytest.approx(run.issued_ns + sim.config.host.submit_ns, abs=2)
    assert sim.now_ns == pytest.approx(run.end_ns + sim.config.host.wake_ns)


@pytest.mark.parametrize("ns", [-1, float("nan"), float("inf"), 1e30, "5"])
def test_a_sleep_must_be_a_time(sim, ns):
    with pytest.raises(mgsim.UsageError, match="nanoseconds"):
        sim.sleep(ns)


def test_gpus_of_different_clocks_count_their_own_cycles():
    sim = mgsim.Simulator(num_gpus=2, overrides=["+gpu@gpus.1=h100", "gpus.1.clock_mhz=1000"])
    runs = [hold(gpu.stream(), 20) for gpu in sim.devices]
    sim.sleep(1_000_000 - sim.now_ns)
    assert [gpu.cycle for gpu in sim.devices] == pytest.approx([1_980_000, 1_000_000], abs=1)
    assert runs[0].cycles / runs[1].cycles == pytest.approx(1.98, rel=0.05)
    assert sim.devices[1].busy_cycles == pytest.approx(runs[1].cycles, rel=0.1)


def test_gpus_of_different_kinds_can_be_mixed():
    sim = mgsim.Simulator(gpu=["h100", "a100"])
    runs = [gpu.stream().launch_abstract(1, 32, 0, dram_bytes=10**9) for gpu in sim.devices]
    sim.synchronize()
    assert [gpu.config.compute_capability for gpu in sim.devices] == [90, 80]
    assert runs[1].duration_ns > 1.5 * runs[0].duration_ns


def test_callbacks_run_in_stream_order_and_hold_up_later_work(sim, gpu):
    stream, seen = gpu.stream(), []
    before = hold(stream, 20)
    call = stream.callback(lambda: seen.append((before.finished, sim.now_ns)), duration_ns=30 * US)
    after = hold(stream, 1)
    assert not seen
    sim.synchronize()
    assert seen == [(True, call.start_ns)]
    assert call.duration_ns == 30 * US and after.start_ns > call.end_ns


def test_a_callback_cannot_issue_work(sim, gpu):
    stream = gpu.stream()
    stream.callback(stream.record)
    with pytest.raises(mgsim.UsageError, match="callback cannot issue"):
        stream.synchronize()
    sim.synchronize()


def test_statistics_are_kept_for_each_stream(sim, gpu):
    a, b = gpu.stream(), gpu.stream()
    runs = [hold(a, 30), hold(a, 10)]
    b.wait(a.record())
    late = hold(b, 5)
    sim.synchronize()
    assert a.statistics["kernels"] == 2
    assert a.statistics["kernel_ns"] == sum(run.duration_ns for run in runs)
    assert a.statistics["warp_instructions"] == sum(run.warp_instructions for run in runs)
    assert b.statistics["wait_ns.event"] == late.wait_ns > 25 * US
