"""The L2 cache and DRAM, as the whole GPU sees them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from microbenchmarks.bench import KB, MB, Bench, Loop, Readings, per, scramble
from microbenchmarks.patterns import Pattern

SAMPLES = 512
BEYOND_L2 = 512 * MB


def sample_latencies(bench: Bench, footprint: int, block: int = 0) -> np.ndarray:
    """Cycles for single loads spread evenly over the footprint, by the SM that gets that block."""
    step = footprint // SAMPLES // 256 * 256 - 256
    body = f"""
    mad.wide.u32 %at, %trip, {step}, %data;
    mad.lo.u32 %offset, %trip, 4, %tile;
    mov.u32 %r0, %clock;
    ld.global.cg.u32 %r2, [%at];
    st.volatile.shared.u32 [%offset], %r2;
    mov.u32 %r1, %clock;
    sub.u32 %r1, %r1, %r0;
    st.volatile.shared.u32 [%offset], %r1;"""
    finish = "mov.u32 %trip, %lane; OUT: mad.lo.u32 %offset, %trip, 4, %tile; ld.volatile.shared.u32 %r0, [%offset];"
    finish += "mad.wide.u32 %at, %trip, 4, %out; st.global.u32 [%at], %r0; add.u32 %trip, %trip, 32;"
    finish += "setp.lt.u32 %p0, %trip, %trips; @%p0 bra OUT;"
    setup = f"setp.ne.u32 %p0, %block, {block}; @%p0 ret;"
    bench.launch(Loop(body, setup, finish, shared_bytes=4 * SAMPLES), SAMPLES, block + 1, 32)
    return bench.out[:SAMPLES].to_host()


def quantiles(name: str, latencies: np.ndarray) -> Readings:
    yield f"{name}.lower_quartile", float(np.quantile(latencies, 0.25))
    yield f"{name}.upper_quartile", float(np.quantile(latencies, 0.75))
    yield f"{name}.mean", float(latencies[1:].mean())


def latencies(bench: Bench) -> Readings:
    """A line's home is in the SM's own L2 partition or the far one, which shows as two quartiles."""
    bench.flush()
    yield from quantiles("latency.dram", sample_latencies(bench, 8 * MB))
    yield from quantiles("latency.read_before", sample_latencies(bench, 8 * MB))
    bench.flush()
    yield from quantiles("latency.dram_many_pages", sample_latencies(bench, BEYOND_L2))
    yield from quantiles("latency.read_before_many_pages", sample_latencies(bench, BEYOND_L2))
    for name, fill in fillers(bench).items():
        bench.flush()
        fill(8 * MB)
        yield from quantiles(f"latency.after_{name}", sample_latencies(bench, 8 * MB))
    for mb in (1, 32):
        bench.flush()
        fillers(bench)["upload"](mb * MB)
        yield from quantiles(f"latency.after_upload_of_{mb}_mb", sample_latencies(bench, mb * MB))


def one_pass(bench: Bench, opcode: str, nbytes: int, warm: bool = False) -> Callable[[], float]:
    pattern, warps = Pattern(opcode, BEYOND_L2, 16, unroll=2), nbytes // KB
    return bench.ns(pattern.loop(0), 1, warps // 8, 256, warm=warm)


def fillers(bench: Bench) -> dict[str, Callable[[int], object]]:
    def memset(nbytes: int) -> None:
        bench.stream.memset(bench.arena[:nbytes], 0x5A)
        bench.stream.synchronize()

    return {
        "upload": lambda nbytes: bench.upload(bench.arena, np.arange(1, nbytes // 4 + 1, dtype=np.uint32)),
        "memset": memset,
        "write": lambda nbytes: one_pass(bench, "st.global", nbytes),
        "read": lambda nbytes: one_pass(bench, "ld.global", nbytes),
    }


def contents(bench: Bench) -> Readings:
    """How long it takes to read a buffer once, after something else has passed over it."""
    for mb in (2, 8, 16, 24, 32, 48, 96):
        for name, fill in {"flush": lambda _: None, **fillers(bench)}.items():
            bench.flush()
            fill(mb * MB)
            yield f"read_{mb}_mb.after_{name}.ns", one_pass(bench, "ld.global", mb * MB)
        bench.flush()
        fillers(bench)["read"](mb * MB)
        fillers(bench)["upload"](mb * MB)
        yield f"read_{mb}_mb.after_read_and_upload.ns", one_pass(bench, "ld.global", mb * MB)
        bench.flush()
        yield f"write_{mb}_mb.after_flush.ns", one_pass(bench, "st.global", mb * MB)
        yield f"write_{mb}_mb.after_write.ns", one_pass(bench, "st.global", mb * MB)


def rate(bench: Bench, pattern: Pattern, trips: int, warps_per_sm: int = 32, sms: int = 0) -> Callable[[], float]:
    """Warp accesses for each nanosecond."""
    blocks = sms or bench.num_sms
    loop = pattern.loop(blocks * warps_per_sm)
    return per(blocks * warps_per_sm * pattern.unroll, bench.ns_per_trip(loop, trips, blocks, 32 * warps_per_sm))


def scaled(factor: float, reading: Callable[[], float]) -> Callable[[], float]:
    return lambda: factor * reading()


def l2_bandwidths(bench: Bench) -> Readings:
    for name, opcode in {"read": "ld.global.cg", "write": "st.global"}.items():
        for sms in (2, 16, 64):
            yield f"l2.{name}.{sms}_sms.gb_s", scaled(512, rate(bench, Pattern(opcode, 8 * MB, 16), 4, sms=sms))
        for mb in (8, 20, 28, 36, 44, 56):
            yield f"l2.{name}.{mb}_mb.gb_s", scaled(512, rate(bench, Pattern(opcode, mb * MB, 16), 4))
        yield f"l2.{name}.words.gb_s", scaled(128, rate(bench, Pattern(opcode, 8 * MB), 8))
        for width, group in ((4, 1), (16, 2), (16, 4), (16, 8)):
            pattern = Pattern(opcode, 8 * MB, width, group, max(width * group, 32), random=True, unroll=4)
            yield f"l2.{name}.random_{width * group}_bytes.per_ns", scaled(32 / group, rate(bench, pattern, 2))
        for stride in (8, 32, 128):
            pattern = Pattern(opcode, 8 * MB, stride=stride, unroll=4)
            yield f"l2.{name}.stride_{stride}.lanes_per_ns", scaled(32, rate(bench, pattern, 2))
    for kb in (16, 256):
        yield f"l2.read.{kb}_kb.gb_s", scaled(512, rate(bench, Pattern("ld.global.cg", kb * KB, 16), 4))
    for mb in (16, 24, 32, 48, 64):
        pattern = Pattern("ld.global.cg", mb * MB, 16, 8, random=True)
        yield f"l2.read.random_lines.{mb}_mb.gb_s", scaled(512, rate(bench, pattern, 6))


def cold(bench: Bench, loop: Loop, trips: int, warps_per_sm: int) -> Callable[[], float]:
    bench.flush()
    return bench.ns(loop, trips, bench.num_sms, 32 * warps_per_sm, warm=False)


def dram_bandwidths(bench: Bench) -> Readings:
    short, long = one_pass(bench, "ld.global", 128 * MB, warm=True), one_pass(bench, "ld.global", 384 * MB)
    yield "dram.read.gb_s", per(256 * MB, lambda: long() - short())
    first, second = one_pass(bench, "st.global", 128 * MB, warm=True), one_pass(bench, "st.global", 384 * MB)
    yield "dram.write.gb_s", per(256 * MB, lambda: second() - first())
    copy = Loop(
        f"""mad.wide.u32 %at, %global_thread, 16, %data; ld.global.v4.u32 {{%r0, %r1, %r2, %r3}}, [%at];
        st.global.v4.u32 [%at+{256 * MB}], {{%r0, %r1, %r2, %r3}};"""
    )
    small, large = (bench.ns(copy, 1, mb * MB // 4096, 256) for mb in (64, 192))
    yield "dram.copy.gb_s", per(256 * MB, lambda: large() - small())
    for warps, unroll in ((1, 1), (8, 1), (16, 1), (32, 1), (32, 2), (32, 4)):
        loop = Pattern("ld.global", BEYOND_L2, 16, unroll=unroll).loop(warps * bench.num_sms)
        yield f"dram.{warps * unroll}_half_kb_in_flight.ns", scaled(1 / 48, cold(bench, loop, 48, warps))
    warps = 32 * bench.num_sms
    for name, opcode in {"read": "ld.global", "write": "st.global"}.items():
        for width, group in ((4, 1), (16, 2), (16, 4), (16, 8), (16, 32)):
            pattern = Pattern(opcode, BEYOND_L2, width, group, max(width * group, 32), random=True, unroll=4)
            trips = 4 if group < 8 else 12
            count = warps * trips * pattern.unroll * 32 / group
            yield (
                f"dram.{name}.random_{width * group}_bytes.per_ns",
                per(count, cold(bench, pattern.loop(warps), trips, 32)),
            )
        for stride in (32, 64, 128, 256):
            loop = Pattern(opcode, BEYOND_L2, stride=stride, unroll=4).loop(warps)
            yield f"dram.{name}.stride_{stride}.lanes_per_ns", per(warps * 3 * 4 * 32, cold(bench, loop, 3, 32))


def scattered_updates(bench: Bench) -> Readings:
    """Random words of a table that is larger than the L2, after a memset of it or with none of it cached."""
    warps = 32 * bench.num_sms
    for name, opcode in {"read": "ld.global", "write": "st.global", "cas": "atom.global.cas.b32"}.items():
        for mb, state in ((16, "memset"), (32, "memset"), (64, "memset"), (32, "flush"), (64, "flush"), (512, "flush")):
            loop = Pattern(opcode, mb * MB, random=True, unroll=2).loop(warps)
            bench.flush()
            if state == "memset":
                fillers(bench)[state](mb * MB)
            ns = bench.ns(loop, 4, bench.num_sms, 1024, warm=False)
            yield f"table.{name}.{mb}_mb.after_{state}.per_ns", per(warps * 32 * 8, ns)


def scattered_latencies(bench: Bench) -> Readings:
    """Every SM's warp waits for the slowest of its lanes' random loads."""
    for mb in (4, 128, 512):
        for lanes in (1, 8, 32):
            body = f"""mad.lo.u32 %index, %trip, 65536, %r1; mad.lo.u32 %index, %sum, %zero, %index;
            {scramble("%index")}
            mul.hi.u32 %index, %index, {mb * MB // 32}; mad.wide.u32 %at, %index, 32, %data;
            ld.global.cg.u32 %sum, [%at];"""
            loop = Loop(body, f"div.u32 %r1, %global_thread, {32 // lanes};")
            bench.flush()
            if mb == 4:
                one_pass(bench, "ld.global", mb * MB)
            yield f"scattered.{mb}_mb.{lanes}_lanes.latency", bench.cycles(loop, 128, blocks=bench.num_sms, passes=1)


def zeros(bench: Bench) -> Readings:
    bench.stream.memset(bench.arena[: 8 * MB], 0)
    for sms in (16, bench.num_sms):
        pattern = Pattern("ld.global.cg", 8 * MB, 16)
        yield f"l2.read_zeros.{sms}_sms.gb_s", scaled(512, rate(bench, pattern, 4, sms=sms))


def probes(bench: Bench) -> Readings:
    for subject in (latencies, scattered_latencies, l2_bandwidths, dram_bandwidths, scattered_updates, contents, zeros):
        yield from subject(bench)
