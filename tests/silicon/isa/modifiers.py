"""Rarer combinations of modifiers and types."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent))

from _isa_forms import Form, families, forms, program

DIRECTED = "{rz,rm,rp}"


def at_least_normal(pattern: str, arity: int) -> list[Form]:
    """Results within a few units of the least normal f32, on either side."""
    body = f"""and.b32 %r0, %a, 0x80000007; add.u32 %r0, %r0, 0x00800000;
        and.b32 %r1, %b, 15; add.u32 %r1, %r1, 0x3f7ffff8;
        $op %d, %r0, %r1{", 0f80000000" * (arity - 2)};"""
    return forms(pattern, "T <- b32:bits b32:bits", body, "at the least normal")


def every_high_nan(pattern: str, position: int) -> list[Form]:
    """One operand runs through the 128 highest patterns of each sign."""
    operands = ["%a", "%b"]
    operands.insert(position, "%h0")
    body = f"""and.b32 %r0, %t, 128; shl.b32 %r0, %r0, 8; or.b32 %r0, %r0, %t; or.b32 %r0, %r0, 0x7f80;
        cvt.u16.u32 %h0, %r0; $op %d, {", ".join(operands)};"""
    return forms(pattern, "T <- T:whole T:whole", body, f"operand {position}")


def registers(names: str, before: str = "", tag: str = "", **options: int) -> list[Form]:
    return [
        form
        for name in names.split()
        for form in program(f"{name} {tag}".strip(), "u32 <-", f"{before} mov.u32 %d, {name};", **options)
    ]


STATIC = ".shared .b32 s[65]; st.shared.u32 [s], %t; bar.sync 0; ld.volatile.shared.u32 %r0, [s];"
RESERVED = " ".join(f"%reserved_smem_offset_{part}" for part in ("begin", "end", "cap", "0", "1"))

CASES = families(
    flush_boundary=at_least_normal("{mul,div}.{rn,rz,rm,rp}.ftz.f32", 2)
    + at_least_normal("fma.{rn,rz,rm,rp}.ftz.f32", 3),
    directed=forms(f"fma.{DIRECTED}.ftz.sat.f32", "T <- T T T")
    + forms("{rcp,sqrt}.{rz,rm}.ftz.f32", "T <- T")
    + forms("cvt.{rz,rm,rp}.{f16,bf16}.{s64,u64} cvt.{rm,rp}.bf16.f64 cvt.{rm,rp}.{f16.bf16,bf16.f16}", "D <- T"),
    flushed_reciprocal_unspecified=forms("rcp.{rn,rp}.ftz.f64", "T <- T"),
    half=forms("fma.rn.ftz.{sat,relu}.{f16,f16x2} fma.rn{,.relu}.oob.{f16,bf16x2}", "T <- T T T")
    + forms("{min,max}.ftz.NaN.xorsign.abs.f16x2 {min,max}.NaN.xorsign.abs.bf16 mul.rn.ftz.sat.f16x2", "T <- T T"),
    out_of_bounds_unspecified=[f for i in range(3) for f in every_high_nan("fma.rn.oob.{f16,bf16}", i)],
    convert=forms(
        "cvt.{rn,rp}.ftz.bf16.f32 cvt.rm.ftz.sat.f32.f64 cvt.rz.sat.f16.f64 cvt.sat.f64.f16 cvt.ftz.sat.f64.f32"
        " cvt.{rmi,rpi}.sat.{f16.f16,f64.f64} cvt.rz.sat.{f16.s8,f64.u64} cvt.{rmi,rpi}.{s8,u16}.f64"
        " cvt.rpi.{u8,u64}.f16 cvt.rmi.{u16,s64}.bf16 cvt.{rn,rz}.relu.satfinite.{f16,bf16}.f32 cvt.rz.relu.tf32.f32"
        " cvt.rn.satfinite.relu.e5m2x2.f16x2",
        "D <- T",
    )
    + forms("cvt.rz.relu.satfinite.{f16x2,bf16x2}.f32", "D <- T:alone T:alone"),
    nan_bits_unspecified=forms(
        "cvt.{f16.f16,bf16.bf16,f64.f64,f64.bf16,ftz.f64.f32,ftz.f32.bf16,ftz.f32.f32,f16.bf16,bf16.f16}"
        " cvt.rz.{f32,f16,bf16}.f64 cvt.rm.{f16,bf16}.f32 cvt.rna.satfinite.tf32.f32",
        "D <- T:nan",
        keep_nans=True,
    ),
    compare=forms(
        "set.lt.{u16.f16,s16.bf16,f16.u16,bf16.s64,f16.f64,bf16.f16,s32.f16x2} set.gtu.ftz.{f16,u32}.{f16,f32}",
        "D <- T T",
    )
    + forms("set.ne.or.{f16x2.f16x2,bf16.bf16}", "D <- T T pred")
    + forms("setp.ltu.{and,xor}.{f16x2,bf16x2,ftz.f16x2}", "pred pred <- T T pred", "$op %d|%d1, %a, %b, !%c;"),
    integer=forms("mad.hi.{s16,u64} mad24.hi.u32 sad.{s16,u64} mad.lo.u16", "T <- T T T")
    + forms("max.u16x2 min.relu.s16x2", "T <- T T")
    + forms("szext.wrap.u32", "T <- T u32:shift")
    + forms("bfind.shiftamt.s64", "u32 <- T")
    + forms("dp2a.hi.{s32.u32,u32.s32}", "b32 <- b32:bits b32:bits b32")
    + forms("cvt.pack.sat.s2.s32.b32", "b32 <- s32:offset s32 b32"),
    shared_sizes_unspecified=registers(f"{RESERVED} %aggr_smem_size %total_smem_size")
    + registers(f"{RESERVED} %aggr_smem_size %total_smem_size", STATIC, "with some", shared_bytes=1000)
    + registers("%aggr_smem_size %total_smem_size", STATIC, "with static only"),
    video_scalar=forms("{vadd,vsub,vabsdiff,vmin}.{s32.u32.s32,u32.s32.u32}", "b32 <- b32 b32")
    + forms("{vadd,vsub,vmax}.{s32.s32.u32,u32.s32.s32}.sat", "b32 <- b32 b32", "$op %d, %a.b1, %b.h0;", "selectors")
    + forms("vset.{s32.u32,u32.s32}.ge.{add,min}", "b32 <- b32 b32 b32", "$op %d, %a.h1, %b.b0, %c;", "selectors")
    + forms("vmad.s32.s32.s32{,.sat}{,.shr15}", "b32 <- b32 b32 b32", "$op %d, %a.h1, -%b.h0, %c;", "negated"),
    video_packed=forms(
        "{vadd2,vavrg2,vabsdiff2}.{s32.u32.s32,u32.s32.u32}{.sat,.add} vset2.s32.u32.le{,.add}",
        "b32 <- b32:bits b32:bits b32:bits",
        "$op %d.h0, %a.h02, %b.h31, %c;",
    )
    + forms(
        "{vsub4,vavrg4,vmax4}.{s32.u32.s32,u32.s32.u32}{.sat,.add} vset4.u32.s32.gt{,.add}",
        "b32 <- b32:bits b32:bits b32:bits",
        "$op %d.b31, %a.b0527, %b.b4163, %c;",
    ),
    video_departures_unspecified=forms("{vadd,vsub}.{s32.u32.s32,u32.s32.u32,s32.u32.u32}.sat", "b32 <- b32 b32")
    + forms("{vadd,vabsdiff}.{u32.u32.u32,s32.s32.s32}.max", "b32 <- b32 b32 b32")
    + forms("vsub.{u32.u32.u32,s32.s32.s32}.sat", "b32 <- b32 b32 b32", "$op %d.b2, %a.h0, %b.b0, %c;", "merge"),
    video_shifts_unspecified=forms("{vshl,vshr}.{u32,s32}.{u32,s32}.u32.sat.clamp", "b32 <- b32 u32:shift"),
    video_products_unspecified=forms("vmad.{u32.u32.u32,s32.s32.u32}{.sat,.shr15,.po.sat.shr7}", "b32 <- b32 b32 b32")
    + forms("vmad.s32.u32.u32{,.sat}", "b32 <- b32 b32 b32", "$op %d, %a, %b, -%c;", "negated"),
)
