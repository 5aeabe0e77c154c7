"""Kernels of one texture instruction each."""

import numpy as np

TEMPLATE = """
.version 8.0
.target sm_90
.address_size 64
{declarations}
.visible .entry read(.param .u64 out, .param .u64 object)
{{
    .reg .b32 %d<4>, %a, %b;
    .reg .b16 %h<4>;
    .reg .b64 %out, %object;
    .reg .pred %p;
    ld.param.u64 %out, [out];
    ld.param.u64 %object, [object];
    mov.b32 %d0, 0; mov.b32 %d1, 0; mov.b32 %d2, 0; mov.b32 %d3, 0;
    {code}
    st.global.v4.b32 [%out], {{%d0, %d1, %d2, %d3}};
    ret;
}}
.visible .entry idle() {{ ret; }}
"""
D = "{%d0, %d1, %d2, %d3}"
FROM_REFERENCE = f"tex.1d.v4.f32.f32 {D}, [image, {{0.5}}];"


def module_of(gpu, code=FROM_REFERENCE, declarations=".global .texref image;"):
    return gpu.load_image(TEMPLATE.format(code=code, declarations=declarations), "read.ptx")


def start(module, texture=0, stream=None, dtype=np.float32):
    out = module.device.empty(16 // np.dtype(dtype).itemsize, dtype)
    launch = (stream or module.device.default_stream).launch(module.kernel("read"), 1, 1, (out, texture))
    return launch, out


def read(gpu, code, texture, dtype=np.float32):
    return start(module_of(gpu, code), texture, dtype=dtype)[1].to_host().tolist()
