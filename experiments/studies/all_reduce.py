"""A training step whose all-reduces overlap with the backward pass, against one in which they follow it."""

import pandas as pd
from matplotlib.figure import Figure

from experiments.studies.study import Study, lines, operations, panels

MIB = 1 << 20


def run(study: Study) -> Figure:
    runs = study.sweep(
        "scenario=data_parallel",
        "scenario.overlap=false,true",
        "scenario.layer_bytes=" + ",".join(str(mib * MIB) for mib in study.size((25, 100, 200, 400, 800), (200,))),
        f"scenario.layers={study.size(24, 3)}",
        f"num_gpus={study.size(8, 2)}",
    )
    runs["layer_mib"] = runs["scenario.layer_bytes"] / MIB
    runs["step_ms"] = runs["makespan_ns"] / 1e6
    runs["backward_ms"] = [_backward_ms(job) for _, job in runs.iterrows()]
    runs["all-reduce"] = runs["scenario.overlap"].map({False: "after the backward pass", True: "overlapped"})
    figure, (left, right) = panels(2)
    xlabel = "gradients of a layer (MiB)"
    lines(left, runs, "layer_mib", "step_ms", "all-reduce", xlabel=xlabel, ylabel="training step (ms)")
    lines(right, runs, "layer_mib", "backward_ms", "all-reduce", xlabel=xlabel, ylabel="a layer's backward kernel (ms)")
    print(runs.pivot(index="layer_mib", columns="all-reduce", values=["step_ms", "backward_ms"]).round(2).to_string())
    return figure


def _backward_ms(job: pd.Series) -> float:
    return operations(job).query("name == 'backward'")["duration_ns"].mean() / 1e6
