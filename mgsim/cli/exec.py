"""`mgsim exec`: runs a CUDA program on the drop-in libraries. `embedded` is the half inside the program."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import pickle
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

from mgsim import MgsimWarning, Simulator, cache
from mgsim.cli import embedded
from mgsim.cli.application import run_application
from mgsim.cli.jobs import Job
from mgsim.config import machine_from
from mgsim.cuda.building import install
from mgsim.cuda.headers import NCCL_INCLUDE, wheel_file
from mgsim.cuda.libraries import NCCL
from mgsim.cuda.options import ExecOptions
from mgsim.cuda.programs import Program, examine
from mgsim.errors import UnsupportedError, UsageError
from mgsim.report.files import SUMMARY

_SHOW_AND_RUN_NOTHING = {"-h", "--help", "--hydra-help", "-c", "--cfg", "-i", "--info"}
_SIGNAL_STATUS = 128
_STDOUT_FILE = "stdout.txt"


def main(arguments: list[str]) -> int:
    if arguments in (["--nvcc"], ["--nccl-flags"]):
        print(shlex.join(_nvcc_command() if arguments == ["--nvcc"] else _nccl_flags()))
        return 0
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options, command = arguments[:split], arguments[split + 1 :]
    if _SHOW_AND_RUN_NOTHING.intersection(options):
        return run_application("exec", "exec", print, options)
    if not command:
        raise UsageError("the program comes after `--`: mgsim exec [-m] [KEY=VALUE ...] -- PROGRAM [ARGS ...]")
    if sys.platform != "linux":
        raise UnsupportedError("mgsim exec needs Linux")
    source = Path("/dev/stdin").resolve()
    stdin = source if source.is_file() else None
    work = functools.partial(_run_program, examine(command[0]), command, stdin)
    with contextlib.redirect_stdout(sys.stderr):
        return run_application("exec", "exec", work, options, subject=[*command, str(stdin)])


def _nvcc_command() -> list[str]:
    """The wheels lack the name that `-cudart shared` looks for, and with `-cudart none` nvcc links no device code."""
    folder = cache.folder_with("libcudart.so", wheel_file("lib/libcudart.so.13").read_bytes())
    return [str(wheel_file("bin/nvcc")), "-cudart", "shared", f"-L{folder}"]


def _nccl_flags() -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = cache.folder_with(NCCL.soname, install(NCCL, Path(scratch), embedded.__name__).read_bytes())
    return [f"-I{NCCL_INCLUDE}", f"-L{folder}", f"-l:{NCCL.soname}"]


def _run_program(program: Program, command: list[str], stdin: Path | None, job: Job) -> None:
    """The jobs of a sweep each read the whole of `stdin`, and print their output in one piece."""
    job.info["command"] = command
    named = [str(program.path), *command[1:], str(stdin or "")]
    job.inputs.update(Path(each).absolute() for each in named if os.path.isfile(each))
    with _environment(program, job) as environment, contextlib.ExitStack() as files:
        source = files.enter_context(stdin.open("rb")) if job.in_sweep and stdin else None
        sink = files.enter_context((job.staging / _STDOUT_FILE).open("w+b")) if job.in_sweep else None
        folder = job.hydra.runtime.cwd
        with subprocess.Popen(
            command, executable=program.path, stdin=source, stdout=sink, cwd=folder, env=environment
        ) as process:
            try:
                status = process.wait()
            except KeyboardInterrupt:
                process.send_signal(signal.SIGINT)
                process.wait()
                raise
        if sink:
            sink.seek(0)
            shutil.copyfileobj(sink, files.enter_context(open(1, "wb", closefd=False)))
    _conclude(job, command[0], status)


@contextlib.contextmanager
def _environment(program: Program, job: Job) -> Iterator[dict[str, str]]:
    request = embedded.Request(
        machine_from(job.config),
        ExecOptions.from_config(job.config),
        job.folder,
        job.staging,
        job.info,
        job.machine_overrides() if job.options.save_scenario else None,
        job.in_sweep,
    )
    with tempfile.TemporaryDirectory(prefix="mgsim") as folder:
        libraries = [str(install(library, Path(folder), embedded.__name__)) for library in program.libraries]
        Path(folder, "request").write_bytes(pickle.dumps(request))
        environment = {
            **os.environ,
            embedded.REQUEST_VARIABLE: os.path.join(folder, "request"),
            "MGSIM_EXEC_PYTHON": sys.executable,
            "MGSIM_EXEC_PATH": os.pathsep.join(map(os.path.abspath, [*sys.path, str(cache.PACKAGE.parent)])),
        }
        for name, first in (("LD_LIBRARY_PATH", [folder]), ("LD_PRELOAD", libraries * program.has_fixed_path)):
            if first:
                environment[name] = os.pathsep.join(filter(None, [*first, environment.get(name)]))
        yield environment


def _conclude(job: Job, name: str, status: int) -> None:
    job.info["exit_status"] = status if status >= 0 else _SIGNAL_STATUS - status
    if status < 0:
        job.fail("failed", f"{name} was ended by signal {-status} ({signal.strsignal(-status)})")
    elif status:
        job.fail("failed", f"{name} exited with status {status}")
    if not (job.staging / SUMMARY).exists():
        job.sim = Simulator.from_config(job.config)
        problem = f"{name} left no results: it did not load a shared CUDA runtime, or did not end by exit()"
        warnings.warn(problem, MgsimWarning, stacklevel=2)
        return
    if not status and (code := json.loads((job.staging / SUMMARY).read_bytes())["sticky_error"]):
        job.fail("failed", f"{name} exited with status 0, but its GPU work ended in {code}")
    if not job.in_sweep:
        print(f"Outputs are in {job.folder}")
