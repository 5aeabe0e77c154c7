"""Calls that the assembler cannot inline, in cycles for each."""

from __future__ import annotations

from microbenchmarks.bench import Bench, Loop, Readings, repeat

CALLS = 8
DEPTH = 16
TARGETS = 4
LEAVES = repeat(""".func (.reg .b32 y) leaf{k}(.reg .b32 x) { mad.lo.u32 y, x, x, 1{k}; ret; }""", TARGETS) + (
    f".global .u64 leaves[{TARGETS}] = {{{', '.join(f'leaf{k}' for k in range(TARGETS))}}};"
)


def recursive(kept: int) -> str:
    """A function that calls itself `depth` times over, and needs that many values again after the call."""
    return f"""
    .func (.reg .b32 y) descend(.reg .b32 x, .reg .b32 depth)
    {{
    .reg .pred done; .reg .b32 below, value<16>;
    mov.u32 y, x; setp.eq.u32 done, depth, 0; @done ret;
    {repeat("mad.lo.u32 value{k}, x, x, 1{k}; shf.l.wrap.b32 x, x, value{k}, 7;", kept)}
    sub.u32 below, depth, 1;
    call (y), descend, (x, below);
    {repeat("mad.lo.u32 y, y, y, value{k};", kept)}
    ret;
    }}"""


def loops() -> dict[str, tuple[Loop, int]]:
    """Each with the number of calls in one trip."""
    loops = {"direct": (Loop("call (%sum), leaf0, (%sum);" * CALLS, "mov.u32 %sum, %lane;", "", LEAVES), CALLS)}
    for count in (1, 2, TARGETS):
        setup = f"""mad.lo.u32 %index, %lane, %zero, %lane; and.b32 %index, %index, {count - 1};
        add.u32 %index, %index, %zero; mov.u64 %at, leaves; mad.wide.u32 %at, %index, 8, %at; ld.global.u64 %d0, [%at];
        shape: .callprototype (.reg .b32 _) _ (.reg .b32 _);"""
        loops[f"indirect.{count}_targets"] = Loop("call (%sum), %d0, (%sum), shape;" * CALLS, setup, "", LEAVES), CALLS
    for kept in (1, 8):
        for name, lanes in {"": 32, ".3_lanes": 3}.items():
            body = "call (%sum), descend, (%sum, %r0);"
            setup = f"mov.u32 %sum, %lane; setp.lt.u32 %p0, %lane, {lanes}; selp.u32 %r0, {DEPTH}, 0, %p0;"
            loops[f"recursive.keeps_{kept}{name}"] = Loop(body, setup, "", recursive(kept)), DEPTH
    return loops


def probes(bench: Bench) -> Readings:
    for name, (loop, count) in loops().items():
        for warps in (1, 4, 16):
            yield f"{name}.{warps}_warps", bench.cycles(loop, warps=warps) / count
        yield f"{name}.all_sms", bench.cycles(loop, warps=4, blocks=bench.num_sms) / count
