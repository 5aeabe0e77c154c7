"""Branches, barriers, fences, special registers and the instruction caches, in cycles."""

from __future__ import annotations

from microbenchmarks.bench import KB, Bench, Loop, Readings, fold, repeat

INSTRUCTION_BYTES = 16
WORK = "fma.rn.f32 %sum, %sum, %sum, %sum;"
LEAVING = {"together": "31", "lane_by_lane": "%lane"}


def inner_loop(label: str) -> str:
    """One trip of work that the assembler cannot turn into predicated instructions."""
    return f'{label}: .pragma "nounroll"; {WORK} setp.eq.u32 %p1, %sum, 77; @%p1 bra {label};'


def leaving(name: str) -> Loop:
    """An inner loop of 32 trips."""
    return Loop(f"""mov.u32 %r0, {LEAVING[name]}; mad.lo.u32 %r0, %lane, %zero, %r0; INNER: .pragma "nounroll"; {WORK}
        setp.ne.u32 %p1, %r0, 0; sub.u32 %r0, %r0, 1; @%p1 bra INNER; {WORK}""")


def branches(bench: Bench) -> Readings:
    for name, body in {"empty": "xor.b32 %sum, %sum, %trip;", "8_dependent": WORK * 8}.items():
        for warps in (1, 32):
            yield f"loop.{name}.{warps}_warps", bench.cycles(Loop(body), 256, warps)
    for name in LEAVING:
        for warps in (1, 32):
            yield f"leave.{name}.{warps}_warps", bench.cycles(leaving(name), warps=warps) / 32
    for warps in (1, 32):
        arms = "@%p0 bra ELSE{k}; " + WORK + "bra END{k}; ELSE{k}: mul.rn.f32 %sum, %sum, %sum; END{k}:"
        loop = Loop(repeat(arms, 16), "add.u32 %other, %zero, 16; setp.lt.u32 %p0, %lane, %other;")
        yield f"short_arms.{warps}_warps", bench.cycles(loop, warps=warps) / 16
    skip = "@%p0 bra SKIP{k};" + inner_loop("INNER{k}") + "SKIP{k}:" + WORK
    either = f"@%p0 bra ELSE{{k}}; {inner_loop('A{k}')} bra END{{k}}; ELSE{{k}}: {WORK} {inner_loop('B{k}')} END{{k}}:"
    for name, limit in {"not_taken": 0, "divergent": 16, "taken": 32}.items():
        setup = f"add.u32 %other, %zero, {limit}; setp.lt.u32 %p0, %lane, %other;"
        for warps in (1, 32):
            yield f"skip.{name}.{warps}_warps", bench.cycles(Loop(repeat(skip, 16), setup), warps=warps) / 16
            yield f"either.{name}.{warps}_warps", bench.cycles(Loop(repeat(either, 16), setup), warps=warps) / 16


def barriers(bench: Bench) -> Readings:
    for warps in (1, 4, 8, 16, 32):
        yield f"barrier.{warps}_warps", bench.cycles(Loop((WORK + "bar.sync 0;") * 32), warps=warps) / 32
    exchange = "st.shared.u32 [%offset], %sum; bar.sync 0; ld.shared.u32 %sum, [%index]; bar.sync 0;"
    setup = "mad.lo.u32 %offset, %thread, 4, %tile; xor.b32 %index, %offset, 4;"
    for warps in (1, 8, 32):
        loop = Loop(exchange * 16, setup, shared_bytes=4 * KB)
        yield f"exchange.{warps}_warps", bench.cycles(loop, warps=warps) / 16
    for scope in ("cta", "gl", "sys"):
        for name, store in {"alone": "", "after_store": "st.global.u32 [%data], %zero;"}.items():
            yield f"fence.{scope}.{name}", bench.cycles(Loop(f"{store} membar.{scope};"), 16)


def special_registers(bench: Bench) -> Readings:
    for name in ("clock", "smid", "globaltimer_lo"):
        yield f"special.{name}", bench.cycles(Loop(f"mov.u32 %index, %{name}; {WORK} xor.b32 %sum, %sum, %index;"), 64)


def straight_code(nbytes: int) -> Loop:
    step = repeat("fma.rn.f32 %r{k}, %r{k}, %zero, %zero;", 8)
    return Loop(step * (nbytes // INSTRUCTION_BYTES // 8), repeat("add.u32 %r{k}, %thread, {k};", 8), fold(8))


def instruction_caches(bench: Bench) -> Readings:
    """Cycles for each instruction of a loop with that much code: its first trip ever, in a later launch, and later."""
    for kb in (2, 8, 24, 64, 112, 192):
        loop, count = straight_code(kb * KB), kb * KB // INSTRUCTION_BYTES
        yield f"code.{kb}_kb.first_launch", bench.cycles(loop, 1, passes=1) / count
        yield f"code.{kb}_kb.second_launch", bench.cycles(loop, 1, passes=1) / count
        bench.cycles(loop, 1, blocks=bench.num_sms, passes=1)
        yield f"code.{kb}_kb.all_sms", bench.cycles(loop, 1, blocks=bench.num_sms, passes=1) / count
        yield f"code.{kb}_kb.looping", bench.cycles(loop, 8, passes=1) / count
        yield f"code.{kb}_kb.looping_all_sms", bench.cycles(loop, 4, 8, blocks=bench.num_sms, passes=1) / count / 2
        if kb in (8, 64):
            bench.flush()
            yield f"code.{kb}_kb.after_flush", bench.cycles(loop, 1, blocks=bench.num_sms, passes=1) / count


def probes(bench: Bench) -> Readings:
    for subject in (branches, barriers, special_registers, instruction_caches):
        yield from subject(bench)
