import dataclasses
import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from mgsim import ptx
from mgsim.config import CONF_DIR, compose_machine
from mgsim.ptx.occupancy import max_threads_per_block, occupancy
from mgsim.ptx.resources import ResourceFinder, Resources

LAUNCH = Path(__file__).parents[1] / "silicon" / "launch"
KB = 1024
FACTORS = {"warps": 1, "registers": 2, "shared_memory": 4, "blocks": 8, "barriers": 16}
VARIED = "warps_per_sm blocks_per_sm registers_per_block shared_bytes_per_sm shared_bytes_per_block"
VARIED += " reserved_shared_bytes_per_block shared_allocation_unit_bytes barriers_per_sm"
WITHOUT_PRESET = {
    53: (64, 32, 32768, 64 * KB, 48 * KB, 0, 256, None),
    75: (32, 16, 65536, 64 * KB, 64 * KB, 0, 256, None),
    86: (48, 16, 65536, 100 * KB, 99 * KB, KB, 128, None),
    120: (48, 24, 65536, 100 * KB, 99 * KB, KB, 128, 24),
}


def gpus():
    for preset in sorted((CONF_DIR / "gpu").glob("*.yaml")):
        gpu = compose_machine([f"gpu={preset.stem}"]).gpu
        yield gpu.compute_capability, gpu.limits
    for capability, values in WITHOUT_PRESET.items():
        yield capability, dataclasses.replace(gpu.limits, **dict(zip(VARIED.split(), values, strict=True)))


@pytest.mark.skipif(not shutil.which("g++"), reason="the calculator is a C++ header")
def test_occupancy_equals_the_cuda_calculators(nvidia_bin, tmp_path):
    source = Path(__file__).with_name("occupancy_oracle.cpp")
    subprocess.run(["g++", f"-I{nvidia_bin.parent / 'include'}", source, "-o", tmp_path / "oracle"], check=True)
    pick, questions, ours = random.Random(0), [], []
    for capability, limits in gpus():
        for _ in range(2000):
            registers, static = pick.randint(1, pick.choice([40, 255])), pick.choice([0, pick.randint(0, 48 * KB)])
            barriers, threads = pick.choice([0, 1, pick.randint(0, 16)]), pick.randint(1, pick.choice([128, 1100]))
            dynamic = pick.choice([0, pick.randint(0, 8 * KB), pick.randint(0, 240 * KB)])
            ours.append(occupancy(limits, Resources(registers, static, barriers=barriers), threads, dynamic))
            gpu = *divmod(capability, 10), limits.warps_per_sm * 32, limits.registers_per_block
            shared = limits.shared_bytes_per_sm, limits.shared_bytes_per_block, limits.reserved_shared_bytes_per_block
            questions.append(" ".join(map(str, (*gpu, *shared, registers, static, barriers, threads, dynamic))))
    answers = subprocess.check_output([tmp_path / "oracle"], input="\n".join(questions), text=True).splitlines()
    for question, fit, answer in zip(questions, ours, answers, strict=True):
        blocks, factors = map(int, answer.split())
        assert fit.blocks_per_sm == blocks and FACTORS[fit.limited_by] & factors, question
    assert {fit.limited_by for fit in ours} == set(FACTORS)


def test_what_a_block_takes_is_rounded_as_it_is_allocated(config):
    fit = occupancy(config.gpu.limits, Resources(registers=65, static_shared_bytes=100), 65, 1)
    assert (fit.warps, fit.registers_per_warp, fit.shared_bytes) == (3, 72 * 32, 1024 + 128)
    assert (fit.blocks_per_sm, fit.warps_per_sm, fit.limited_by) == (9, 27, "registers")


@pytest.mark.parametrize(
    ("file", "case"), [("resources", "by_registers"), ("resources", "with_bounds"), ("directives", "with_directives")]
)
def test_attributes_equal_the_h100s(file, case, config, nvidia_bin):
    module, finder = ptx.load(LAUNCH / f"{file}.ptx", config), ResourceFinder(config)
    with np.load(LAUNCH / "recorded" / f"limits.attributes_{case}.npz") as recorded:
        expected = {key.split(":")[1]: recorded[key].tolist() for key in recorded if key.startswith("sample:")}
    assert expected
    for name, attributes in expected.items():
        found = finder.of(module, name)
        most = max_threads_per_block(config.gpu.limits, found, module.functions[name])
        assert [found.registers, found.static_shared_bytes, most] == attributes, name
