"""Times the PTX front end on the reference programs, and on a made-up module of 20,000 lines."""

import time
from pathlib import Path

from mgsim import ptx

SILICON = Path(__file__).parents[1] / "tests" / "silicon"
LINES = 20_000
RUNS = 5


def long_module() -> str:
    """Every line has a new register and a new literal, so memoising operands helps least."""
    body = "".join(f"mad.lo.s32 %r{line + 1}, %r{line}, {line}, %r0;\n" for line in range(LINES))
    return f".version 8.0\n.target sm_90\n.entry k()\n{{\n.reg .b32 %r<{LINES + 1}>;\n{body}}}\n"


def measure(texts: list[str], name: str) -> tuple[float, int]:
    """Parsing is memoised by text and name, so each run needs a name of its own."""
    start = time.process_time()
    functions = [function for text in texts for function in ptx.parse(text, name).functions.values()]
    statements = sum(len(function.body.statements) for function in functions if function.parse_body)
    return time.process_time() - start, statements


def main() -> None:
    reference = [path.read_text() for path in sorted(SILICON.rglob("*.ptx"))]
    for title, texts in {"reference programs": reference, "long module": [long_module()]}.items():
        seconds, statements = min(measure(texts, f"run{run}.ptx") for run in range(RUNS))
        print(f"{title}: {statements} statements in {seconds:.2f} s, {seconds / statements * 1e6:.0f} µs each")


if __name__ == "__main__":
    main()
