"""Code of a debug build (`nvcc -G`), which ptxas neither optimises nor schedules, in cycles."""

from __future__ import annotations

from microbenchmarks.bench import KB, Bench, Loop, Readings, repeat

COUNT = 32
SECTIONS = '.file 1 "probe.cu"\n.section .debug_info { .b8 0 }'
SETUP = """mad.wide.u32 %at, %lane, 4, %data; mad.lo.u32 %offset, %lane, 4, %tile; mov.u32 %r0, 0x3f800000;
mov.u64 %d0, 0x3ff0000000000000; setp.lt.u32 %p0, %lane, 16; .local .align 4 .b8 frame[4];"""
FINISH = "cvt.u32.u64 %r1, %d0; lop3.b32 %sum, %sum, %r0, %r1, 0x96;"
USE = "add.u32 %sum, %sum, %r1;"
STEPS = {
    "add": "add.u32 %sum, %sum, %lane;",
    "branch": "bra.uni NEXT{k}; NEXT{k}:",
    "far_branch": "bra.uni NEXT{k}; add.u32 %sum, %sum, %lane; NEXT{k}:",
    "divergent_branch": "@%p0 bra NEXT{k}; add.u32 %sum, %sum, %lane; NEXT{k}:",
    "special_register": "mov.u32 %r1, %tid.y;" + USE,
    "fp64": "fma.rn.f64 %d0, %d0, %d0, %d0;",
    "sfu": "rsqrt.approx.ftz.f32 %r0, %r0;",
    "fp32_div": "div.rn.f32 %r0, %r0, %r0;",
    "fp32_sqrt": "sqrt.rn.f32 %r0, %r0;",
    "fp64_div": "div.rn.f64 %d0, %d0, %d0;",
    "fp64_sqrt": "sqrt.rn.f64 %d0, %d0;",
    "div32": "div.u32 %sum, %sum, %trips;",
    "div64": "div.u64 %d0, %d0, %d0; add.u64 %d0, %d0, %data;",
    "shuffle": "shfl.sync.idx.b32 %sum, %sum, %lane, 31, -1;",
    "barrier": "bar.sync 0;",
    "load": "ld.u32 %r1, [%at];" + USE,
    "store": "st.u32 [%at], %sum;",
    "shared_load": "ld.shared.u32 %r1, [%offset];" + USE,
    "shared_store": "st.shared.u32 [%offset], %sum;",
    "local_load": "ld.local.u32 %r1, [frame];" + USE,
    "local_store": "st.local.u32 [frame], %sum;",
}


def debug_loop(body: str) -> Loop:
    return Loop(body, SETUP, FINISH, SECTIONS, shared_bytes=KB, target="sm_80, debug")


def probes(bench: Bench) -> Readings:
    """An addition is one machine instruction. Every exit of a debug build has a fence before it."""
    for warps in (1, 16):
        empty = bench.cycles(debug_loop(""), warps=warps)
        for name, step in STEPS.items():
            yield f"{name}.{warps}_warps", (bench.cycles(debug_loop(repeat(step, COUNT)), warps=warps) - empty) / COUNT
    adds = debug_loop(repeat(STEPS["add"], 4 * COUNT))
    for blocks in (1, 2):
        yield f"add.{blocks}_full_blocks.ns", bench.ns_per_trip(adds, 4, blocks * bench.num_sms, 1024)
    for name, body in {"empty": "", "store": "mad.wide.u32 %at, %global_thread, 4, %data; st.u32 [%at], 0;"}.items():
        loop = Loop(body, declarations=SECTIONS, target="sm_80, debug")
        yield f"{name}.one_warp.ns", bench.ns(loop, 1, 1, 32)
        yield f"{name}.32_blocks_per_sm.ns", bench.ns(loop, 1, 32 * bench.num_sms, 256)
