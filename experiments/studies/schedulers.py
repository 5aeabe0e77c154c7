"""Warp schedulers against the size of the L1, on a kernel whose warps compete for it."""

from matplotlib.figure import Figure

from experiments.studies.study import Study, lines, panels

SCHEDULER, SIZE = "gpu.timing.warp_scheduler.name", "gpu.timing.l1.size_bytes"


def run(study: Study) -> Figure:
    runs = study.sweep(
        "scenario=benchmarks/row_sums",
        f"{SCHEDULER}={study.size('lrr,gto,two_level', 'lrr,gto')}",
        f"{SIZE}=" + ",".join(str(kib << 10) for kib in study.size((48, 64, 96, 128, 192, 256, 384), (64,))),
        "gpu.num_sms=16",
        f"scenario.scale={study.size(0.5, 0.02)}",
    )
    runs["l1_kib"], runs["kernel_us"] = runs[SIZE] / 1024, runs["kernel_ns"] / 1000
    figure, (left, right) = panels(2)
    xlabel = "L1 with shared memory (KiB)"
    lines(left, runs, "l1_kib", "kernel_us", SCHEDULER, xlabel=xlabel, ylabel="kernel time (µs)")
    lines(right, runs, "l1_kib", "statistics.l1_hit_rate_pct", SCHEDULER, xlabel=xlabel, ylabel="L1 hit rate (%)")
    return figure
