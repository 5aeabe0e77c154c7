"""Occupancy against the block size, and the architecture for which ptxas counts registers."""

from pathlib import Path

from matplotlib.figure import Figure

from experiments.studies.study import Study, lines, panels

SCENARIO = Path(__file__).with_name("gravity.yaml")
SM, BLOCK = "gpu.occupancy_sm_number", "scenario.block"


def run(study: Study) -> Figure:
    runs = study.sweep(
        f'scenario_file="{SCENARIO}"',
        f"{SM}={study.size('75,80,90', '75,90')}",
        f"{BLOCK}={study.size('32,64,128,256,384,512,768,1024', '256')}",
        f"scenario.threads_per_sm={study.size(3072, 32)}",
    )
    runs["build"] = [
        f"sm_{sm}: {registers} registers" for sm, registers in zip(runs[SM], runs["registers"], strict=True)
    ]
    runs["kernel_us"] = runs["kernel_ns"] / 1000
    figure, (left, right) = panels(2)
    occupancy = "statistics.theoretical_occupancy_pct"
    lines(left, runs, BLOCK, occupancy, "build", xlabel="threads in a block", ylabel="theoretical occupancy (%)")
    lines(right, runs, BLOCK, "kernel_us", "build", xlabel="threads in a block", ylabel="kernel time (µs)")
    return figure
