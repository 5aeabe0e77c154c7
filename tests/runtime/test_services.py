"""Device printf, assert, malloc and free, and the workspace of a cooperative grid."""

from pathlib import Path

import numpy as np
import pytest

import mgsim

SOURCE = "services.cu"


def text_on(gpu, text):
    return gpu.to_device(np.frombuffer(text, np.uint8))


def test_printf_formats_as_c_does_and_counts_its_arguments(gpu, launch, capsys):
    count = gpu.zeros(1, np.int32)
    launch("formats", count)
    assert count.to_host()[0] == 8
    integers = "-1     2|ff  |010 1 -1099511627776 4 z% "
    assert capsys.readouterr().out == integers + "1.00 1.000000e+10 0.5 0x1p+0 -003.142 7   |2.2|0x10\n"


def test_strings_come_from_any_space(gpu, launch, capsys):
    launch("strings", text_on(gpu, b"glo"), 0).synchronize()
    assert capsys.readouterr().out == "constant s l    glo literal (null)\n"


def test_output_waits_for_the_host_to_synchronize(sim, launch, capsys):
    running = launch("roll_call", 0)
    sim.sleep(1_000_000)
    assert running.finished and capsys.readouterr().out == ""
    sim.synchronize()
    assert capsys.readouterr().out == "0.0.0\n"


@pytest.mark.parametrize("mode", ["timing", "functional"])
def test_the_order_of_lines_does_not_depend_on_host_threads(mode, capsys):
    outputs = []
    for threads in (1, 2):
        sim = mgsim.Simulator(num_gpus=2, mode=mode, overrides=[f"simulation.threads={threads}"])
        for gpu in sim.devices:
            kernel = gpu.load_module(Path(__file__).parent / SOURCE).kernel("roll_call")
            gpu.default_stream.launch(kernel, 150, 64, (gpu.index,))
        sim.synchronize()
        outputs.append(capsys.readouterr().out.split())
    assert outputs[0] == outputs[1]
    assert sorted(outputs[0]) == sorted(f"{g}.{b}.{t}" for g in range(2) for b in range(150) for t in range(0, 64, 16))


@pytest.mark.parametrize(
    ("format", "problem"),
    [(b"%s\0", "out of bounds for a string"), (b"%n\0", "%n is not supported"), (b"%99999999999d\0", "may have")],
)
def test_a_bad_printf_is_a_fault(gpu, launch, format, problem):
    with pytest.raises(mgsim.KernelFault, match=problem):
        launch("print", text_on(gpu, format), text_on(gpu, b"never closed")).synchronize()


def test_a_failed_assertion_names_itself_and_keeps_earlier_output(sim, launch, capsys):
    expected = r"thread \(40, 0, 0\): assertion `threadIdx.x < limit` failed at \S*services.cu:27, in void insist"
    with pytest.raises(mgsim.KernelFault, match=expected) as caught:
        launch("insist", 40, block=64).synchronize()
    assert caught.value.kind == "assert"
    assert capsys.readouterr().out == "checking\n"
    launch("insist", 64, block=64).synchronize()


def test_the_heap_has_its_configured_size():
    gpu = mgsim.Simulator(overrides=["execution.heap_bytes=4096"]).devices[0]
    module, blocks = gpu.load_module(Path(__file__).parent / SOURCE), gpu.zeros(6, np.uint64)
    for _ in range(2):
        gpu.default_stream.launch(module.kernel("take"), 1, 6, (blocks, 1020))
        assert (blocks.to_host() != 0).tolist() == [True] * 4 + [False] * 2
        gpu.default_stream.launch(module.kernel("give"), 1, 6, (blocks, 0))


def test_a_block_can_be_aligned(gpu, launch):
    blocks = gpu.zeros(3, np.uint64)
    launch("take_aligned", blocks, block=3)
    assert blocks.to_host().all() and not (blocks.to_host() % 4096).any()


def test_an_older_toolkits_weak_stand_in_gives_way_to_the_runtime(gpu):
    module = gpu.load_image(
        """.version 7.0 .target sm_70 .address_size 64
        .weak .func (.param .b32 code) cudaGetDevice(.param .b64 device) { st.param.b32 [code], 999; ret; }
        .entry k(.param .u64 out)
        {
            .reg .b64 %out;
            .param .b64 device;
            .param .b32 code;
            ld.param.u64 %out, [out];
            st.param.b64 [device], %out;
            call (code), cudaGetDevice, (device);
            ret;
        }"""
    )
    device = gpu.to_device(np.int32([-1]))
    gpu.default_stream.launch(module.kernel("k"), 1, 1, (device,))
    assert device.to_host()[0] == 0


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ([("give", 0), ("give", 0)], "bad free: .* has been freed already"),
        ([("give", 16)], "bad free: .* is not the start of a block"),
        ([("touch", 39), ("touch", 40)], "just past the end of .* a block from device malloc"),
        ([("give", 0), ("touch", 0)], "which has been freed"),
    ],
)
def test_misuse_of_the_heap_is_a_fault(gpu, launch, steps, problem):
    blocks = gpu.zeros(1, np.uint64)
    launch("take", blocks, 40)
    for name, offset in steps:
        launch(name, blocks, offset)
    with pytest.raises(mgsim.KernelFault, match=problem):
        gpu.synchronize()


def test_a_cooperative_grids_workspace_is_its_own_and_is_freed(gpu):
    kernel = gpu.load_module(Path(__file__).parent / SOURCE).kernel("meet")
    free_bytes = gpu.free_bytes
    for blocks in (5, 8):
        gpu.stream().launch(kernel, blocks, 64, cooperative=True)
    gpu.synchronize()
    assert gpu.free_bytes == free_bytes
    with pytest.raises(mgsim.KernelFault, match="trap"):
        gpu.default_stream.launch(kernel, 5, 64).synchronize()


@pytest.mark.parametrize(
    ("name", "error", "problem"),
    [
        ("__cudaCDP2DeviceGetCacheConfig", mgsim.UnsupportedError, "device runtime's cudaDeviceGetCacheConfig"),
        ("elsewhere", mgsim.UnsupportedError, "elsewhere is not defined"),
        ("cudaGetLastError", mgsim.PtxError, "not declared as the device runtime defines it"),
    ],
)
def test_other_undefined_functions_are_refused_by_name(gpu, name, error, problem):
    header = ".version 8.0\n.target sm_90\n.address_size 64\n"
    module = gpu.load_image(f"{header}.extern .func {name}();\n.entry k() {{ call {name}, (); ret; }}", "k.ptx")
    with pytest.raises(error, match=f"k.ptx:5: .*{problem}"):
        module.kernel("k")
