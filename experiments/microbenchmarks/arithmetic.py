"""Latency and issue interval of each class of instruction, in cycles."""

from __future__ import annotations

from microbenchmarks.bench import Bench, Loop, Readings, fold, repeat

CHAINS = 4
WARPS = 16
SCHEDULERS = 4

# x and y are a chain's 32-bit registers, X and Y its 64-bit ones, and P its predicate; each CONSTANT is a new one.
# Where the assembler could merge a chain of one instruction, two feed each other. A figure is for the whole line.
STEPS = {
    "add_twice": "add.u32 x, x, y; add.u32 y, y, x;",
    "logic_twice": "lop3.b32 x, x, y, %zero, 0xe8; lop3.b32 y, y, x, %lane, 0x96;",
    "shift": "shf.l.wrap.b32 x, x, y, y;",
    "permute": "prmt.b32 x, x, y, x;",
    "min_max": "min.s32 x, x, y; max.u32 y, y, x;",
    "compare_select": "setp.lt.u32 P, x, y; selp.b32 x, %lane, x, P;",
    "imad": "mad.lo.u32 x, x, y, y;",
    "imad_high": "mul.hi.u32 x, x, y;",
    "imad_wide": "cvt.u32.u64 x, X; mad.wide.u32 X, x, y, X;",
    "imad_wide_halves": "mul.wide.u32 X, x, y; mov.b64 { x , y }, X;",
    "multiply_with_carry": "shr.u64 X, X, 32; mad.wide.u32 X, x, y, X; cvt.u32.u64 x, X;",
    "bit_field": "bfe.u32 x, x, 1, 30;",
    "dp4a": "dp4a.u32.u32 x, x, y, y;",
    "popc": "popc.b32 x, x;",
    "clz": "clz.b32 x, x;",
    "add64_twice": "add.u64 X, X, Y; add.u64 Y, Y, X;",
    "mul64": "mul.lo.u64 X, X, X;",
    "mul64_high": "mul.hi.u64 X, X, Y;",
    "div32": "div.u32 x, y, x;",
    "div32_signed": "div.s32 x, y, x;",
    "div64": "div.u64 X, Y, X; add.u64 X, X, Y;",
    "fp32_add": "add.f32 x, x, y;",
    "fp32": "fma.rn.f32 x, x, y, y;",
    "fp32_min_max": "min.f32 x, x, y; max.f32 y, y, x;",
    "fp32_and_logic": "fma.rn.f32 x, x, y, y; shf.l.wrap.b32 x, x, y, y;",
    "fp32_and_imad": "fma.rn.f32 x, x, y, y; mad.lo.u32 x, x, y, y;",
    "imad_and_logic": "mad.lo.u32 x, x, y, y; shf.l.wrap.b32 x, x, y, y;",
    "half": "fma.rn.f16x2 x, x, y, y;",
    "bfloat": "fma.rn.bf16x2 x, x, y, y;",
    "fp64_add": "add.f64 X, X, Y;",
    "fp64": "fma.rn.f64 X, X, Y, Y;",
    "fp64_compare_select": "setp.lt.f64 P, X, Y; selp.b64 X, %wide, X, P;",
    "sfu": "rsqrt.approx.ftz.f32 x, x;",
    "sfu_ex2": "ex2.approx.f32 x, x;",
    "sfu_sin": "sin.approx.ftz.f32 x, x;",
    "sfu_tanh": "tanh.approx.f32 x, x;",
    "fp32_div": "div.rn.f32 x, y, x;",
    "fp32_div_full": "div.full.f32 x, y, x;",
    "fp32_rcp": "rcp.rn.f32 x, x;",
    "fp32_sqrt": "sqrt.rn.f32 x, x;",
    "fp64_div": "div.rn.f64 X, Y, X;",
    "fp64_div_of_constant": "div.rn.f64 X, 0d4008000000000000, X;",
    "fp64_polynomial": "fma.rn.f64 X, X, Y, CONSTANT;",
    "fp64_sqrt": "sqrt.rn.f64 X, X;",
    "int_to_float": "cvt.rn.f32.s32 x, x;",
    "float_to_int": "cvt.rzi.s32.f32 x, x;",
    "float_to_half": "cvt.rn.f16x2.f32 x, x, y;",
    "float_to_double_and_back": "cvt.f64.f32 X, x; add.f64 X, X, Y; cvt.rn.f32.f64 x, X;",
    "shuffle": "shfl.sync.idx.b32 x, x, y, 31, -1;",
    "vote": "setp.lt.u32 P, x, y; vote.sync.ballot.b32 x, P, -1;",
    "redux": "add.u32 x, x, y; redux.sync.add.u32 x, x, -1;",
    "match": "add.u32 x, x, %zero; match.any.sync.b32 x, x, -1;",
}

SETUP = """
mad.lo.u32 %index, %thread, %zero, %zero;
cvt.u64.u32 %wide, %index;
""" + repeat(
    """mad.lo.u32 %r{k}, %index, 3{k}, 0x3f800000; mad.lo.u64 %d{k}, %wide, 3{k}, 0x3ff0000000000000;""", 2 * CHAINS
)
FINISH = fold(2 * CHAINS) + repeat(
    "mov.b64 {%index, %other}, %d{k}; lop3.b32 %sum, %sum, %index, %other, 0x96;", 2 * CHAINS
)


def chained(step: str, chains: int, length: int) -> Loop:
    def on(chain: int, turn: int) -> str:
        names = {"x": f"%r{chain}", "y": f"%r{chain + CHAINS}", "X": f"%d{chain}", "Y": f"%d{chain + CHAINS}"}
        names |= {"P": f"%p{chain}", "CONSTANT": repr(1 / (3 + 2 * (turn * chains + chain)))}
        words = step.replace(",", " ,").replace(";", " ;").split()
        return " ".join(names.get(word, word) for word in words)

    return Loop("\n".join(on(chain, turn) for turn in range(length) for chain in range(chains)), SETUP, FINISH)


def probes(bench: Bench) -> Readings:
    for name, step in STEPS.items():
        # Subroutines are long, and a warp runs one at a time, so it takes more warps to fill the pipe.
        count, warps = (16, 2 * WARPS) if any(word in name for word in ("div", "sqrt", "rcp")) else (128, WARPS)
        yield f"{name}.latency", bench.cycles(chained(step, 1, count)) / count
        independent = chained(step, CHAINS, count // CHAINS)
        yield f"{name}.one_warp_interval", bench.cycles(independent) / count
        yield f"{name}.interval", bench.cycles(independent, warps=warps) / count / (warps / SCHEDULERS)
