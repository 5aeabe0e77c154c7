import pytest
from system.bench import US, hold

import mgsim


def test_a_wait_follows_the_work_before_the_record_only(sim, gpu):
    source, sink = gpu.stream(), gpu.stream()
    first = hold(source, 30)
    event = source.record()
    second = hold(source, 60)
    sink.wait(event)
    follower = hold(sink, 5)
    sim.synchronize()
    assert first.end_ns < follower.start_ns < second.end_ns
    assert (follower.wait_reason, follower.waited_for) == ("event", first)


def test_an_event_that_was_never_recorded_is_complete(sim, gpu):
    event, stream = gpu.event(), gpu.stream()
    stream.wait(event)
    run = hold(stream, 1)
    event.synchronize()
    sim.synchronize()
    assert event.query() and run.wait_reason == ""


def test_a_wait_binds_to_the_latest_record_at_the_call(sim, gpu):
    source, early, late, event = gpu.stream(), gpu.stream(), gpu.stream(), gpu.event()
    first = hold(source, 30)
    assert source.record(event) is event
    early.wait(event)
    second = hold(source, 60)
    source.record(event)
    late.wait(event)
    after_first, after_second = hold(early, 1), hold(late, 1)
    sim.synchronize()
    assert first.end_ns < after_first.start_ns < second.end_ns < after_second.start_ns


def test_a_blocked_stream_does_not_starve_the_others(gpu):
    slow, blocked, free = gpu.stream(), gpu.stream(), gpu.stream()
    hold(slow, 500)
    blocked.wait(slow.record())
    waiting, done = hold(blocked, 1), hold(free, 1)
    free.synchronize()
    assert done.finished and not waiting.finished


def test_polling_comes_to_an_end_and_elapsed_time_spans_the_work(gpu):
    stream = gpu.stream()
    start, run, end = stream.record(), hold(stream, 30), stream.record()
    with pytest.raises(mgsim.UsageError, match="has not finished"):
        start.elapsed_ns(end)
    while not end.query():
        pass
    assert run.duration_ns < start.elapsed_ns(end) < run.duration_ns + 5 * US


def test_events_order_work_across_gpus():
    sim = mgsim.Simulator(num_gpus=2)
    here, there = (gpu.stream() for gpu in sim.devices)
    busy = hold(sim.devices[1].stream(), 100)
    first = hold(here, 30)
    there.wait(here.record())
    second = hold(there, 1)
    sim.synchronize()
    system = sim.config.gpu.system
    latency_ns = system.event_ns + system.kernel_gap_ns + sim.fabric.latency_ps(0, 1) / 1000
    assert second.start_ns - first.end_ns == pytest.approx(latency_ns, abs=2)
    assert second.waited_for is first and second.end_ns < busy.end_ns


def test_recording_and_elapsed_time_need_one_gpu():
    a, b = mgsim.Simulator(num_gpus=2).devices
    with pytest.raises(mgsim.UsageError, match="of one GPU"):
        a.stream().record(b.event())
    with pytest.raises(mgsim.UsageError, match="of one GPU"):
        a.stream().record().elapsed_ns(b.stream().record())


def test_an_event_of_another_simulator_is_refused(gpu):
    with pytest.raises(mgsim.UsageError, match="of this simulator"):
        gpu.stream().wait(mgsim.Simulator().devices[0].event())
