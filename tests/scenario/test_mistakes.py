"""Each mistake gives one error, with its line and its cause, before anything has run."""

import random
import re

import numpy as np
import pytest

import mgsim
from mgsim.config import CONF_DIR
from mgsim.scenario import Result, limits, load

PRELUDE = """\
parameters: {n: 64}
modules: {kernels: kernels.ptx}
buffers: {x: {shape: n}, host: {memory: pinned, shape: n}, hollow: {shape: n, backed: false}}
streams: {lane: 2}
events: {done: }
steps:
  - memset: x
"""
LAUNCH = "launch: saxpy, grid: 1, block: 32"
MISTAKES = [
    ("  - lanch: saxpy", "did you mean 'launch'"),
    ("  - {Memset: x}", "did you mean 'memset'"),
    ("  - {memset: x, steam: lane}", "did you mean 'stream'"),
    ("  - {memset: x, sleep_ns: 5}", "'sleep_ns' is a step of its own"),
    ("  - {memset: x, memset: x}", "given twice"),
    ("  - synchronize", "needs a value"),
    ("  - {copy: x}", "'copy' needs 'to'"),
    ("  - {for: k in range(2)}", "does nothing"),
    ("  - {for: k in 4, memset: x}", "write range(N)"),
    ("  - {for: n in range(2), memset: x}", "'n' is already a parameter"),
    ("  - {let: {gpu: 1}}", "'gpu' is reserved"),
    ("  - memset: xx", "did you mean 'x'"),
    ("  - memset: ${n}", "no '${...}'"),
    ("  - {memset: x[:4]}", "quote an expression"),
    ("\t- memset: x", "not tabs"),
    ("  - memset: x[:n + 1]", "[0:65] is outside"),
    ("  - memset: host", "needs a device buffer"),
    ("  - memset: x@1", "no GPU 1 with num_gpus=1"),
    ("  - memset: x@0 + 1", "in parentheses"),
    ("  - {memset: x, stream: lane}", "as in lane[0]"),
    ("  - {memset: x, stream: done}", "expected a stream, not the event 'done'"),
    ("  - {for: k in range(3), memset: x, stream: 'lane[k]'}", "no [2] (with k = 2)"),
    ("  - {memset: x, byte: 256}", "at most 255"),
    ("  - {copy: 'x[1:]', to: host}", "252 bytes, and the destination 256"),
    ("  - sleep_ns: 1 / (n - 64)", "division by zero"),
    ("  - sleep_ns: sqr(4)", "did you mean 'sqrt'"),
    ("  - sleep_ns: ceil_div(4)", "ceil_div(a, b)"),
    ("  - {launch: saxpi, grid: 1, block: 32}", "saxpy"),
    (f"  - {{{LAUNCH}, args: [1, x, x]}}", "takes 4 arguments, not 3"),
    (f"  - {{{LAUNCH}, args: [x, x, x, n]}}", "parameter 0"),
    (f"  - {{{LAUNCH}, args: [1, hollow, x, n]}}", "has no data"),
    ("  - {launch: saxpy, grid: n / 5, block: 32}", "ceil_div"),
    ("  - {launch: saxpy, grid: 1, block: 2048, args: [1, x, x, n]}", "cannot launch"),
    (f"  - {{{LAUNCH}, mode: functionl}}", "did you mean 'functional'"),
    ("  - {buffer: y, data: kernels.npy}", "did you mean 'kernels.ptx'"),
    ("  - {buffer: y, data: 'load(\"kernels.ptx\")'}", "not an .npy file"),
    ("  - {buffer: y, shape: 4, dtype: float}", "did you mean 'float"),
    ("  - {buffer: y, shape: 3, data: [1, 2]}", "does not fill"),
    ("  - {buffer: y, dtype: uint8, data: [1, 300]}", "does not fit in uint8"),
    ("  - {buffer: y, data: arange(4) / 2}", "'dtype: float32' or 'float64'"),
    ("  - {buffer: y, shape: 1 << 40}", "bytes, and GPU 0 has"),
    ("  - {buffer: lane, shape: 1}", "already the name of a stream"),
    ("  - {steps: [{free: x}, {memset: x}]}", "has been freed"),
    ("  - {bind: image, source: x}", "image"),
    ("  - {texture: t, source: x, normalized_read: true, channels: 3}", "1, 2 or 4 channels"),
    ("  - {all_reduce: x, to: 'x[1:]'}", "63 elements, and the result 64"),
    ("  - {abstract: big, grid: 1, block: 2048, duration_ns: 1}", "the GPU allows 1024"),
    ("  - {broadcast: x, root: 1}", "no rank 1"),
    ("expect: [{values: z, equal: 0}]", "unknown name 'z'"),
    ("expect: [{values: x, equal: [1, 2]}]", "the expected ones (2,)"),
    ("expect: [{that: memset.duration < 1}]", "did you mean 'duration_ns'"),
    ("expects: []", "did you mean 'expect'"),
    ("machine: {num_gpu: 2}", "did you mean 'num_gpus'"),
]


def refusal(path, sim, error=mgsim.Error, **parameters):
    with pytest.raises(error) as caught:
        load(path).run(sim, parameters)
    assert sim.operations == []
    return str(caught.value)


@pytest.mark.parametrize(("line", "cause"), MISTAKES)
def test_a_mistake_is_reported_before_anything_runs(sim, write, line, cause):
    message = refusal(write(PRELUDE + line), sim)
    assert re.search(r"case\.yaml:9: ", message) and cause in message, message


@pytest.mark.parametrize("collective", ["reduce_scatter", "all_gather", "all_to_all"])
def test_a_buffer_that_does_not_divide_among_the_ranks_is_noticed_early(write, collective):
    path = write(f"{PRELUDE}  - {collective}: x")
    assert "64 elements of the buffer 'x' do not divide among 3" in refusal(path, mgsim.Simulator(num_gpus=3))


@pytest.mark.parametrize("wait", ["{synchronize: all}", "{query: default_stream, until_done: true}"])
def test_a_wait_that_can_never_end_is_reported_with_the_line_at_fault(write, wait):
    path = write(f"{PRELUDE}  - {{all_reduce: x, gpu: 0}}\n  - {wait}")
    with pytest.raises(mgsim.DeadlockError, match=r"'all_reduce' \(operation 1, line 9\).* waits for rank 1"):
        load(path).run(mgsim.Simulator(num_gpus=2))


def test_a_fault_names_the_line_of_its_launch(sim, write):
    with pytest.raises(mgsim.KernelFault, match=r"kernels\.ptx:\d+: .*operation 1, line 9\)"):
        load(write(f"{PRELUDE}  - {{launch: saxpy, grid: 1, block: 96, args: [1, x, x, 96]}}")).run(sim)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "empty"), ("steps: []", "needs the line 'version: 1'"), ("version: 2\nnew: 1", "reads version 1")],
)
def test_the_version_is_required(sim, tmp_path, text, cause):
    (tmp_path / "case.yaml").write_text(text)
    assert cause in refusal(tmp_path / "case.yaml", sim)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"stream": 1}, "did you mean 'streams'"),
        ({"streams": 0}, "1 or more"),
        ({"streams": 1.5}, "an integer"),
        ({"order": "deep_first"}, "did you mean 'depth_first'"),
    ],
)
def test_a_parameter_is_checked(sim, given, cause):
    assert cause in refusal(CONF_DIR / "scenario/overlap.yaml", sim, **given)


def test_an_error_in_a_python_function_names_its_line(sim, tmp_path):
    (tmp_path / "own.py").write_text("def run(sim):\n    sim.sleep(1 / 0)\n")
    assert "own.py:2: ZeroDivisionError" in refusal(f"{tmp_path}/own.py:run", sim)
    assert "did you mean 'run'" in refusal(f"{tmp_path}/own.py:rum", sim)


@pytest.mark.parametrize(
    "line",
    [
        "let: {a: '__import__(\"os\")'}",
        "let: {a: 'arange(2).__class__'}",
        "let: {a: 'arange(2).tofile(\"x\")'}",
        "let: {a: '(lambda: 1)()'}",
        "let: {a: '[k for k in range(2)]'}",
        "let: {a: !!python/name:os.getcwd ''}",
        "parameters: {a: '${oc.env:HOME}'}",
        "defaults: [other]",
        "hydra: {callbacks: {a: {_target_: os.getcwd}}}",
        "machine: {hydra.callbacks.a._target_: print}",
        "machine: {ptxas.path: other}",
        "machine: {collectives.algorithms.ring: own.Ring}",
    ],
)
def test_only_a_python_step_runs_code(sim, write, line):
    assert "case.yaml:2: " in refusal(write(line), sim, mgsim.ScenarioError)


def test_an_npy_file_is_never_unpickled(sim, write, tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    assert "not an .npy file of numbers" in refusal(write("buffers: {x: objects.npy}"), sim)


def nested_loops(*ranges):
    step = "{sleep_ns: 1}"
    for depth, stop in reversed(list(enumerate(ranges))):
        step = f"{{for: k{depth} in range({stop}), steps: [{step}]}}"
    return f"steps: [{step}]"


DOUBLING_ALIASES = "".join(f"  - &a{k + 1} {{steps: [*a{k}, *a{k}]}}\n" for k in range(25))


@pytest.mark.parametrize(
    "text",
    [
        nested_loops("10 ** 30"),
        nested_loops(*[10] * 12),
        nested_loops("10 ** 5", "k0"),
        "steps:\n  - &a0 {sleep_ns: 1}\n" + DOUBLING_ALIASES,
        "steps: " + "[" * 100_000,
        "let: {a: 9 ** 9 ** 9}",
        "let: {a: 1 << 10 ** 12}",
        "let: {a: " + "1 + " * 5000 + "1}",
        "let: {a: uniform(10 ** 12)}",
        "let:\n  a: full((10 ** 5, 1), 1) * arange(10 ** 5)",
        "steps:\n  - let: {a: 3}\n  - {for: k in range(99), let: {a: a * a}}",
        "steps: [{for: k in range(10 ** 5), event: e, count: 4096}]",
    ],
    ids=range(12),
)
def test_expansion_past_a_limit_is_refused_without_doing_it(sim, write, text):
    assert re.search(r"case\.yaml:\d+: .*limit of", refusal(write(text), sim, mgsim.LimitError))


def test_the_count_of_steps_is_exact_where_the_estimate_misses(sim, write, monkeypatch):
    monkeypatch.setattr(limits, "STEPS", 100)
    assert "limit of 100 steps" in refusal(write(nested_loops(50, "90 * (k0 < 2)")), sim, mgsim.LimitError)


def test_a_rare_long_loop_is_not_taken_for_the_rule(play):
    assert play(nested_loops(2000, "2000 * (k0 == 1000)")).now_ns >= 2000


def test_a_file_past_the_limit_is_not_parsed(sim, write, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1 << 20)
    assert "limit of 1,048,576 bytes" in refusal(write("#" * (1 << 20)), sim, mgsim.LimitError)


ODD_TOKENS = [
    *("", "-1", "0", "0.5", "1e999", "nan", "1 << 70", "null", "true", "all", "gpu", "device", "'a'", "é", "\0"),
    *("[", "]", "{", "}", "(", ",", ":", "- ", "@", "*a", "&a ", "[]", "{}", "[[1], 2]", "range(0)", "arange(3)"),
    *("local(4)", "struct()", "bytes('')", "float16(1)", "x.shape", "lane", "done", "kernels", "steps", "\n"),
]


@pytest.mark.parametrize("name", ["prelude", "overlap", "halo_exchange"])
def test_a_damaged_scenario_is_planned_or_refused_by_an_error(write, tmp_path, name):
    (tmp_path / "kernels").symlink_to(CONF_DIR / "scenario/kernels")
    if name == "prelude":
        text = "version: 1\n" + PRELUDE + "\n".join(line for line, _ in MISTAKES[26:31]).replace("saxpi", "saxpy")
    else:
        text = (CONF_DIR / f"scenario/{name}.yaml").read_text().replace("132 * 2048", "64").replace("512", "8")
    tokens, rng = re.findall(r"\w+|\s+|.", text), random.Random(name)
    sim, path, refused = mgsim.Simulator(num_gpus=2), tmp_path / "damaged.yaml", 0
    for _ in range(ROUNDS := 100):
        damaged = list(tokens)
        for _ in range(rng.randint(1, 2)):
            damaged[rng.randrange(len(tokens))] = rng.choice(rng.choice([ODD_TOKENS, tokens]))
        path.write_text("".join(damaged), encoding="utf-8")
        try:
            scenario = load(path)
            scenario.plan(sim, Result({key: parameter.default for key, parameter in scenario.parameters.items()}))
        except mgsim.Error as error:
            assert "damaged.yaml" in str(error)
            refused += 1
    assert ROUNDS // 2 < refused <= ROUNDS
