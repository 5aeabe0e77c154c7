"""Errors and versions"""

from __future__ import annotations

from mgsim.cuda.calls import Pointer, call, store
from mgsim.cuda.runtime import Runtime

VERSIONS = {11: 11080, 12: 12090, 13: 13050}


@call(needs_gpu=False)
def cudaGetLastError(rt: Runtime) -> int:
    error, rt.thread.last_error = rt.thread.last_error, 0
    return error


@call(needs_gpu=False)
def cudaPeekAtLastError(rt: Runtime) -> int:
    return rt.thread.last_error


@call(gives_status=False)
def cudaGetErrorString(rt: Runtime, error: int) -> Pointer:
    return rt.c.mgsim_error_text(error)


@call(gives_status=False)
def cudaGetErrorName(rt: Runtime, error: int) -> Pointer:
    name = rt.name_of("cudaError", error)
    return rt.text(name) if name else rt.c.mgsim_error_text(-1)


@call("cudaDriverGetVersion", needs_gpu=False)
def cudaRuntimeGetVersion(rt: Runtime, version: Pointer) -> None:
    store(version, VERSIONS[rt.major])
