import numpy as np
import pytest
from core.kernels import Ran, write_kernel

import mgsim


@pytest.fixture(params=["functional", "timing"])
def run(request, tmp_path):
    """Runs a body for one block, in each mode. Thread `%t` leaves its result in `%d`."""

    def launch(body, threads=32, **options):
        gpu = mgsim.Simulator(mode=request.param).devices[0]
        out, scratch = gpu.zeros(threads, np.uint32), gpu.zeros(1024, np.uint32)
        kernel = gpu.load_module(write_kernel(tmp_path, body, **options)).kernel("k")
        operation = gpu.default_stream.launch(kernel, 1, threads, (out, scratch))
        return Ran(out.to_host().tolist(), operation)

    return launch
