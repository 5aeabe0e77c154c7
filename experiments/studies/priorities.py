"""The latency of short requests beside a long job, with and without priority, against the length of its blocks."""

import pandas as pd
from matplotlib.figure import Figure

from experiments.studies.study import Study, lines, operations, panels

JOB_US = 4000


def run(study: Study) -> Figure:
    runs = study.sweep(
        "scenario=priorities",
        "scenario.priority=0,-1",
        f"scenario.job_waves={study.size('20,40,80,160,320', '160')}",
        f"scenario.requests={study.size(100, 4)}",
        "scenario.request_elements=2048",
        f"scenario.job_ns={JOB_US * 1000}",
    )
    latencies = [_latencies_us(job) for _, job in runs.iterrows()]
    runs["p99_us"] = [each.quantile(0.99) for each in latencies]
    runs["block_us"] = JOB_US / runs["scenario.job_waves"]
    runs["requests"] = runs["scenario.priority"].map({0: "same priority", -1: "higher priority"})
    figure, (left, right) = panels(2)
    labels = {"xlabel": "duration of the job's blocks (µs)", "ylabel": "99th percentile of latency (µs)"}
    lines(left, runs, "block_us", "p99_us", "requests", **labels)
    left.set(ylim=(runs["p99_us"].min() / 2, 2 * JOB_US), yscale="log")
    for index, job in runs[runs["block_us"] == 25].iterrows():
        right.ecdf(latencies[index], label=job["requests"])
    right.set(xscale="log", xlabel="latency (µs), beside blocks of 25 µs", ylabel="share of requests")
    print(runs.pivot(index="block_us", columns="requests", values="p99_us").round(1))
    return figure


def _latencies_us(job: pd.Series) -> pd.Series:
    requests = operations(job).query("name == 'request'")
    return (requests["end_ns"] - requests["issued_ns"]) / 1000
