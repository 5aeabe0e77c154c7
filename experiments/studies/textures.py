"""Rebinding a texture while launches that read it are in flight, against waiting for each launch first."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.studies.study import Study, operations, panels


def run(study: Study) -> Figure:
    runs = study.sweep(
        "scenario=texture_rebind",
        "scenario.wait_between=false,true",
        "scenario.images=6",
        f"scenario.width={study.size(1024, 32)}",
        f"scenario.height={study.size(1024, 4)}",
    )
    figure, axes = panels(2, sharex=True, sharey=True)
    for panel, (_, job) in zip(axes, runs.iterrows(), strict=True):
        _timeline(panel, operations(job))
        title = "the host waits before it rebinds" if job["scenario.wait_between"] else "rebinding in flight"
        panel.set(title=f"{title}: {job['makespan_us']:.0f} µs", xlabel="time (µs); a colour for each image")
    axes[0].invert_yaxis()
    return figure


def _timeline(axes: Axes, table: pd.DataFrame) -> None:
    binds = table.query("kind == 'bind'")
    colours = {f"image: {texture}": f"C{number}" for number, texture in enumerate(binds["texture"])}
    axes.scatter(binds["start_ns"] / 1000, ["bind"] * len(binds), c=list(colours.values()), marker="v")
    for launch in table.query("kind == 'kernel'").itertuples():
        colour = colours.get(launch.textures, "lightgrey")
        axes.barh(launch.stream, launch.duration_ns / 1000, left=launch.start_ns / 1000, height=0.6, color=colour)
