import ml_dtypes
import numpy as np
import pytest
from system.bench import hold, inline_kernel, kernel

import mgsim

GRID = np.arange(24, dtype=np.int16).reshape(4, 6)


@pytest.mark.parametrize(
    "values",
    [
        GRID,
        GRID.T,
        GRID[::-1, ::2],
        np.float64(2.5),
        np.zeros((0, 3)),
        np.ones(3, ml_dtypes.bfloat16),
        np.ones(2, "i1,f8"),
    ],
)
def test_an_array_comes_back_as_it_went(gpu, values):
    back = gpu.to_device(values).to_host()
    assert back.dtype == values.dtype and np.array_equal(back, values)


@pytest.mark.parametrize("key", [np.s_[1:3], np.s_[-1], np.s_[2:99], np.s_[3:1], np.s_[1:, 2:5], np.s_[:, 1]])
def test_a_slice_is_a_view(gpu, key):
    array, expected = gpu.to_device(GRID), GRID.copy()
    assert np.array_equal(array[key].to_host(), GRID[key])
    gpu.default_stream.memset(array[key], 0xFF)
    expected[key] = -1
    assert np.array_equal(array.to_host(), expected)


@pytest.mark.parametrize("key", [np.s_[::2], np.s_[4], np.s_[1, 1, 1], np.s_[0.5:], "a"])
def test_other_indices_are_refused(gpu, key):
    with pytest.raises(mgsim.UsageError):
        gpu.to_device(GRID)[key]


def test_a_raw_pointer_is_checked_against_its_allocation(sim, gpu):
    array = gpu.to_device(GRID)
    column = gpu.array_at(array.ptr + 2, 4, np.int16, strides=(12,))
    assert np.array_equal(column.to_host(), GRID[:, 1])
    assert sim.allocation_at(array.ptr + 5).nbytes == GRID.nbytes and sim.allocation_at(8) is None
    with pytest.raises(mgsim.UsageError, match="1 bytes past"):
        gpu.array_at(array.ptr + 1, GRID.nbytes)


def test_a_view_keeps_the_bytes(gpu):
    assert np.array_equal(gpu.to_device(GRID).view(np.uint32, (2, 6)).to_host(), GRID.view(np.uint32).reshape(2, 6))


def test_to_host_and_free_wait_for_every_stream(gpu):
    array = gpu.zeros(4, np.uint32)
    for call in (array.to_host, array.free):
        run = hold(gpu.stream(non_blocking=True), 50)
        call()
        assert run.finished


def test_memory_runs_out_and_is_given_back(gpu):
    most = gpu.empty(70 << 30, np.uint8)
    with pytest.raises(mgsim.OutOfMemoryError, match="GPU 0"):
        gpu.empty(20 << 30, np.uint8)
    most.free()
    assert not gpu.zeros(20 << 30, np.uint8)[-4:].to_host().any()


def test_a_freed_array_cannot_be_used(gpu):
    array, stream = gpu.zeros(32, np.uint32), gpu.default_stream
    view = array[8:]
    with pytest.raises(mgsim.UsageError, match="cannot be freed"):
        view.free()
    array.free()
    gpu.zeros(32, np.uint32)
    uses = [array.free, view.to_host, lambda: stream.memset(array, 0)]
    for use in [*uses, lambda: stream.launch(kernel(gpu, "await_flag"), 1, 1, (array,))]:
        with pytest.raises(mgsim.Error, match="has been freed"):
            use()


@pytest.mark.parametrize("shape, dtype", [(-1, "f4"), (1.5, "f4"), (4, object), (4, "nonsense"), (4, ">i4"), (4, None)])
def test_bad_shapes_and_dtypes_are_refused(gpu, shape, dtype):
    with pytest.raises(mgsim.UsageError):
        gpu.empty(shape, dtype)


def test_a_buffer_without_data_is_timed_but_cannot_be_read(sim, gpu):
    host, stream = sim.pinned_empty(1 << 20, np.uint8), gpu.stream()
    real, hollow = gpu.empty(1 << 20, np.uint8), gpu.empty(1 << 20, np.uint8, backed=False)
    copies = [stream.copy(real, host), stream.copy(hollow, host)]
    sim.synchronize()
    assert copies[0].duration_ns == pytest.approx(copies[1].duration_ns) and not hollow.backed
    for use in (hollow.to_host, lambda: stream.launch(kernel(gpu, "await_flag"), 1, 1, (hollow,))):
        with pytest.raises(mgsim.Error, match="without data"):
            use()


def test_a_symbol_is_an_array(gpu):
    module = kernel(gpu, "nothing").module
    assert module.symbol("counters", np.uint32).to_host().tolist() == [1, 2, 3]
    with pytest.raises(mgsim.Error, match="whole number of float64"):
        module.symbol("counters", np.float64)
    with pytest.raises(mgsim.Error, match="cannot be freed"):
        module.symbol("table", np.uint8).free()


def test_a_function_can_have_global_and_constant_variables_of_its_own(gpu):
    text = """.visible .entry k(.param .u64 out) { .reg .b32 %r<3>; .reg .b64 %out;
        .global .u32 calls = 40; .const .u32 step[2] = {9, 1};
        ld.param.u64 %out, [out]; ld.const.u32 %r1, [step+4];
        atom.global.add.u32 %r2, [calls], %r1; st.global.u32 [%out], %r2; }"""
    count, out = inline_kernel(gpu, text), gpu.zeros(1, np.uint32)
    for _ in range(3):
        gpu.default_stream.launch(count, 1, 1, (out,))
    assert out.to_host() == 42
