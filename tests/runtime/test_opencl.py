"""PTX from clang's OpenCL front end, which has no library."""

import numpy as np
import pytest

import mgsim

SOURCE = "opencl.ptx"


def test_work_items_local_memory_barriers_and_constant_arguments(gpu, launch):
    values = np.arange(192, dtype=np.float32)
    x = gpu.to_device(values)
    launch("reverse", x, mgsim.Local(96 * 4), gpu.to_device(np.float32([2])), grid=2, block=96)
    assert (x.to_host() == 2 * np.sqrt(values.reshape(2, 96)[:, ::-1]).ravel()).all()


@pytest.mark.parametrize(("axis", "size", "groups"), [(0, 24, 3), (1, 20, 5), (2, 1, 1), (3, 1, 1)])
def test_the_shape_of_the_range_along_any_axis(gpu, launch, axis, size, groups):
    out = gpu.zeros(5, np.uint32)
    launch("shape", out, axis, grid=(3, 5), block=(8, 4))
    assert out.to_host().tolist() == [24 * 20, size - 1, size, groups, 2]


def test_printf(launch, capsys):
    launch("say", 9).synchronize()
    assert capsys.readouterr().out == "7 of 2.5\n"


def test_other_builtins_are_refused_by_name(gpu, launch):
    with pytest.raises(mgsim.UnsupportedError, match=r"opencl\.ptx:\d+: exp\(float\) is not defined"):
        launch("exponential", gpu.zeros(1, np.float32))


def test_environment_registers_hold_offsets_groups_and_dimensions(gpu):
    stores = "".join(f"mov.b32 %r, %envreg{n}; st.global.u32 [%out+{4 * n}], %r;" for n in range(10))
    module = gpu.load_image(
        ".version 8.0\n.target sm_80, texmode_independent\n.address_size 64\n"
        f".entry k(.param .u64 out) {{ .reg .b32 %r; .reg .b64 %out; ld.param.u64 %out, [out]; {stores} ret; }}"
    )
    out = gpu.zeros(10, np.uint32)
    gpu.default_stream.launch(module.kernel("k"), (4, 3), 8, (out,))
    assert out.to_host().tolist() == [0, 0, 0, 0, 0, 0, 4, 3, 1, 2]
