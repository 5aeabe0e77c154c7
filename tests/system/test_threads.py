import numpy as np
import pytest
from system.bench import US, hold, kernel, overlap_ns

import mgsim


def test_threads_issue_and_wait_side_by_side():
    sim = mgsim.Simulator(num_gpus=2)

    def worker(gpu):
        first = hold(gpu.per_thread_stream, 30)
        yield gpu.per_thread_stream
        assert sim.now_ns > first.end_ns
        yield sim.sleep(10 * US)
        second = hold(gpu.per_thread_stream, 30)
        yield second
        return first, second

    threads = [sim.thread(worker(gpu)) for gpu in sim.devices]
    sim.synchronize()
    (a1, a2), (b1, b2) = (thread.result for thread in threads)
    assert (a1.start_ns, a2.start_ns) == (b1.start_ns, b2.start_ns)
    assert a1.end_ns + 10 * US < a2.start_ns and sim.now_ns > a2.end_ns


def test_each_thread_has_its_own_default_stream_and_can_join_another(sim, gpu):
    def worker():
        run = hold(gpu.per_thread_stream, 30)
        yield gpu
        return run

    def joiner(threads):
        yield from threads
        return overlap_ns(*(thread.result for thread in threads))

    joined = sim.thread(joiner([sim.thread(worker()), sim.thread(worker())]))
    joined.synchronize()
    assert joined.result > 25 * US


def test_a_fault_is_raised_in_the_thread_that_waits(sim, gpu):
    def worker():
        with pytest.raises(mgsim.KernelFault):
            yield gpu.stream().launch(kernel(gpu, "give_up"), 1, 1)
        return "caught"

    thread = sim.thread(worker())
    sim.synchronize()
    assert thread.result == "caught"


def blocks(gpu):
    yield gpu.zeros(1, np.uint8)


def yields_nonsense(gpu):
    yield 5


def polls_without_yielding(gpu):
    stream = gpu.stream()
    hold(stream, 1)
    while not stream.query():
        pass
    yield


@pytest.mark.parametrize(
    "body, message", [(blocks, "blocks"), (yields_nonsense, "yielded 5"), (polls_without_yielding, "must yield")]
)
def test_a_threads_mistake_is_raised_in_the_main_thread(sim, gpu, body, message):
    sim.thread(body(gpu))
    with pytest.raises(mgsim.UsageError, match=message):
        sim.synchronize()
    sim.synchronize()
