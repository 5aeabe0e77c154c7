import numpy as np
import pytest
from checks.kit import MODES, Snippet, machine, reports

import mgsim

FILL = Snippet("mul.wide.u32 %rd1, %t, %n; add.u64 %rd1, %x, %rd1;\nst.global.u8 [%rd1], 1; // store", name="fill")
READ = Snippet("add.u64 %rd1, %x, %own;\nld.global.u32 %r1, [%rd1]; // load", name="read")
COUNT = Snippet("red.global.add.u32 [%x], 1;", name="count")
SIGNAL = Snippet("st.global.u32 [%x], 7; st.release.sys.global.u32 [%y], 1;", name="signal")
SPIN = "again: ld.acquire.sys.global.u32 %r1, [%y]; setp.eq.u32 %p1, %r1, 0; @%p1 bra again;"


class Bench:
    def __init__(self, mode="functional", num_gpus=1):
        self.sim = machine("checks.stream_races=true", mode=mode, num_gpus=num_gpus)
        self.gpu = self.sim.devices[0]
        self.a, self.b = self.gpu.stream(name="a"), self.sim.devices[-1].stream(name="b")
        self.data, self.flag = self.gpu.zeros(256, np.uint8, name="data"), self.gpu.zeros(1, np.uint32)
        if num_gpus > 1:
            self.b.device.enable_peer_access(self.gpu)

    def races(self, *steps):
        with reports() as texts:
            for step in steps:
                step(self)
            self.sim.synchronize()
        return texts


def write(bench):
    return FILL.launch(bench.a, bench.data[8:], n=1, block=32)


def read(bench):
    return READ.launch(bench.b, bench.data.ptr, block=32)


@pytest.mark.parametrize("num_gpus", [1, 2])
@pytest.mark.parametrize("mode", MODES)
def test_a_race_names_both_operations_their_lines_the_allocation_and_the_event(mode, num_gpus):
    bench, other = Bench(mode, num_gpus), num_gpus - 1
    (text,) = bench.races(write, read)
    assert text.split("\n  ") == [
        f"race between streams on 32 bytes at offset 8 of data (256 bytes at {bench.data.ptr:#x} on GPU 0)",
        f"kernel 'fill' (operation 2) in stream 'a' of GPU 0 writes them at {FILL.line('store')}",
        f"kernel 'read' (operation 3) in stream 'b' of GPU {other} reads them at {READ.line('load')}",
        "an event is missing: record one in stream 'a' of GPU 0 after operation 2, "
        f"and have stream 'b' of GPU {other} wait for it before operation 3",
    ]
    assert bench.races(write, read) == []


def poll(bench):
    while not bench.a.query():
        pass


def through_a_third_stream(bench):
    third = bench.gpu.stream()
    third.wait(bench.a.record())
    bench.b.wait(third.record())


def in_a_thread(bench):
    def waiter():
        yield bench.a

    bench.sim.thread(waiter()).synchronize()


ORDERINGS = {
    "event": lambda bench: bench.b.wait(bench.a.record()),
    "two events": through_a_third_stream,
    "stream synchronize": lambda bench: bench.a.synchronize(),
    "event synchronize": lambda bench: bench.a.record().synchronize(),
    "late device synchronize": lambda bench: (bench.sim.sleep(1e6), bench.gpu.synchronize()),
    "default stream": lambda bench: bench.gpu.default_stream.memset(bench.flag, 0),
    "query": poll,
    "host thread": in_a_thread,
}
NO_ORDERINGS = {
    "time": lambda bench: bench.sim.sleep(1e6),
    "the wrong stream": lambda bench: bench.b.synchronize(),
    "the wrong way": lambda bench: bench.a.wait(bench.b.record()),
    "an unrecorded event": lambda bench: bench.b.wait(bench.gpu.event()),
}


@pytest.mark.parametrize("name", ORDERINGS | NO_ORDERINGS)
def test_only_the_programs_calls_order_operations(name):
    assert len(Bench().races(write, (ORDERINGS | NO_ORDERINGS)[name], read)) == (name in NO_ORDERINGS)


def test_the_default_stream_does_not_order_non_blocking_streams():
    bench = Bench()
    bench.b = bench.gpu.stream(non_blocking=True)
    assert len(bench.races(write, ORDERINGS["default stream"], read)) == 1


@pytest.mark.parametrize(("offset", "count"), [(1, 0), (2, 1), (62, 1), (63, 0)])
def test_footprints_are_exact_to_the_byte(offset, count):
    bench = Bench()
    FILL.launch(bench.a, bench.data, n=2, block=32)
    assert len(bench.races(lambda _: FILL.launch(bench.b, bench.data[offset:], n=2, block=32))) == count


def test_reads_and_atomics_do_not_race_among_themselves():
    bench = Bench()
    for stream in (bench.a, bench.b):
        READ.launch(stream, bench.data)
        COUNT.launch(stream, bench.flag)
    assert bench.races() == []
    assert len(bench.races(lambda _: bench.a.memset(bench.flag, 0), lambda _: COUNT.launch(bench.b, bench.flag))) == 1


def test_copies_and_memsets_race_by_their_rows_and_through_pinned_memory():
    bench = Bench()
    square, pinned = bench.data.view(np.uint8, (16, 16)), bench.sim.pinned(np.zeros((16, 8), np.uint8))
    assert bench.races(lambda _: bench.a.memset(square[:, :8], 1), lambda _: bench.b.copy(square[:, 8:], pinned)) == []
    (text,) = bench.races(lambda _: bench.a.memset(square[3:, :9], 1), lambda _: bench.b.copy(square[:, 8:], pinned))
    assert "1 byte at offset 56 of data" in text
    (text,) = bench.races(lambda _: bench.a.copy(pinned, square[:, :8]), lambda _: bench.b.copy(square[:, 8:], pinned))
    assert "pinned host memory" in text


def test_constant_memory_and_textures_count_as_reads():
    bench = Bench()
    module = Snippet("ld.const.u32 %r1, [table+4];", ".const .b32 table[2];").load(bench.gpu)
    for index in range(2):
        bench.a.memset(module.symbol("table", np.uint32)[index : index + 1], 1)
        assert len(bench.races(lambda _: bench.b.launch(module.kernel("k"), 1, 1, (0, 0, 0)))) == index
    fetch = Snippet("tex.1d.v4.u32.s32 {%r1, %r2, %r3, %r4}, [%x, {%t}]; st.global.u32 [%y], %r1;")
    texture = bench.gpu.texture_object(bench.data.view(np.uint32))
    for threads, count in ((2, 0), (3, 1)):
        assert (
            len(bench.races(write, lambda _, n=threads: fetch.launch(bench.b, texture, bench.flag, block=n))) == count
        )


@pytest.mark.parametrize("num_gpus", [1, 2])
@pytest.mark.parametrize("mode", MODES)
def test_a_flag_orders_its_reader_and_what_follows_after_its_writer(mode, num_gpus):
    bench = Bench(mode, num_gpus)
    Snippet(SPIN + "ld.global.u32 %r1, [%x];").launch(bench.b, bench.data.ptr, bench.flag.ptr)
    assert bench.races(read, write, lambda _: SIGNAL.launch(bench.a, bench.data, bench.flag)) == []
    bench.a.memset(bench.flag, 0).synchronize()
    Snippet(SPIN).launch(bench.b, 0, bench.flag.ptr)
    assert len(bench.races(read, lambda _: bench.a.memset(bench.flag, 1), write)) == 1


def test_a_collective_races_with_other_streams_and_orders_its_ranks():
    bench = Bench(num_gpus=2)
    group, streams = bench.sim.communicator(), [bench.a, bench.b]
    sums = [gpu.zeros(8, np.uint32) for gpu in bench.sim.devices]
    assert bench.races(write, lambda _: group.all_reduce(sums, streams=streams), read) == []
    group.all_reduce(sums, streams=streams)
    (text,) = bench.races(lambda _: READ.launch(bench.gpu.stream(), sums[0]))
    assert "collective 'all_reduce'" in text


def test_the_check_changes_no_time():
    def end_ns(sim):
        gpu = sim.devices[0]
        return READ.launch(gpu.stream(), gpu.zeros(256, np.uint32), grid=8, block=256), sim.synchronize(), sim.now_ns

    assert end_ns(machine(mode="timing"))[2] == end_ns(machine("checks.stream_races=true", mode="timing"))[2]


def test_a_launch_that_reuses_a_timing_is_checked_too():
    bench = Bench("timing")
    kernel = READ.load(bench.gpu).kernel("read")

    def reread(_):
        return bench.b.launch(kernel, 1, 32, (bench.data, 0, 0), reuse_timing=True)

    assert bench.races(reread) == []
    assert len(bench.races(write, reread)) == 1 and bench.sim.operations[-1].mode == "reused"


def test_work_after_a_reported_fault_follows_the_work_before_it():
    bench = Bench()
    write(bench)
    with pytest.raises(mgsim.KernelFault):
        Snippet("trap;").launch(bench.a).synchronize()
    assert bench.races(read) == []


def test_a_race_with_one_of_many_alike_operations_is_found_at_the_line_that_waits():
    gpu = machine("checks.stream_races=true").devices[0]
    array, looping, other = gpu.zeros(2, np.uint32), gpu.stream(), gpu.stream()
    looping.memset(array[:1], 0)
    other.wait(looping.record())
    for index in (0, 1, 1, 1):
        looping.memset(array[index:][:1], 0)
    other.launch_abstract(1, 32, 100_000)
    other.memset(array[:1], 1)
    with pytest.warns(mgsim.RaceWarning, match="after operation 4,") as caught:
        gpu.synchronize()
    assert [warning.filename for warning in caught] == [__file__]
