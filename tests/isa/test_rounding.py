"""Floating-point results against exact rational arithmetic, on seeded operands from all over each format."""

import math
import operator
import random
from fractions import Fraction

import numpy as np
import pytest

LAYOUTS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
MODES = ["rn", "rz", "rm", "rp"]
COUNT = 600
TWO = Fraction(2)


class Format:
    def __init__(self, name):
        exponent_bits, self.fraction_bits = LAYOUTS[name]
        self.bias, self.sign = 2 ** (exponent_bits - 1) - 1, 1 << exponent_bits + self.fraction_bits
        self.infinity = self.sign - (1 << self.fraction_bits)
        self.dtype = np.dtype(f"u{(1 + exponent_bits + self.fraction_bits) // 8}")

    def value(self, bits):
        field, fraction = divmod(bits & self.sign - 1, 1 << self.fraction_bits)
        significand = fraction + (bool(field) << self.fraction_bits)
        return significand * TWO ** (max(field, 1) - self.bias - self.fraction_bits) * (-1 if bits & self.sign else 1)

    def rounded(self, exact, mode):
        """The bits of a number that is not 0."""
        size, away = abs(exact), mode == ("rm" if exact < 0 else "rp")
        power = size.numerator.bit_length() - size.denominator.bit_length()
        power = max(power - (size < TWO**power), 1 - self.bias)
        to_whole = round if mode == "rn" else math.ceil if away else math.floor
        units = to_whole(size * TWO ** (self.fraction_bits - power))
        bits = (power + self.bias - 1 << self.fraction_bits) + units
        return min(bits, self.infinity - (not away and mode != "rn")) | self.sign * (exact < 0)

    def random(self, rng):
        """Finite and not 0. Short fractions make ties and exact results, and the ends of the range are favoured."""
        centre = rng.choice([1, self.bias // 2, self.bias, self.bias, self.bias * 3 // 2, 2 * self.bias])
        spread = rng.choice([1, self.fraction_bits])
        field = min(max(centre + rng.randint(-spread, spread), 0), 2 * self.bias)
        unused = rng.choice([0, rng.randint(0, self.fraction_bits)])
        fraction = (rng.getrandbits(self.fraction_bits) >> unused << unused) - rng.getrandbits(1)
        return max((field << self.fraction_bits) + fraction, 1) | self.sign * rng.getrandbits(1)


def root(a):
    """A number that rounds as the square root does."""
    scale = 1 << 1200
    square = int(a * scale**2)
    return Fraction(2 * math.isqrt(square) + (math.isqrt(square) ** 2 != square), 2 * scale)


OPERATIONS = {
    "add": (2, operator.add),
    "mul": (2, operator.mul),
    "div": (2, operator.truediv),
    "sqrt": (1, root),
    "fma": (3, lambda a, b, c: a * b + c),
}


def check(evaluate, opcode, result, exact, operands):
    got = evaluate(f"{opcode} %d, {', '.join(['%a', '%b', '%c'][: len(operands)])};", result.dtype, *operands)
    mode = opcode.split(".")[1]
    wrong = [
        [hex(bits) for bits in (*row, d)]
        for *row, d, value in zip(*operands, got, exact, strict=True)
        if value and d != result.rounded(value, mode)
    ]
    assert wrong == []


@pytest.mark.parametrize(
    "opcode",
    [f"{name}.{mode}.{type}" for name in OPERATIONS for mode in MODES for type in ("f32", "f64")]
    + [f"{name}.rn.{type}" for name in ("add", "mul", "fma") for type in ("f16", "bf16")],
)
def test_arithmetic_is_correctly_rounded(evaluate, opcode):
    name, _, type = opcode.split(".")
    (arity, operation), format, rng = OPERATIONS[name], Format(type), random.Random(opcode)
    rows = [[format.random(rng) & ~(format.sign * (name == "sqrt")) for _ in range(arity)] for _ in range(COUNT)]
    if name == "fma":
        for row in rows[::3]:  # These cancel all but the product's rounding error.
            row[2] = format.rounded(-format.value(row[0]) * format.value(row[1]), "rz")
    exact = [operation(*map(format.value, row)) for row in rows]
    check(evaluate, opcode, format, exact, np.array(rows, format.dtype).T.copy())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("types", ["f32.f64", "f16.f64", "bf16.f64", "f16.f32", "bf16.f32"])
def test_narrowing_rounds_once(evaluate, mode, types):
    (result, source), rng = map(Format, types.split(".")), random.Random(types)
    neighbours = [(bits, bits - 1) for bits in (result.random(rng) for _ in range(COUNT))]
    ties = [source.rounded(sum(map(result.value, pair)) / 2, "rn") for pair in neighbours]
    numbers = [tie + rng.randint(-1, 1) for tie in ties] + [source.random(rng) for _ in range(COUNT)]
    check(evaluate, f"cvt.{mode}.{types}", result, list(map(source.value, numbers)), [np.array(numbers, source.dtype)])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("type", ["bf16", "f32", "f64"])
def test_long_integers_round_once(evaluate, mode, type):
    format, rng = Format(type), random.Random(type)
    digits = format.fraction_bits + 2
    numbers = [
        rng.choice([1, -1]) * (rng.getrandbits(digits) << rng.randint(0, 62 - digits)) + rng.randint(-1, 1)
        for _ in range(COUNT)
    ]
    check(evaluate, f"cvt.{mode}.{type}.s64", format, list(map(Fraction, numbers)), [np.array(numbers, np.int64)])


def test_every_f16_widens_exactly(evaluate):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(evaluate("cvt.f32.f16 %d, %a;", np.float32, halves), halves.astype(np.float32))


@pytest.mark.parametrize(
    ("name", "reference", "low", "high", "relative", "absolute"),
    [
        ("ex2", np.exp2, -126, 127.9, 2**-22, 0),
        ("lg2", np.log2, 0.5, 2, 0, 2**-22),
        ("lg2", np.log2, 2, 3e38, 2**-22, 0),
        ("lg2", np.log2, 1e-45, 1e-37, 2**-22, 0),
        ("sin", np.sin, -314, 314, 0, 2**-20.9),
        ("cos", np.cos, -314, 314, 0, 2**-20.9),
        ("tanh", np.tanh, -10, 10, 2**-19, 0),
        ("rsqrt", lambda x: x**-0.5, 1, 4, 2**-22.9, 0),
    ],
)
def test_approximations_are_within_the_manuals_bounds(evaluate, name, reference, low, high, relative, absolute):
    x = np.random.default_rng(0).uniform(low, high, 20_000).astype(np.float32)
    got = evaluate(f"{name}.approx.f32 %d, %a;", np.float32, x)
    np.testing.assert_allclose(got, reference(x.astype(np.float64)), relative, absolute)
