from pathlib import Path

import pytest

import mgsim


@pytest.fixture(params=["timing", "functional"])
def sim(request):
    return mgsim.Simulator(mode=request.param)


@pytest.fixture
def launch(gpu, request):
    """Launches a kernel of the test file's `SOURCE`."""
    module = gpu.load_module(Path(__file__).parent / request.module.SOURCE)
    return lambda name, *args, grid=1, block=1: gpu.default_stream.launch(module.kernel(name), grid, block, args)
