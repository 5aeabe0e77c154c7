"""Runs a few instructions on arrays of operands."""

import numpy as np
import pytest

import mgsim

BLOCK_THREADS = 128


@pytest.fixture
def evaluate(tmp_path):
    """Each thread runs `body` with its elements of the operands in `%a %b %c`, and gives `%d`.

    `%cell` is the address of 16 bytes for each thread, which start as `cells` and are written back to it.
    """
    gpu = mgsim.Simulator(mode="functional", overrides=["ptxas.enabled=false"]).devices[0]

    def run(body, result, *operands, cells=None, header=".version 8.7\n.target sm_90"):
        threads, results = len(operands[0]), np.zeros(len(operands[0]), result)
        arrays = {"d": results, **dict(zip("abc", operands, strict=False))}
        parameters = ", ".join(f".param .u64 {name}_at" for name in [*arrays, "cell"])
        lines = [
            f".reg .b{8 * array.itemsize} %{name}; .reg .b64 %{name}_at; ld.param.u64 %{name}_at, [{name}_at];"
            f"mad.wide.u32 %{name}_at, %t, {array.itemsize}, %{name}_at;"
            f"ld.global.b{8 * array.itemsize} %{name}, [%{name}_at];"
            for name, array in arrays.items()
        ]
        path = tmp_path / "k.ptx"
        path.write_text(f"""{header}\n.address_size 64
            .entry k({parameters}) {{ .reg .b32 %t, %u; .reg .b64 %cell; .reg .pred %p;
            mov.u32 %t, %tid.x; mov.u32 %u, %ctaid.x; mad.lo.u32 %t, %u, {BLOCK_THREADS}, %t;
            setp.ge.u32 %p, %t, {threads}; @%p exit;
            ld.param.u64 %cell, [cell_at]; mad.wide.u32 %cell, %t, 16, %cell; {" ".join(lines)}
            {body}
            st.global.b{8 * results.itemsize} [%d_at], %d; }}""")
        memory = gpu.to_device(np.zeros(16 * threads, np.uint8) if cells is None else cells)
        args = [*map(gpu.to_device, arrays.values()), memory]
        gpu.default_stream.launch(gpu.load_module(path).kernel("k"), -(-threads // BLOCK_THREADS), BLOCK_THREADS, args)
        if cells is not None:
            cells[...] = memory.to_host()
        return args[0].to_host()

    return run
