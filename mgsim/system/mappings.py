"""Memory that lies in this process at its simulated address, as compiled CUDA programs expect. Needs Linux."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import sys
import weakref

import numpy as np

from mgsim.errors import UnsupportedError, UsageError

_FIXED_NOREPLACE, _NO_RESERVE, _MAY_MOVE = 0x100000, 0x4000, 1
_FAILED = ctypes.c_void_p(-1).value
_PAGEMAP_ENTRY_BYTES, _PRESENT_BIT = 8, 63


@functools.cache
def _libc() -> ctypes.CDLL:
    if sys.platform != "linux":
        raise UnsupportedError("unified and managed memory need Linux")
    libc, word, number = ctypes.CDLL(None, use_errno=True), ctypes.c_size_t, ctypes.c_int
    libc.mmap.argtypes, libc.mremap.argtypes = [word, word, number, number, number, word], [word, word, word, number]
    libc.munmap.argtypes, libc.madvise.argtypes = [word, word], [word, word, number]
    libc.mmap.restype = libc.mremap.restype = ctypes.c_void_p
    return libc


def _owned(address: int, nbytes: int) -> np.ndarray:
    """The mapping lasts as long as the array and its views."""
    if address == _FAILED:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    memory = (ctypes.c_uint8 * nbytes).from_address(address)
    weakref.finalize(memory, _libc().munmap, address, nbytes).atexit = False
    return np.ctypeslib.as_array(memory)


def map_at(address: int, nbytes: int, shared: bool = False) -> np.ndarray:
    flags = mmap.MAP_ANONYMOUS | _FIXED_NOREPLACE | _NO_RESERVE | (mmap.MAP_SHARED if shared else mmap.MAP_PRIVATE)
    try:
        return _owned(_libc().mmap(address, nbytes, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0), nbytes)
    except FileExistsError:
        raise UsageError(
            f"{address:#x} is taken: only one simulator of a process at a time can have unified or managed memory, "
            "so drop the other and its arrays, and call gc.collect()"
        ) from None


def second_view(shared: np.ndarray) -> np.ndarray:
    """The same bytes at another address, where using them does not count as touching the first view."""
    return _owned(_libc().mremap(shared.ctypes.data, 0, shared.size, _MAY_MOVE), shared.size)


def touched(shared: np.ndarray) -> np.ndarray:
    """For each of the system's pages, whether this view has been used there since `forget_touches`."""
    first, count = shared.ctypes.data // mmap.PAGESIZE, -(-shared.size // mmap.PAGESIZE)
    with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
        entries = os.pread(pagemap.fileno(), count * _PAGEMAP_ENTRY_BYTES, first * _PAGEMAP_ENTRY_BYTES)
    return np.frombuffer(entries, np.uint64) >> _PRESENT_BIT


def forget_touches(shared: np.ndarray) -> None:
    """Keeps the data."""
    _libc().madvise(shared.ctypes.data, shared.size, mmap.MADV_DONTNEED)
