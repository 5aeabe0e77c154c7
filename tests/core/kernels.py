"""Wraps a few instructions in a kernel."""

from typing import NamedTuple

WRAPPER_INSTRUCTIONS = 7


class Ran(NamedTuple):
    results: list
    launch: object


def write_kernel(folder, body, module="", header=".version 8.0\n.target sm_90\n.address_size 64", directives=""):
    path = folder / "k.ptx"
    path.write_text(f"""{header}
{module}
.entry k(.param .u64 out, .param .u64 scratch) {directives}
{{
.reg .b32 %t, %d, %r<99>; .reg .b64 %out, %mem, %rd<9>; .reg .f32 %f<9>; .reg .f64 %fd; .reg .pred %p<9>;
mov.u32 %t, %tid.x; mov.u32 %d, 0; ld.param.u64 %mem, [scratch]; ld.param.u64 %out, [out];
mad.wide.u32 %out, %t, 4, %out;
{body}
st.global.u32 [%out], %d; ret;
}}""")
    return path
