"""Streams against chunk size, for a fixed amount of data, issued depth-first and breadth-first."""

from matplotlib.figure import Figure

from experiments.studies.study import Study, lines, panels


def run(study: Study) -> Figure:
    elements = study.size(1 << 20, 1 << 12)
    runs = study.sweep(
        "scenario=overlap",
        "scenario.order=depth_first,breadth_first",
        f"scenario.streams={study.size('1,2,4', '4')}",
        f"scenario.chunks={study.size('1,2,4,8,16,32', '4')}",
        f'scenario.chunk_elements="{elements} // ${{scenario.chunks}}"',
        "scenario.passes=2",
    )
    runs["chunk_kib"] = 4 * elements / runs["scenario.chunks"] / 1024
    figure, axes = panels(2, sharey=True)
    for panel, (order, part) in zip(axes, runs.groupby("scenario.order", sort=False), strict=True):
        labels = {"title": order.replace("_", "-"), "xlabel": "chunk size (KiB)", "ylabel": "makespan (µs)"}
        lines(panel, part, "chunk_kib", "makespan_us", "scenario.streams", "streams: {}", **labels)
    axes[0].set_ylim(0, 1.08 * runs["makespan_us"].max())
    return figure
