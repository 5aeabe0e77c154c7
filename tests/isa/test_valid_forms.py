"""ptxas says which combinations of modifiers and types are valid. Each of those binds, or is refused by name."""

import functools
import random
import re
import subprocess

import llvmlite.binding as llvm
import pytest
from isa._isa_operands import width_of

from mgsim import UnsupportedError, ptx
from mgsim.config.tools import PtxasConfig
from mgsim.isa.handlers import handler_ir
from mgsim.isa.operations import bind
from mgsim.ptx import ptxas
from mgsim.ptx.program import Instruction

INTEGER = "{{s,u}{8,16,32,64},b16,b32,b64}"
HALF = "{f16,bf16}{,x2}"
FLOAT = f"{{{HALF},f32,f64}}"
ANY = f"{{{INTEGER},{FLOAT},s16x2,u16x2,pred}}"
CONVERTED = "{s8,u16,s32,u64,f16,bf16,f32,f64}"
ROUND = "{,.rn,.rz,.rm,.rp}"
WORD = "{s32,u32}"
SPACE = "{,.global,.shared,.shared::cta,.shared::cluster}"
SCOPE = "{cta,cluster,gpu,sys}"

# In the operands, T is a register of the opcode's last type, and D one of the type before it.
CANDIDATES = {
    f"{{add,sub,mul}}{ROUND}{{,.ftz}}{{,.sat}}.{ANY} {{and,or,xor,rem,copysign}}.{ANY}": "T, T, T",
    f"{{min,max}}{{,.ftz}}{{,.NaN}}{{,.xorsign.abs,.relu}}.{ANY}": "T, T, T",
    f"div{{{ROUND},.approx,.full}}{{,.ftz}}.{ANY} {{mul,mul24}}.{{lo,hi}}.{INTEGER}": "T, T, T",
    f"{{add.cc,sub.cc,{{addc,subc}}{{,.cc}}}}.{INTEGER}": "T, T, T",
    f"{{fma,mad}}{ROUND}{{,.ftz}}{{,.sat,.relu}}{{,.oob}}.{FLOAT}": "T, T, T, T",
    f"{{{{mad,mad24,madc}}.{{lo,hi}}{{,.sat,.cc}},sad}}.{INTEGER} prmt.b32{{,.f4e,.rc16}}": "T, T, T, T",
    f"{{rcp,sqrt,rsqrt,sin,cos,lg2,ex2,tanh}}{{{ROUND},.approx}}{{,.ftz}}.{FLOAT}": "T, T",
    f"{{abs,neg,not,cnot,brev,mov}}{{,.ftz}}.{ANY}": "T, T",
    f"{{popc,clz,bfind,bfind.shiftamt}}.{INTEGER}": "%r, T",
    f"{{shl,shr,szext.wrap,bmsk.clamp}}.{INTEGER}": "T, T, %r",
    f"{{bfe,fns}}.{INTEGER}": "T, T, %r, %r",
    f"setp.{{eq,lt,hs,geu,nan}}{{,.ftz}}.{ANY}": "%p, T, T",
    f"set.{{eq,lo,ltu}}{{,.ftz}}.{ANY}.{ANY}": "D, T, T",
    f"selp.{ANY}": "T, T, T, %p",
    f"slct{{,.ftz}}.{ANY}.{{s32,f32}}": "D, D, D, T",
    f"cvt{{,.rn,.rp,.rzi}}{{,.ftz}}{{,.sat}}.{CONVERTED}.{CONVERTED}": "D, T",
    "cvt.{rn,rz,rna}{,.relu}{,.satfinite}.{{f16,bf16,tf32}.f32,{e4m3,e5m2}x2.f16x2,f16x2.{e4m3,e5m2}x2}": "D, T",
    "cvt.{rn,rz}{,.relu}{,.satfinite}.{f16,bf16,e4m3,e5m2}x2.f32": "D, T, T",
    f"{{vadd,vabsdiff}}.{WORD}.{WORD}.{WORD}{{,.sat}} vset.{WORD}.{WORD}.le": "%r, %r.b1, %r.h1",
    f"{{vavrg2,vmin4,vmad}}.{WORD}.{WORD}.{WORD}{{,.sat,.add,.po,.shr7}}": "%r, %r, %r, %r",
    f"atom{SPACE}.{{add,add.noftz,min,max,inc,dec,and,or,xor,exch}}.{{{ANY},b128}}": "T, [%rd], T",
    f"atom{{,.relaxed,.acquire,.release,.acq_rel}}.{SCOPE}{SPACE}.cas.{{b16,b64,b128}}": "T, [%rd], T, T",
    f"red{{,.relaxed,.release}}{{,.sys}}{SPACE}.{{add,add.noftz,max,inc,xor}}.{{u32,b64,{FLOAT}}}": "[%rd], T",
    "atom{,.global}.{add,exch}.L2::cache_hint.{u32,b32,f64}": "T, [%rd], T, %rd",
    f"red{{,.global}}.{{add,min}}{{,.noftz}}.v4.{FLOAT}": "[%rd], {T, T, T, T}",
    f"red{{,.global}}.{{add,max}}{{,.noftz}}.v8.{FLOAT}": "[%rd], {T, T, T, T, T, T, T, T}",
    f"redux.sync.{{add,min,max,and,or,xor}}.{ANY} match.{{any,all}}.sync.{ANY}": "%r, T, %r",
    f"vote.sync.{{all,any,uni,ballot}}.{ANY}": "T, !%p, %r",
    f"shfl.sync.{{up,down,bfly,idx}}.{ANY}": "T|%p, T, %r, %r, %r",
    f"ld{{,.weak,.volatile,.acquire.gpu,.mmio.relaxed.sys}}{{{SPACE},.local,.const}}.{{{ANY},b8,b128}}": "T, [%rd]",
    f"st{{,.weak,.volatile,.release.cta,.mmio.relaxed.sys}}{{{SPACE},.local}}.{{{ANY},b8,b128}}": "[%rd], T",
    f"{{cvta,cvta.to}}{{{SPACE},.local,.const,.param}}.u64": "T, T",
    f"fence{{,.sc,.acq_rel,.acquire,.release}}.{SCOPE} membar.{{cta,gl,sys}}": "",
}

# The manual has none of these.
REFUSED = re.compile(r"fma\.r[zmp].*\.bf16(x2)?|(addc|subc|madc\.(lo|hi))\.[su]16|madc\.hi\.sat\.s32")

C_LIBRARY = re.compile(r"(fma|rint|trunc|floor|ceil)f?|mem(cpy|set)")
HEADER = """.version 8.7\n.target sm_90a\n.address_size 64
.entry k() { .reg .pred %p; .reg .b16 %h; .reg .b32 %r; .reg .b64 %rd; .reg .b128 %q;\n"""
FIRST_LINE = HEADER.count("\n") + 1


@functools.cache
def expand(pattern):
    """Shell-style braces, which may nest."""
    if not (innermost := re.search(r"\{([^{}]*)\}", pattern)):
        return {pattern}
    before, after = pattern[: innermost.start()], pattern[innermost.end() :]
    return {word for choice in innermost[1].split(",") for word in expand(before + choice + after)}


def statement(opcode, operands):
    types = [word for word in opcode.split(".") if re.fullmatch(r"pred|([bsuf]|bf|tf|e\dm)\d+(x2)?", word)]
    names = [{1: "%p", 8: "%h", 16: "%h", 32: "%r", 64: "%rd", 128: "%q"}[width_of(type)] for type in types]
    return f"{opcode} {operands.translate(dict(zip(b'TD', reversed(names), strict=False)))};"


def kernel(statements):
    return HEADER + "\n".join(statements) + "\n}"


@pytest.fixture(scope="module")
def valid(tmp_path_factory):
    statements = sorted(
        statement(opcode, operands)
        for patterns, operands in CANDIDATES.items()
        for pattern in patterns.split()
        for opcode in expand(pattern)
    )
    path = tmp_path_factory.mktemp("forms") / "k.ptx"
    path.write_text(kernel(statements))
    command = [ptxas.find(PtxasConfig())[0], "-arch=sm_90a", path, "-o", path.with_suffix(".cubin")]
    messages = subprocess.run(command, capture_output=True, text=True).stderr
    assert "Parsing error" not in messages
    invalid = set(map(int, re.findall(r"line (\d+); error", messages)))
    accepted = [text for line, text in enumerate(statements, FIRST_LINE) if line not in invalid]
    assert len(accepted) > 2000
    return instructions(accepted)


def instructions(statements):
    body = ptx.parse(kernel(statements), "k.ptx").functions["k"].body
    return [instruction for instruction in body.statements if isinstance(instruction, Instruction)]


def forms_of(instruction):
    return [operation.form for operation in bind(instruction, lambda name, type: None)]


def test_every_valid_form_binds_unless_it_is_listed_as_refused(valid):
    refused = []
    for instruction in valid:
        try:
            forms_of(instruction)
        except UnsupportedError as error:
            assert instruction.opcode in str(error)
            refused.append(instruction.opcode)
    assert refused == [instruction.opcode for instruction in valid if REFUSED.fullmatch(instruction.opcode)]


def test_types_keep_their_order():
    [form] = forms_of(*instructions(["set.lt.u16.f16 %h, %h, %h;"]))
    assert (form["D"], form["T"]) == ("u16", "f16")


@pytest.mark.parametrize("triple", ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"])
def test_a_form_of_each_definition_needs_only_the_c_library_on_the_plainest_host(valid, triple):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(opt=0, codemodel="small")
    shuffled = random.Random(triple).sample(valid, len(valid))
    supported = [instruction for instruction in shuffled if not REFUSED.fullmatch(instruction.opcode)]
    called = set()
    for form in {form.definition.emit: form for i in supported for form in forms_of(i)}.values():
        module = llvm.parse_assembly(handler_ir(form))
        module.verify()
        called |= set(re.findall(r"\n\t(?:callq?|bl)\t(\w+)", machine.emit_assembly(module)))
        assert not [name for name in called if not C_LIBRARY.fullmatch(name)], form.opcode
    assert "rintf" in called or triple.startswith("aarch64"), "the calls are not being found"
