"""What compiled code is made with.

`structs` lays out the state that Python, Numba and the instruction handlers share. `functions` marks Python functions
for Numba, `primitives` holds the few operations that Python lacks, and `machine_code` caches and loads object code.
Numba itself is imported only when something is missing from the cache.
"""

from mgsim.native.functions import Entry, compiled, inlined
from mgsim.native.primitives import (
    GROUP,
    address_of,
    array_at,
    at_most_bits,
    call,
    copy_bytes,
    count_bits,
    equal_bits,
    fill_bytes,
    greatest,
    least,
    lowest_bit,
    prefetch,
    quotient,
    tail,
    view,
)
from mgsim.native.structs import INLINE, Array, LineStruct, Struct, f32, f64, i8, i16, i32, i64, reserve, u8, u16, u32

__all__ = [
    "GROUP", "INLINE", "Array", "Entry", "LineStruct", "Struct", "address_of", "array_at", "at_most_bits", "call",
    "compiled", "copy_bytes", "count_bits", "equal_bits", "f32", "f64", "fill_bytes", "greatest", "i8", "i16", "i32",
    "i64", "inlined", "least", "lowest_bit", "prefetch", "quotient", "reserve", "tail", "u8", "u16", "u32", "view",
]  # fmt: skip
