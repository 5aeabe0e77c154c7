"""Strong scaling of the stencil over topologies, with the host's costs and without."""

from matplotlib.figure import Figure

from experiments.studies.study import Study, lines, panels

HOSTS = {
    "one host thread issues all work": [],
    "issuing costs nothing": [f"host.{call}_ns=0" for call in ("launch", "copy", "record", "wait")],
}


def run(study: Study) -> Figure:
    figure, axes = panels(2)
    for number, (title, host) in enumerate(HOSTS.items()):
        runs = study.sweep(
            "scenario=halo_exchange",
            f"topology={study.size('nvswitch,dgx1,pcie', 'pcie')}",
            f"num_gpus={study.size('1,2,4,8', '2')}",
            f"scenario.rows={study.size(128, 8)}",
            f"scenario.width={study.size(8192, 64)}",
            "scenario.iterations=3",
            "gpu.num_sms=4",  # so that a grid which is quick to simulate keeps a GPU busy
            *host,
            name=f"host{number}",
        )
        lines(
            axes[number],
            runs,
            "num_gpus",
            "makespan_us",
            "topology",
            title=title,
            xlabel="GPUs",
            ylabel="makespan (µs)",
        )
    return figure
