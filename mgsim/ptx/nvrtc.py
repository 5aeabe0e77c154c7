"""Compiles CUDA C++ to PTX with the NVRTC of NVIDIA's wheel. Results are cached by content."""

from __future__ import annotations

import ctypes
import functools
import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from mgsim import cache
from mgsim.config.tools import NvrtcConfig
from mgsim.errors import Place, ToolError
from mgsim.ptx import toolkit
from mgsim.support.background import interruptibly

STANDARD_HEADERS = Path(__file__).with_name("standard_headers.h")
_C_HEADERS = "assert float inttypes limits math stdbool stddef stdint stdio stdlib string".split()  # noqa: SIM905
_LIBCUDACXX_HEADERS = ("array", "limits", "tuple", "type_traits", "utility")
_OLDEST_TARGET = 75
_INCLUDE = re.compile(rb'^\W{0,3}[ \t]*#[ \t]*include[ \t]*(?:["<]([^">\n\0]+)|\w)', re.MULTILINE)
_FIRST_ERROR = re.compile(r"^(.+)\((\d+)\): (?:catastrophic )?error", re.MULTILINE)
# Options that change the PTX of files that do not need them, so each is added only when NVRTC complains.
_REMEDIES = {
    r'device-side kernel launch|separate compilation|identifier "cuda\w+" is undefined': (
        "-rdc=true",
        "--pre-include=cuda_device_runtime_api.h",
    ),
    r"-default-device": ("-default-device",),
    r"--device-int128": ("--device-int128",),
}
_SHOWN_LINES = 40


def _included(source: bytes, folder: Path, search: Sequence[Path], seen: set[Path]) -> Iterator[Path | None]:
    """The user's headers that the source may include. None stands for one that a macro names."""
    for name in _INCLUDE.findall(source):
        if not name:
            yield None
        for path in ((place / os.fsdecode(name)).resolve() for place in (folder, *search)):
            if path not in seen and os.path.isfile(path):
                seen.add(path)
                yield path
                yield from _included(path.read_bytes(), path.parent, search, seen)


def _search_path(name: str | Path, config: NvrtcConfig) -> list[Path]:
    return [Path(name).absolute().parent, *(Path(each).expanduser().absolute() for each in config.include_dirs)]


def headers_of(file: Path, config: NvrtcConfig) -> list[Path]:
    """The user's headers that a file may include, but for those that a macro or an option names."""
    search = _search_path(file, config)
    return list(filter(None, _included(file.read_bytes(), search[0], search, set())))


@functools.cache
def _open(library: Path) -> ctypes.CDLL:
    for builtins in library.parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(str(builtins))  # NVRTC asks for it by its bare name
    return ctypes.CDLL(str(library))


def _strings(texts: Sequence[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(texts))(*map(os.fsencode, texts))


def _output(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value + 1)
    getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
    return buffer.value


def _stand_in_headers() -> dict[str, str]:
    names = [spelling for header in _C_HEADERS for spelling in (f"{header}.h", f"c{header}")]
    alias = "#include <cuda/std/{}>\nnamespace std {{ using namespace ::cuda::std; }}\n"
    return dict.fromkeys(names, STANDARD_HEADERS.read_text()) | {n: alias.format(n) for n in _LIBCUDACXX_HEADERS}


def _run(library: Path, source: bytes, name: str, options: Sequence[str]) -> bytes:
    nvrtc, program = _open(library), ctypes.c_void_p()
    names, headers = zip(*_stand_in_headers().items(), strict=True)
    file = os.fsencode(name)
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, file, len(names), _strings(headers), _strings(names))
    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), _strings(options)) == 0:
            return _output(nvrtc, program, "PTX")
        log = _output(nvrtc, program, "ProgramLog").decode(errors="replace")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    for complaint, remedy in _REMEDIES.items():
        if re.search(complaint, log) and remedy[-1] not in options:
            return _run(library, source, name, [*options, *remedy])
    first = _FIRST_ERROR.search(log)
    shown = "".join(f"\n  {line}" for line in log.strip().splitlines()[:_SHOWN_LINES])
    place = Place(first[1], int(first[2])) if first else None
    raise ToolError(f"NVRTC, which takes device code only, cannot compile {name}:{shown}", place)


def compile_source(source: bytes, name: str, capability: int, config: NvrtcConfig) -> bytes:
    libraries = toolkit.wheel_files("cu13/lib/libnvrtc.so.13")
    if not libraries:
        raise ToolError(f"{name} needs NVRTC, which is not installed (it has no macOS version): load PTX instead")
    search = _search_path(name, config)
    includes = [*search, *toolkit.wheel_files("cu13/include", "cu13/include/cccl")]
    architecture = "90a" if capability == 90 else max(capability, _OLDEST_TARGET)
    options = [f"-arch=compute_{architecture}", "-lineinfo", "--pre-include=math.h", *config.options]
    options += (f"-I{path}" for path in includes)

    def make() -> bytes:
        logging.getLogger("mgsim").info("compiling %s", name)
        return interruptibly(_run, libraries[0], source, name, options)

    headers = list(_included(source, search[0], search, set()))
    # Options can name headers too, and a result is cached only if all of its inputs are known.
    if None in headers or any(re.match("-I|--?(pre-)?include", option) for option in config.options):
        return make()
    contents = (os.fsencode(path) + path.read_bytes() for path in filter(None, headers))
    inputs = *map(os.fsencode, [name, *options]), source, *contents, STANDARD_HEADERS.read_bytes()
    return cache.cached("nvrtc", cache.digest(toolkit.identity(libraries[0]), *inputs), make)
