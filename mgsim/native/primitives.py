"""Operations that compiled code needs and Python lacks. These bodies serve Python; `numba_primitives` has Numba's."""

from __future__ import annotations

import ctypes
from typing import Any, TypeVar

from mgsim.native.structs import Array, Embedded, Struct, host_address

S = TypeVar("S", bound=Struct)


def view(struct: type[S], address: int) -> S:
    """The structure at an address. Address 0 gives a null pointer."""
    return struct.at(address)


def array_at(struct: type[S], address: int) -> Array[S]:
    """The structures that lie side by side from an address on."""
    return Array(address, Embedded(struct), None, {})


def address_of(target: Struct | Array[Any]) -> int:
    return host_address(target)


def call(address: int, *arguments: Any) -> int:
    """Calls a handler or an `Entry` by its address, with integers and structures."""
    words = [host_address(value) if isinstance(value, Struct | Array) else value for value in arguments]
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(words))(address)(*words)


def count_bits(bits: int) -> int:
    return bits.bit_count()


def lowest_bit(bits: int) -> int:
    """The position of the lowest 1, which must exist."""
    return (bits & -bits).bit_length() - 1


def copy_bytes(destination: int, source: int, nbytes: int) -> None:
    ctypes.memmove(destination, source, nbytes)


def fill_bytes(destination: int, byte: int, nbytes: int) -> None:
    ctypes.memset(destination, byte, nbytes)


def prefetch(address: int) -> None:
    """Asks the host's processor to fetch a cache line. Only compiled code gains by it."""
