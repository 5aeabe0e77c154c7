"""The code that Numba generates for each function of `primitives`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global

from mgsim.native import primitives
from mgsim.native.numba_structs import ArrayType, StructType
from mgsim.native.structs import Embedded

WORD, INT, BYTE, BIT = (ir.IntType(bits) for bits in (64, 32, 8, 1))


def generates(function: Callable[..., Any], result: Callable[..., Any]) -> Callable[[Callable[..., Any]], None]:
    """`result` gives the result's type from the arguments' types. The generator gets every argument as 64 bits."""

    def register(generate: Callable[..., Any]) -> None:
        @infer_global(function)
        class Typing(AbstractTemplate):
            def generic(self, arguments: Any, _: Any) -> Any:
                numbers = types.Integer | types.Boolean | types.IntEnumMember
                return result(*arguments)(*(types.int64 if isinstance(kind, numbers) else kind for kind in arguments))

        @lower_builtin(function, types.VarArg(types.Any))
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            words = [value if value.type == WORD else builder.ptrtoint(value, WORD) for value in arguments]
            value = generate(builder, *words)
            return context.get_dummy_value() if signature.return_type == types.none else value

    return register


def _integer(*_: Any) -> Any:
    return types.int64


def _nothing(*_: Any) -> Any:
    return types.none


def _pointer(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, cgutils.voidptr_t)


@generates(primitives.view, lambda struct, _: StructType(struct.instance_type.struct))
def _view(builder: Any, _: Any, address: Any) -> Any:
    return _pointer(builder, address)


@generates(primitives.array_at, lambda struct, _: ArrayType(Embedded(struct.instance_type.struct)))
def _array_at(builder: Any, _: Any, address: Any) -> Any:
    return _pointer(builder, address)


@generates(primitives.address_of, _integer)
def _address_of(_: Any, address: Any) -> Any:
    return address


@generates(primitives.call, _integer)
def _call(builder: Any, address: Any, *words: Any) -> Any:
    return builder.call(builder.inttoptr(address, ir.FunctionType(WORD, [WORD] * len(words)).as_pointer()), words)


@generates(primitives.count_bits, _integer)
def _count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@generates(primitives.lowest_bit, _integer)
def _lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, BIT(0))


@generates(primitives.copy_bytes, _nothing)
def _copy_bytes(builder: Any, destination: Any, source: Any, nbytes: Any) -> None:
    cgutils.raw_memmove(builder, _pointer(builder, destination), _pointer(builder, source), nbytes, 1)


@generates(primitives.fill_bytes, _nothing)
def _fill_bytes(builder: Any, destination: Any, byte: Any, nbytes: Any) -> None:
    cgutils.memset(builder, _pointer(builder, destination), nbytes, builder.trunc(byte, BYTE))


@generates(primitives.prefetch, _nothing)
def _prefetch(builder: Any, address: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT, INT, INT])
    for_reading, keep_close, data_cache = INT(0), INT(3), INT(1)
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [_pointer(builder, address), for_reading, keep_close, data_cache])
