import csv
import json
from pathlib import Path

import numpy as np
import pytest

import mgsim
from mgsim import report

SAMPLER = """
.version 8.0
.target sm_90
.address_size 64
.global .texref image;
.visible .entry sample(.param .u64 out) {
  .reg .f32 r, g, b, a;
  .reg .b32 x;
  .reg .b64 address;
  mov.b32 x, 0;
  tex.1d.v4.f32.s32 {r, g, b, a}, [image, {x}];
  ld.param.u64 address, [out];
  st.global.f32 [address], r;
  ret;
}
"""


class Written:
    """A run's folder, read back."""

    def __init__(self, sim, folder, info=None):
        report.write_run(sim, folder, info)
        self.folder = folder
        self.summary = json.loads((folder / "summary.json").read_bytes())
        self.findings = json.loads((folder / "report.json").read_bytes())
        self.trace = json.loads((folder / "trace.json").read_bytes())["traceEvents"]
        self.operations, self.kernels = (self._table(name) for name in ("operations.csv", "kernels.csv"))

    def _table(self, name):
        with (self.folder / name).open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))


@pytest.fixture
def written(tmp_path):
    return lambda sim, info=None, name="run": Written(sim, tmp_path / name, info)


@pytest.fixture
def kernel():
    return lambda gpu, name: gpu.load_module(Path(__file__).with_name("kernels.cu")).kernel(name)


@pytest.fixture
def pipeline(kernel):
    """Two streams that each upload, compute and download."""

    def run(name="triad"):
        sim = mgsim.Simulator()
        gpu, count = sim.devices[0], 1 << 17
        host = sim.pinned(np.ones(count, np.float32))
        for stream in gpu.stream(name=f"{name} 1"), gpu.stream(name=f"{name} 2"):
            a, b = gpu.empty(count, np.float32), gpu.empty(count, np.float32)
            stream.copy(b, host, name="upload")
            stream.launch(kernel(gpu, "triad"), count // 256, 256, (a, b, gpu.empty(count, np.float32)), name=name)
            stream.copy(sim.pinned_empty(count, np.float32), a, name="download")
        sim.synchronize()
        return sim

    return run


@pytest.fixture
def rebinding(sim, gpu):
    module, stream, out = gpu.load_image(SAMPLER), gpu.stream(), gpu.empty(1, np.float32)
    for name in ("first", "second"):
        module.texture("image").bind(gpu.empty(4, np.float32, name=name))
        stream.launch(module.kernel("sample"), 1, 32, (out,))
    sim.synchronize()
    module.texture("image").unbind()
    return sim


@pytest.fixture
def store(tmp_path):
    """Leaves a job's summary in the sweep at `tmp_path`."""

    def job(name, overrides, makespan_ns, **more):
        (tmp_path / name).mkdir(parents=True)
        summary = {"version": 1, "makespan_ns": makespan_ns, "status": "ok", "overrides": overrides.split(), **more}
        (tmp_path / name / "summary.json").write_text(json.dumps(summary))

    return job
