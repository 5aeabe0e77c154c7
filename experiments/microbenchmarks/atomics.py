"""Global atomics, and stores and loads that meet at one address."""

from __future__ import annotations

from dataclasses import replace

from microbenchmarks.bench import KB, MB, Bench, Loop, Readings, shared_among
from microbenchmarks.patterns import Pattern

OPCODES = {
    "add": "red.global.add.u32",
    "add_float": "red.global.add.f32",
    "add_returning": "atom.global.add.u32",
    "cas": "atom.global.cas.b32",
    "store": "st.global",
    "load": "ld.relaxed.gpu.global",
}
WARPS_PER_SM = 8


def probes(bench: Bench) -> Readings:
    """Nanoseconds of the whole GPU for each warp's access."""
    step = "atom.global.add.u32 %sum, [%at], %sum;"
    for lanes, stride in {"one_word": 0, "one_line": 4, "32_lines": 128}.items():
        loop = Loop(step * 8, f"mad.lo.u32 %sum, %lane, %zero, 0; mad.wide.u32 %at, %lane, {stride}, %data;")
        loop = replace(loop, setup=loop.setup + "mad.wide.u32 %at, %sum, 4, %at;")
        yield f"{lanes}.latency", bench.cycles(loop) / 8
    warps = WARPS_PER_SM * bench.num_sms
    for name, opcode in {"store": "st.global", "load": "ld.global.cg"}.items():
        loop = Pattern(opcode, 4 * MB, group=16, random=True, unroll=1).loop(warps)
        loop = replace(loop, body=f"{loop.body} st.global.u32 [%out], %r155;")
        yield f"flag_after_{name}.ns", shared_among(warps, bench.ns_per_trip(loop, 8, bench.num_sms, 32 * WARPS_PER_SM))
    for name, opcode in OPCODES.items():
        patterns = {
            "one_lane": Pattern(opcode, 4, unroll=1),
            "one_word": Pattern(opcode, 4, random=True, unroll=1),
            "one_line": Pattern(opcode, 128, unroll=1),
            "random_1_kb": Pattern(opcode, KB, random=True, unroll=1),
            "random_4_kb": Pattern(opcode, 4 * KB, random=True, unroll=1),
            "random_16_kb": Pattern(opcode, 16 * KB, random=True, unroll=4),
            "random_4_mb": Pattern(opcode, 4 * MB, random=True, unroll=4),
            "sweep_4_mb": Pattern(opcode, 4 * MB),
        }
        for where, pattern in patterns.items():
            loop = pattern.loop(warps)
            if where == "one_lane":
                loop = replace(loop, setup=loop.setup + "setp.ne.u32 %p0, %lane, 0; @%p0 ret;")
            if where == "one_word":
                loop = replace(
                    loop, body=loop.body.replace("mul.hi.u32 %offset, %index, 1", "and.b32 %offset, %index, %zero")
                )
            trip = bench.ns_per_trip(loop, 8, bench.num_sms, 32 * WARPS_PER_SM)
            yield f"{name}.{where}.ns", shared_among(warps * pattern.unroll, trip)
