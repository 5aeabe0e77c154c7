"""Device memory, seen as arrays."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from mgsim.core.memory import Allocation
from mgsim.errors import UsageError
from mgsim.support.dtypes import numpy_dtype
from mgsim.system.observers import observed
from mgsim.system.units import whole

if TYPE_CHECKING:
    from mgsim.system.device import Device

Shape = tuple[int, ...]
GLANCE_BYTES = 256


def checked_dtype(dtype: Any) -> np.dtype:
    try:
        checked = numpy_dtype(dtype)
    except (TypeError, ValueError):
        raise UsageError(f"{dtype!r} is not a NumPy dtype") from None
    if dtype is None or checked.hasobject or not checked.isnative or not checked.itemsize or checked.subdtype:
        raise UsageError(f"a GPU cannot hold the dtype {dtype!r}: use plain data of a fixed size, in native byte order")
    return checked


def checked_shape(shape: Any) -> Shape:
    return tuple(whole(size, "an array's size") for size in (shape if isinstance(shape, tuple | list) else [shape]))


def host_array(values: Any) -> np.ndarray:
    if isinstance(values, DeviceArray):
        raise UsageError(f"expected a host array, not {values!r}")
    try:
        array = np.frombuffer(values, np.uint8) if isinstance(values, bytes) else np.asarray(values)
    except ValueError as error:
        raise UsageError(f"expected a host array: {error}") from None
    checked_dtype(array.dtype)
    return array


def dense_strides(shape: Shape, itemsize: int) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) * itemsize for axis in range(len(shape)))


@observed("device._host")
class DeviceArray:
    """A view of device memory. It stays allocated until `free`, as kernels may hold its address."""

    def __init__(
        self,
        device: Device,
        allocation: Allocation,
        ptr: int,
        shape: Shape,
        dtype: np.dtype,
        strides: Shape | None = None,
    ) -> None:
        self.device, self._allocation = device, allocation
        self.ptr, self.shape, self.dtype = ptr, shape, dtype
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize
        self._strides = strides

    def __repr__(self) -> str:
        return f"<{self.dtype}{list(self.shape)} at {self.ptr:#x} on GPU {self.device.index}>"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of no dimensions has no length")
        return self.shape[0]

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise UsageError(f"{self!r} is in device memory: call to_host() for its values")

    def __iter__(self) -> Any:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> DeviceArray:
        """A view. Slicing an axis other than the first gives a pitched one, which copies and memsets accept."""
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) > len(self.shape):
            raise UsageError(f"{self!r} has {len(self.shape)} axes, not {len(keys)}")
        keys += (slice(None),) * (len(self.shape) - len(keys))
        ptr, shape, strides = self.ptr, [], []
        for part, size, stride in zip(keys, self.shape, self.strides, strict=True):
            start, count = _span(part, size)
            ptr += start * stride
            if count is not None:
                shape.append(count)
                strides.append(stride)
        return DeviceArray(self.device, self._allocation, ptr, tuple(shape), self.dtype, tuple(strides))

    @property
    def strides(self) -> Shape:
        """In bytes, as NumPy's."""
        return dense_strides(self.shape, self.dtype.itemsize) if self._strides is None else self._strides

    @property
    def contiguous(self) -> bool:
        if self._strides is None or not self.size:
            return True
        dense = dense_strides(self.shape, self.dtype.itemsize)
        return all(size == 1 or a == b for size, a, b in zip(self.shape, self._strides, dense, strict=True))

    @property
    def backed(self) -> bool:
        """False for a buffer without data."""
        return self._live().data is not None

    def view(self, dtype: Any = None, shape: Any = None) -> DeviceArray:
        """The same bytes with another type, another shape, or both. It is flat unless a shape is given."""
        dtype = self.dtype if dtype is None else checked_dtype(dtype)
        shape = (self.nbytes // dtype.itemsize,) if shape is None else checked_shape(shape)
        if not self.contiguous or math.prod(shape) * dtype.itemsize != self.nbytes:
            raise UsageError(f"{self!r} cannot be seen as {dtype}{list(shape)}")
        return DeviceArray(self.device, self._allocation, self.ptr, shape, dtype)

    def to_host(self) -> np.ndarray:
        """Waits for the work already issued to the device, and copies."""
        self._require_backed()
        host = np.empty(self.shape, self.dtype)
        self._wait_for_users()
        self.device.default_stream.copy(host, self)
        return host

    def peek(self) -> np.ndarray:
        """A copy of what the memory holds now, as a debugger sees it: this waits for nothing and takes no time."""
        self.device._host.look()
        return self._require_data().copy()

    def poke(self, values: Any) -> None:
        """Writes the memory now, as a debugger does: this waits for nothing, takes no time and warms no cache."""
        self.device._host.look()
        data = self._require_data()
        try:
            data[...] = host_array(values)
        except (TypeError, ValueError) as error:
            raise UsageError(f"cannot write to {self!r}: {error}") from None

    def free(self, *, wait: bool = True) -> None:
        """Frees the allocation that starts here, after waiting for the work already issued to the device."""
        self._live()
        if self.ptr not in self.device._allocations:
            raise UsageError(f"{self!r} cannot be freed: it is not the start of an array that the device allocated")
        if wait:
            self._wait_for_users()
        del self.device._allocations[self.ptr]
        self.device._memory.free(self._allocation)

    @property
    def _extent(self) -> int:
        """From its first byte to the end of its last."""
        if self._strides is None or not self.size:
            return self.nbytes
        return self.dtype.itemsize + sum((n - 1) * step for n, step in zip(self.shape, self._strides, strict=True))

    def _wait_for_users(self) -> None:
        """The device's own work, and other GPUs' copies to and from it."""
        self.device.synchronize()
        visitors = self.device._gpu.visitors
        while visitors:
            visitors.popitem()[1].synchronize()

    def _live(self) -> Allocation:
        allocation, device = self._allocation, self.device
        if (device._allocations.get(allocation.address) or device._memory.find(allocation.address)) is not allocation:
            raise UsageError(f"{self!r} has been freed")
        return allocation

    def _data(self) -> np.ndarray | None:
        """The simulated memory itself, or None for a buffer without data."""
        allocation = self._live()
        if allocation.data is None:
            return None
        offset = self.ptr - allocation.address if self.size else 0
        return np.ndarray(self.shape, self.dtype, allocation.data, offset, self._strides)

    def _require_backed(self) -> None:
        if self._live().data is None:
            raise UsageError(f"{self!r} is a buffer without data")

    def _require_data(self) -> np.ndarray:
        self._require_backed()
        return cast(np.ndarray, self._data())


def is_blank(data: np.ndarray) -> bool:
    """Memory that was never written reads as zeros, and costs the host nothing for as long as none are put there."""
    as_bytes = data.view(np.uint8)
    return not (as_bytes[..., :GLANCE_BYTES].any() or as_bytes.max(initial=0))


def _span(key: Any, size: int) -> tuple[int, int | None]:
    """The first index and the count along one axis; no count if the axis is dropped."""
    if isinstance(key, slice):
        bounds = [None if bound is None else whole(bound, "a slice's bound", None) for bound in (key.start, key.stop)]
        if key.step not in (None, 1):
            raise UsageError(f"a slice of a device array cannot have the step {key.step}")
        start, stop, _ = slice(*bounds).indices(size)
        return start, max(stop - start, 0)
    index = whole(key, "an index of a device array", None)
    if not -size <= index < size:
        raise UsageError(f"index {index} is outside an axis of size {size}")
    return index % size, None
