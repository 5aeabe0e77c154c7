"""f16 and bf16 arithmetic, on one number or a packed pair."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mgsim.isa.context import Context
from mgsim.isa.floats import HALF, decode, elements, encode, format_of, rectify, saturate
from mgsim.isa.registry import instruction
from mgsim.isa.rounding import odd_sum
from mgsim.isa.types import F32, F64
from mgsim.isa.values import Value, pack

F16S, BF16S = "f16 f16x2", "bf16 bf16x2"


def in_halves(ctx: Context, operation: Callable[..., Value], *operands: Value) -> Value:
    """Applies an operation on f32 to each half, with the instruction's modifiers.

    An f32 has more than twice the digits of either format, so rounding a sum or product twice does no harm.
    """
    format, ftz = format_of(operands[0].type), ctx.has("ftz")

    def one(*halves: Value) -> Value:
        result = operation(*(decode(format.flushed(half) if ftz else half, format) for half in halves))
        limited = saturate(result) if ctx.has("sat") else rectify(result) if ctx.has("relu") else result
        return encode(limited, format, ftz=ftz)

    return pack(list(map(one, *map(elements, operands))))


_OPERATIONS: dict[str, Any] = {"add": Value.__add__, "sub": Value.__sub__, "mul": Value.__mul__}


@instruction("OP.rn?.ftz?.sat?.T", "d = a, b", OP="add sub mul", T=F16S)
@instruction("OP.rn?.T", "d = a, b", OP="add sub mul", T=BF16S)
def arithmetic(ctx: Context, a: Value, b: Value) -> Value:
    return in_halves(ctx, _OPERATIONS[ctx.form.mnemonic], a, b)


@instruction("fma.rn.ftz?.LIMIT?.T", "d = a, b, c", LIMIT="sat relu", T=F16S)
@instruction("fma.rn.relu?.T", "d = a, b, c", T=BF16S)
def fma(ctx: Context, a: Value, b: Value, c: Value) -> Value:
    holds_product = F32 if format_of(a.type) is HALF else F64
    return in_halves(
        ctx, lambda a, b, c: odd_sum(a.to(holds_product) * b.to(holds_product), c.to(holds_product)), a, b, c
    )
