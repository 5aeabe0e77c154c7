"""python run_page.py PAGE: runs a Markdown page's examples in order, in the current folder, until one fails.

| Block | Is |
|---|---|
| after a line `<!-- not run: WHY -->` | left out |
| after text that ends in "as `FILE`:" | saved as that file |
| `python` | run, with the names of the page's earlier blocks |
| `sh` | run, unless it installs, tests or measures: CI and other tests do that |
| `yaml` that starts with a `version` | run as a scenario |
| any other | only shown |
"""

import re
import shlex
import subprocess
import sys
import types
from pathlib import Path

from mgsim.cli import main

BLOCK = re.compile(
    r"(?:as\s+`(?P<file>[^`\s]+)`:\n\n|(?P<skip><!-- not run[^\n]*-->)\n+)?^```(?P<language>\w*)\n(?P<text>.*?)^```$",
    re.DOTALL | re.MULTILINE,
)
DONE_ELSEWHERE = re.compile(r"\b(pip|uv|git|pytest|ruff|experiments|check\.py|record\.py)\b|\.ci/run")
NEEDS_A_SHELL = re.compile(r"[|&;<>$]|^(?!mgsim (?!exec))", re.MULTILINE)


def run_commands(text: str) -> None:
    """Plain calls of mgsim stay in this process, which saves starting it for each."""
    lines = [line for line in text.replace("\\\n", " ").splitlines() if line.strip() and not line.startswith("#")]
    if any(map(NEEDS_A_SHELL.search, lines)):
        define = f'mgsim() {{ {shlex.quote(sys.executable)} -m mgsim "$@"; }}\n'
        subprocess.run(["bash", "-ec", define + text], check=True)
        return
    for line in lines:
        if status := main(shlex.split(line, comments=True)[1:]):
            sys.exit(f"exit status {status}: {line}")


def run_page(page: Path) -> None:
    program = sys.modules["__main__"] = types.ModuleType("__main__")
    sys.path.insert(0, str(Path.cwd()))
    for number, block in enumerate(BLOCK.finditer(page.read_text(encoding="utf-8"))):
        language, text = block["language"], block["text"]
        if block["skip"]:
            continue
        if block["file"]:
            save(block["file"], text)
        elif language == "python":
            program.__file__ = save(f"example{number}.py", text)
            exec(compile(text, program.__file__, "exec"), vars(program))
        elif language in ("sh", "bash") and not DONE_ELSEWHERE.search(text):
            run_commands(text)
        elif language == "yaml" and text.startswith("version:"):
            run_commands(f"mgsim run scenario_file={save(f'example{number}.yaml', text)}")


def save(name: str, text: str) -> str:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return name


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
