import numpy as np
import pytest
from system.bench import KB, MB, US, hold, overlap_ns

import mgsim


@pytest.mark.parametrize("nbytes", [KB, 8 * MB])
def test_a_pageable_source_is_taken_at_the_call(gpu, nbytes):
    source, array, stream = np.ones(nbytes, np.uint8), gpu.empty(nbytes, np.uint8), gpu.stream()
    run = hold(stream, 200)
    stream.copy(array, source)
    assert run.finished == (nbytes > KB), "only a large one blocks the host"
    source[:] = 2
    assert (array.to_host() == 1).all()


def test_a_pinned_source_is_read_when_the_copy_completes(sim, gpu):
    source, array, stream = sim.pinned(np.ones(KB, np.uint8)), gpu.zeros(KB // 2, np.uint8), gpu.stream()
    hold(stream, 50)
    stream.copy(array, source[KB // 2 :])
    source[:] = 2
    assert not array.peek().any()
    assert (array.to_host() == 2).all()


def test_a_copy_to_pageable_memory_blocks_and_one_to_pinned_memory_does_not(sim, gpu):
    array, stream = gpu.to_device(np.ones(KB, np.uint8)), gpu.stream()
    pinned, pageable = sim.pinned(np.zeros(KB, np.uint8)), np.zeros(KB, np.uint8)
    assert not stream.copy(pinned, array).finished and not pinned.any()
    assert stream.copy(pageable, array).finished and pinned.all() and pageable.all()


def test_pageable_copies_are_slower(sim, gpu):
    array, stream = gpu.empty(16 * MB, np.uint8, backed=False), gpu.stream()
    pinned = sim.pinned_empty(16 * MB, np.uint8)
    fast = stream.copy(array, pinned)
    sim.free_pinned(pinned)
    slow = stream.copy(array, pinned)
    assert fast.nbytes / fast.duration_ns == pytest.approx(55, rel=0.02)
    assert slow.nbytes / slow.duration_ns == pytest.approx(sim.config.host.staging_gb_s, rel=0.02)
    assert (fast.details["source"], slow.details["source"]) == ("pinned", "pageable")


def test_each_direction_has_one_engine_and_both_overlap_with_kernels(sim, gpu):
    host, array = sim.pinned_empty((3, 4 * MB), np.uint8), gpu.empty((3, 4 * MB), np.uint8, backed=False)
    run = hold(gpu.stream(), 200)
    first, second = (gpu.stream().copy(array[i], host[i]) for i in range(2))
    back = gpu.stream().copy(host[2], array[2])
    sim.synchronize()
    assert second.start_ns - first.end_ns == pytest.approx(gpu.config.system.copy_gap_ns)
    assert (second.wait_reason, second.waited_for) == ("copy_engine", first)
    assert min(overlap_ns(first, back), overlap_ns(first, run)) > 60 * US


def test_pitched_copies_move_only_their_rows(gpu):
    volume = np.arange(4 * 5 * 6, dtype=np.float32).reshape(4, 5, 6)
    array, other, stream = gpu.zeros(volume.shape, np.float32), gpu.zeros((2, 3, 8), np.float32), gpu.stream()
    stream.copy(array[1:3, 2:, 1:5], volume[:2, :3, :4])
    stream.copy(other[:, :, 4:], array[1:3, 2:, 1:5])
    flat = np.zeros(24 * 4, np.uint8)
    stream.copy(flat, other[:, :, 4:])
    assert np.array_equal(flat.view(np.float32), volume[:2, :3, :4].ravel())
    assert array.to_host().sum() == other.to_host().sum() == volume[:2, :3, :4].sum()


def test_peer_copies_are_faster_with_peer_access():
    sim = mgsim.Simulator(num_gpus=2)
    a, b = sim.devices
    values = np.arange(4 * MB, dtype=np.uint32)
    source, targets = a.to_device(values), [b.empty(values.shape, values.dtype) for _ in range(2)]
    staged = b.default_stream.copy(targets[0], source)
    sim.synchronize()
    a.enable_peer_access(b)
    direct = b.default_stream.copy(targets[1], source)
    assert all(np.array_equal(target.to_host(), values) for target in targets)
    assert staged.duration_ns > 5 * direct.duration_ns


def test_to_host_waits_for_a_copy_in_another_gpus_stream():
    a, b = mgsim.Simulator(num_gpus=2).devices
    source, target, stream = a.to_device(np.ones(4)), b.zeros(4, np.float64), a.stream()
    hold(stream, 100)
    stream.copy(target, source)
    assert target.to_host().all()


def test_mistakes_in_copies_are_refused_and_issue_nothing(sim, gpu):
    array, stream = gpu.empty(4, np.uint32), gpu.stream()
    frozen = np.frombuffer(bytes(16), np.uint32)
    elsewhere = mgsim.Simulator().devices[0].empty(4, np.uint32)
    for dst, src, message in [
        (array, np.zeros(5, np.uint32), "20 bytes"),
        (frozen, array, "writable"),
        ([0] * 4, array, "writable"),
        (array, elsewhere, "another simulator"),
        (array, [None, None], "dtype"),
    ]:
        with pytest.raises(mgsim.UsageError, match=message):
            stream.copy(dst, src)
    with pytest.raises(mgsim.UsageError, match="fit in a byte"):
        stream.memset(array, 256)
    with pytest.raises(mgsim.UsageError, match="same GPU"):
        gpu.enable_peer_access(gpu)
    assert not sim.operations
