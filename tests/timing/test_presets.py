import json
from pathlib import Path

import microbenchmarks
import pytest
from microbenchmarks.bench import KB
from microbenchmarks.patterns import Pattern
from microbenchmarks.preset import timing_file

from mgsim.config.compose import CONF_DIR
from mgsim.errors import ConfigError

RECORDED = Path(microbenchmarks.__file__).parent / "recorded"


@pytest.mark.parametrize(("gpu", "memory_clock_mhz"), [("h100", 2619.0), ("h200", 3201.0)])
def test_a_measured_preset_is_what_its_recording_gives(gpu, memory_clock_mhz):
    text = timing_file(json.loads((RECORDED / f"{gpu}.json").read_text()), "hopper", None, memory_clock_mhz)
    assert text == (CONF_DIR / "gpu" / "timing" / f"{gpu}.yaml").read_text()


@pytest.mark.parametrize(("gpu", "gb_s"), [("h100", 3350), ("h200", 4800), ("a100", 2039), ("rtx4090", 1008)])
def test_a_preset_has_its_data_sheets_bandwidth_and_runs(bench_with, gpu, gb_s):
    bench = bench_with(gpu=gpu)
    assert bench.timing.dram.peak_gb_s == pytest.approx(gb_s, rel=0.03)
    assert bench.launch(Pattern("ld.global", 4 * KB, 16).loop(1), 1, 1, 32).statistics["dram_read_bytes"] == 4 * KB


@pytest.mark.parametrize(
    ("like", "slices", "memory_clock_mhz", "message"),
    [("volta", None, None, "no volta"), ("hopper", 7, None, "2 partitions"), ("hopper", None, 1000.0, "carry 1280")],
)
def test_options_that_contradict_the_recording_make_no_preset(like, slices, memory_clock_mhz, message):
    with pytest.raises(ConfigError, match=message):
        timing_file(json.loads((RECORDED / "h100.json").read_text()), like, slices, memory_clock_mhz)
