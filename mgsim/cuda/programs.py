"""Looks at a program before it runs: which libraries it needs, and whether mgsim can stand in for them."""

from __future__ import annotations

import mmap
import shutil
import warnings
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from mgsim.cuda.libraries import LIBRARIES, Library
from mgsim.errors import MgsimWarning, UnsupportedError, UsageError
from mgsim.ptx import fatbin

_IN_THE_STATIC_RUNTIME = b"CUDA driver version is insufficient for CUDA runtime version"
_NEED_A_DRIVER = ("libcuda.", "libcublas", "libcudnn", "libcufft", "libcurand", "libcusolver", "libcusparse", "libnpp")


@dataclass(frozen=True)
class Program:
    path: Path
    libraries: tuple[Library, ...]
    """All of them for a script, or for any other program that does not name its CUDA runtime itself."""
    has_fixed_path: bool = False
    """Whether the loader would look in the program's own list of folders first."""


def examine(command: str) -> Program:
    if (found := shutil.which(command)) is None:
        local = Path(command)
        if local.suffix in (".cu", ".cpp"):
            raise UsageError(f"{command} is source code: build it with nvcc -cudart shared, and run the program")
        hint = "" if not local.is_file() else f"; try ./{command}" if shutil.which(f"./{command}") else " that may run"
        raise UsageError(f"there is no program {command}{hint}")
    path, everything = Path(found).absolute(), tuple(LIBRARIES.values())
    with path.open("rb") as file:
        try:
            tags = [tag for part in ELFFile(file).iter_segments("PT_DYNAMIC") for tag in part.iter_tags()]
        except ELFError:
            return Program(path, everything)
        needed = [tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"]
        _check(command, needed, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    if not any(name.startswith("libcudart") for name in needed):
        return Program(path, everything)
    libraries = tuple(LIBRARIES[name] for name in needed if name in LIBRARIES)
    return Program(path, libraries, any(tag.entry.d_tag == "DT_RPATH" for tag in tags))


def _check(command: str, needed: list[str], image: mmap.mmap) -> None:
    if not any(name.startswith("libcudart") for name in needed) and image.find(_IN_THE_STATIC_RUNTIME) >= 0:
        raise UnsupportedError(
            f"{command} has the CUDA runtime linked statically: link it again with nvcc -cudart shared "
            "(in CMake, CMAKE_CUDA_RUNTIME_LIBRARY=Shared)"
        )
    for name in needed:
        if name.startswith(("libcudart", "libnccl")) and name not in LIBRARIES:
            raise UnsupportedError(f"{command} needs {name}, and mgsim has {', '.join(LIBRARIES)}: build it for those")
        if name.startswith(_NEED_A_DRIVER):
            warnings.warn(f"{command} uses {name}, whose calls mgsim does not simulate", MgsimWarning, stacklevel=2)
    if (units := list(fatbin.containers(image, command))) and not any(units):
        raise UnsupportedError(
            f"{command} holds no PTX, and mgsim cannot run machine code: build it with nvcc -arch=sm_NN, "
            "or add -gencode arch=compute_NN,code=compute_NN"
        )
