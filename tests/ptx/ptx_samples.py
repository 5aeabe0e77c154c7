"""Small modules and fat binaries for the front end's tests."""

import struct

import lz4.block
import zstandard

from mgsim import ptx
from mgsim.ptx.program import Instruction

REGISTERS = ".reg .b32 %r<9>; .reg .b64 %rd<9>; .reg .f32 %f<9>; .reg .pred %p<9>;"
BODY_LINE = 8
FLAGS = {"none": 0, "lz4": 0x2000, "zstd": 0x8000}


def header(version="8.0", target="sm_90"):
    return f".version {version}\n.target {target}\n.address_size 64\n"


def text(body="ret;", top="", hints="", **options):
    """A module with the kernel `k`, whose body starts on BODY_LINE if `top` is one line."""
    return f"{header(**options)}{top}\n.visible .entry k(.param .u64 out) {hints}\n{{\n{REGISTERS}\n{body}\n}}\n"


def module(*parts, **options):
    return ptx.parse(text(*parts, **options), "test.ptx")


def bodies(parsed):
    return [function.body for function in parsed.functions.values() if function.parse_body]


def instructions(body, top=""):
    return [each for each in module(body, top).functions["k"].body.statements if isinstance(each, Instruction)]


def operands(statement, top=""):
    return instructions(statement, top)[-1].operands


def entry(source, number=90, version=(8, 0), compression="zstd", name=b"", kind=1, flags=0, plain_bytes=None):
    plain = source.encode() + b"\0"
    packed = {"none": plain, "lz4": lz4.block.compress(plain, store_size=False), "zstd": zstandard.compress(plain)}
    data, sizes = packed[compression], (len(packed[compression]), plain_bytes or len(plain))
    stored, plain_size = (0, 0) if compression == "none" else sizes
    data += bytes(-len(data) % 8)
    fields = kind, 0x101, 64 + len(name), len(data), stored, 0, *version[::-1], number, 64, len(name)
    return struct.pack("<HHIQIIHHIIIQQQ", *fields, flags | FLAGS[compression], 0, plain_size) + name + data


def container(*entries):
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, sum(map(len, entries))) + b"".join(entries)
