"""The types, constants and prototypes of a CUDA version, from the headers of NVIDIA's CUDA 13 wheel.

Handles and `void *` become integers, which is how the rest of the package wants them.
"""

from __future__ import annotations

import copy
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pycparser import CParser, c_ast, c_generator

from mgsim.errors import ToolError
from mgsim.ptx.toolkit import wheel_files

HERE = Path(__file__).parent
NCCL_INCLUDE = HERE / "include"
_KNOWN = "typedef int size_t; typedef int uintptr_t;"
_REWRITES = (
    (r"typedef\s+(const\s+)?struct\s+\w+\s*\*", "typedef uintptr_t "),
    (r"(const\s+)?\bvoid\s*\*", "uintptr_t "),
    (r"sizeof\(cudaLaunchAttributeID\)", "4"),
)
_FLAG = re.compile(r"^#define (cuda\w+|NCCL_\w+) (0x[0-9a-fA-F]+|\d+)$", re.MULTILINE)
_DROPPED_PROPERTIES = {
    "maxGridSize": ["clockRate"],
    "texturePitchAlignment": ["deviceOverlap"],
    "multiProcessorCount": ["kernelExecTimeoutEnabled"],
    "canMapHostMemory": ["computeMode"],
    "maxTexture1DMipmap": ["maxTexture1DLinear"],
    "unifiedAddressing": ["memoryClockRate"],
    "hostNativeAtomicSupported": ["singleToDoublePrecisionPerfRatio"],
    "cooperativeLaunch": ["cooperativeMultiDeviceLaunch"],
}
"""The integers of cudaDeviceProp that CUDA 13 has dropped, under the field that they followed."""
_LAST_PROPERTY = {11: "reservedSharedMemPerBlock", 12: "unifiedFunctionPointers"}


@dataclass(frozen=True)
class Header:
    types: str
    flags: str
    """The `#define`s of integers."""
    prototypes: dict[str, str]


def wheel_file(name: str) -> Path:
    if not (found := wheel_files(f"cu13/{name}")):
        raise ToolError(f"{name} of NVIDIA's CUDA 13 wheels is missing: pip install 'cuda-toolkit[cudart,nvcc]==13.*'")
    return found[0]


def run_compiler(compiler: list[str], *arguments: str | Path) -> str:
    done = subprocess.run([*compiler, *map(str, arguments)], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ToolError(f"{compiler[0]} has failed to build mgsim's CUDA libraries:\n{done.stderr[-4000:]}")
    return done.stdout


def read_header(compiler: list[str], major: int) -> Header:
    text = _preprocessed(compiler, major, "-P")
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    types, prototypes, written = [], {}, c_generator.CGenerator().visit
    for node in CParser().parse(_KNOWN + text).ext[_KNOWN.count(";") :]:
        if isinstance(node, c_ast.Decl) and isinstance(node.type, c_ast.FuncDecl):
            node.storage = []
            prototypes[node.name] = written(node)
        elif isinstance(node, c_ast.Decl | c_ast.Typedef):
            types.append(written(node))
            if isinstance(node.type, c_ast.Struct) and node.type.name == "cudaDeviceProp":
                types += [written(_older_properties(node.type, older)) for older in _LAST_PROPERTY]
    flags = [match[0] for match in _FLAG.finditer(_preprocessed(compiler, major, "-dM"))]
    return Header(";\n".join([*types, ""]), "\n".join([*sorted(flags), ""]), prototypes)


def _preprocessed(compiler: list[str], major: int, option: str) -> str:
    with tempfile.TemporaryDirectory() as empty:
        for name in ("limits.h", "stddef.h", "stdlib.h", "stdint.h"):
            Path(empty, name).touch()
        folders = [f"-I{folder}" for folder in (empty, wheel_file("include"))]
        macros = ["-D__attribute__(x)=", "-D__inline__=", f"-DCUDA_MAJOR={major}"]
        files = "-include", NCCL_INCLUDE / "nccl.h", HERE / "declarations.h"
        return run_compiler(compiler, "-E", option, "-nostdinc", *folders, *macros, *files)


def _older_properties(newest: c_ast.Struct, major: int) -> c_ast.Struct:
    fields, integer = [], next(field for field in newest.decls if field.name == "warpSize")
    for field in newest.decls:
        fields.append(field)
        for name in _DROPPED_PROPERTIES.get(field.name, ()):
            fields.append(dropped := copy.deepcopy(integer))
            dropped.name = dropped.type.declname = name
        if field.name == _LAST_PROPERTY[major]:
            break
    return c_ast.Struct(f"cudaDeviceProp{major}", fields)
