"""python -m experiments.studies NAME: runs a study's sweeps, and draws its figure."""

import argparse
import importlib
from pathlib import Path

from experiments.studies import STUDIES
from experiments.studies.study import Study


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.studies", description=__doc__)
    parser.add_argument("names", nargs="+", choices=STUDIES, metavar="NAME", help=", ".join(STUDIES))
    parser.add_argument("--small", action="store_true", help="a few small jobs, to try the study out")
    parser.add_argument("--out", type=Path, default=Path("outputs/studies"), help="gets NAME.png and the sweeps")
    options = parser.parse_args(arguments)
    for name in options.names:
        figure = importlib.import_module(f"experiments.studies.{name}").run(Study(options.out / name, options.small))
        figure.savefig(options.out / f"{name}.png", dpi=90)
        print(f"The figure is {options.out / name}.png")


if __name__ == "__main__":
    main()
