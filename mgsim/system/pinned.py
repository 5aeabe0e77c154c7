"""Page-locked host memory: NumPy arrays that lie in the simulated address space."""

from __future__ import annotations

import bisect
import mmap
from collections.abc import Callable

import numpy as np

from mgsim.core.memory import HOST, AddressSpace, Allocation
from mgsim.errors import UsageError
from mgsim.native.structs import host_address


class PinnedMemory:
    """An array is recognised by where its bytes really are, so that every view of it is pinned too."""

    def __init__(self, memory: AddressSpace) -> None:
        self._memory = memory
        self._starts: list[int] = []
        self._allocations: dict[int, Allocation] = {}

    def allocate(self, nbytes: int, backing: Callable[[int, int], np.ndarray] | None = None) -> np.ndarray:
        allocation = self._memory.allocate(max(nbytes, 1), HOST, "pinned host memory", mmap.PAGESIZE, backing=backing)
        assert allocation.data is not None
        start = allocation.data.ctypes.data
        bisect.insort(self._starts, start)
        self._allocations[start] = allocation
        return allocation.data[:nbytes]

    def free(self, array: np.ndarray) -> None:
        start = array.ctypes.data
        if start not in self._allocations:
            raise UsageError("this array is not the start of pinned memory of this simulator, or was freed before")
        self._starts.remove(start)
        self._memory.free(self._allocations.pop(start))

    def address_of(self, array: np.ndarray) -> int | None:
        """The address by which kernels reach the array, or None if it is pageable."""
        if not self._starts:
            return None
        where = host_address(array)
        start = self._starts[bisect.bisect_right(self._starts, where) - 1]
        allocation = self._allocations[start]
        return allocation.address + where - start if 0 <= where - start < allocation.nbytes else None
