"""An Optuna search for the quickest way to pipeline a fixed amount of data."""

from matplotlib.figure import Figure

from experiments.studies.study import Study, panels

KEYS = ["scenario.streams", "scenario.chunks", "scenario.order", "scenario.block"]


def run(study: Study) -> Figure:
    runs = study.sweep(
        "hydra/sweeper=optuna",
        f"hydra.sweeper.n_trials={study.size(30, 2)}",
        "hydra.sweeper.n_jobs=1",
        "hydra.sweeper.sampler.seed=1",
        "scenario=overlap",
        "scenario.streams=range(1,16)",
        f"scenario.chunks=range(1,{study.size(32, 4)})",
        "scenario.order=choice(depth_first,breadth_first)",
        "scenario.block=choice(64,128,256,512,1024)",
        f'scenario.chunk_elements="ceil_div({study.size(1 << 20, 1 << 12)}, ${{scenario.chunks}})"',
        "scenario.passes=2",
    )
    figure, (left, right) = panels(2, sharey=True)
    left.plot(runs.index + 1, runs["makespan_us"], "o", label="trial")
    left.step(runs.index + 1, runs["makespan_us"].cummin(), where="post", label="best so far")
    left.set(xlabel="trial", ylabel="makespan (µs)", ylim=(0, None))
    left.legend(frameon=False)
    dots = right.scatter(runs["scenario.chunks"], runs["makespan_us"], c=runs["scenario.streams"])
    right.set(xlabel="chunks")
    figure.colorbar(dots, label="streams")
    print(runs.nsmallest(5, "makespan_us")[[*KEYS, "makespan_us"]].to_string())
    return figure
