"""Compare simulated with measured kernel times, and rewrite the tables and the plot of docs/accuracy.md."""

from __future__ import annotations

import argparse
import csv
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parents[1]
SILICON, DOCS = ROOT / "tests" / "silicon", ROOT / "docs"
sys.path.insert(0, str(SILICON))

from check import judge, summarise  # noqa: E402
from harness import find_cases  # noqa: E402

FAR_OFF = 0.35


class Suite(NamedTuple):
    pattern: str
    gpu: str
    title: str


SUITES = {
    "workloads": Suite("workloads/", "h100", "Tuning set, H100"),
    "untuned": Suite("untuned/", "h100", "Untuned set, H100"),
    "untuned_h200": Suite("untuned/", "h200", "Untuned set, H200"),
}


class Result(NamedTuple):
    suite: str
    launch: str
    measured_ns: float
    simulated_ns: float

    @property
    def error(self) -> float:
        return self.simulated_ns / self.measured_ns - 1


def run(name: str) -> Iterator[Result]:
    suite = SUITES[name]
    options = argparse.Namespace(gpu=suite.gpu, mode="timing", override=[], min_right=100, min_speed=0)
    options.max_time = options.max_timeline = None
    verdicts = []
    for case in find_cases(SILICON, [suite.pattern], suite.gpu):
        verdicts.append(verdict := judge(case, options))
        if verdict.problems:
            sys.exit(f"{case.name} is wrong: {verdict.problems[0]}")
        print(name, case.name, flush=True)
        recorded = np.load(case.recording)
        for launch, error in verdict.duration_errors.items():
            measured = float(np.median(recorded[f"duration_ns:{launch}"]))
            yield Result(
                name, f"{case.name.rpartition('/')[2]}: {launch}", round(measured), round(measured * (1 + error))
            )
    print(name, summarise(verdicts, options)[0], flush=True)


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def summary_table(results: list[Result]) -> str:
    rows = []
    for name, suite in SUITES.items():
        if (errors := np.abs([result.error for result in results if result.suite == name])).size:
            shares = (f"{figure:.1%}" for figure in (errors.mean(), np.median(errors), errors.max()))
            rows.append([suite.title, str(errors.size), *shares, str((errors > FAR_OFF).sum())])
    return table(["Set", "Launches", "Mean error", "Median", "Worst", f"Off by over {FAR_OFF:.0%}"], rows)


def launch_table(results: list[Result], names: list[str]) -> str:
    cells: dict[str, dict[str, list[str]]] = {}
    for result in results:
        if result.suite in names:
            times = [f"{ns / 1e3:.1f}" for ns in (result.measured_ns, result.simulated_ns)]
            cells.setdefault(result.launch, {})[result.suite] = [*times, f"{result.error:+.0%}"]
    header = [text for name in names for text in (f"{SUITES[name].gpu.upper()} µs", "mgsim µs", "Error")]
    rows = [[launch, *(cell for name in names for cell in own.get(name, [""] * 3))] for launch, own in cells.items()]
    return table(["Case: launch", *header], rows)


def plot(results: list[Result], path: Path) -> None:
    figure = Figure(figsize=(6, 5.6), layout="constrained")
    axes = figure.subplots()
    times = np.array([(result.measured_ns, result.simulated_ns) for result in results]) / 1e3
    ends = np.array([times.min() / 1.3, times.max() * 1.3])
    axes.fill_between(ends, ends * (1 - FAR_OFF), ends * (1 + FAR_OFF), color="0.92", label=f"within {FAR_OFF:.0%}")
    axes.plot(ends, ends, color="0.5", linewidth=0.8)
    for (name, suite), marker in zip(SUITES.items(), "o^x", strict=True):
        axes.scatter(*times[[result.suite == name for result in results]].T, s=18, marker=marker, label=suite.title)
    axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends, xlabel="measured (µs)", ylabel="simulated (µs)")
    axes.legend()
    figure.savefig(path, dpi=110)


def read_results(path: Path) -> list[Result]:
    if not path.exists():
        return []
    with path.open(newline="") as file:
        return [Result(suite, launch, int(real), int(ours)) for suite, launch, real, ours in list(csv.reader(file))[1:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="*", choices=SUITES, default=list(SUITES), help="the others keep their rows")
    parser.add_argument("--folder", type=Path, default=DOCS, help="where accuracy.md, .csv and .png go")
    options = parser.parse_args()
    fresh = [result for name in options.suites for result in run(name)]
    kept = [result for result in read_results(DOCS / "accuracy.csv") if result.suite not in options.suites]
    results = sorted(kept + fresh, key=lambda result: list(SUITES).index(result.suite))
    with (options.folder / "accuracy.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([Result._fields, *results])
    plot(results, options.folder / "accuracy.png")
    tables = {
        "summary": summary_table(results),
        "workloads": launch_table(results, ["workloads"]),
        "untuned": launch_table(results, ["untuned", "untuned_h200"]),
    }
    page = (DOCS / "accuracy.md").read_text(encoding="utf-8")
    page = re.sub(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", lambda m: f"{m[1]}{tables[m[2]]}\n{m[3]}", page, flags=re.S)
    (options.folder / "accuracy.md").write_text(page, encoding="utf-8")
    print(tables["summary"])


if __name__ == "__main__":
    main()
