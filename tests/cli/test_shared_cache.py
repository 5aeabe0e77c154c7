"""Real processes, and every kind of entry that a run leaves in the cache."""

import os
import subprocess
import sys
from pathlib import Path

import mgsim

SCENARIO = """\
def scenario(sim):
    kernel = sim.devices[0].load_module("k.cu").kernel("k")
    sim.sleep(kernel.registers)
"""


def test_filling_the_cache_twice_at_once_and_damaging_it_change_no_output(tmp_path):
    (tmp_path / "own.py").write_text(SCENARIO)
    (tmp_path / "k.cu").write_text("__global__ void k(int* x) { *x += 1; }")
    cache = tmp_path / "cache"
    environment = {**os.environ, "PYTHONPATH": str(Path(mgsim.__file__).parents[1]), "MGSIM_CACHE_DIR": str(cache)}

    def start(name):
        command = [sys.executable, "-m", "mgsim", "run", "scenario_file=own.py", f"hydra.run.dir={name}"]
        return subprocess.Popen(command, cwd=tmp_path, env=environment)

    def contents(folder, pattern):
        return {file.relative_to(folder): file.read_bytes() for file in folder.glob(pattern) if file.is_file()}

    assert [process.wait() for process in [start("first"), start("second")]] == [0, 0]
    entries = contents(cache, "*/*")
    assert {entry.parent.name for entry in entries} == {"code", "config", "nvrtc", "plotly", "ptxas"}
    for entry, data in entries.items():
        (cache / entry).write_bytes(data[: len(data) // 2])
    assert start("third").wait() == 0
    first, second, third = (contents(tmp_path / name, "*") for name in ("first", "second", "third"))
    assert first == second == third
    assert all(len(data) > len(entries[entry]) // 2 for entry, data in contents(cache, "*/*").items())
