"""Kernels from a few lines of PTX, in which a comment such as `// bad` names a line."""

import contextlib
import warnings

from system.bench import HEADER, simulator

import mgsim

MODES = ["functional", "timing"]
PROLOGUE = """.visible .entry {name}(.param .u64 first, .param .u64 second, .param .u32 number) {{
.reg .pred %p<4>; .reg .b32 %r<10>, %t, %b, %n, %s; .reg .b64 %rd<6>, %x, %y, %own;
ld.param.u64 %x, [first]; ld.param.u64 %y, [second]; ld.param.u32 %n, [number];
mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mul.wide.u32 %own, %t, 4;
"""


def machine(*changes, mode="functional", num_gpus=1):
    return simulator("ptxas.enabled=false", *changes, mode=mode, num_gpus=num_gpus)


class Snippet:
    """It has the pointers %x and %y, the number %n, its thread %t and block %b, and in %own four times %t."""

    def __init__(self, body, before="", name="k"):
        self.name, self.text = name, f"{HEADER}{before}\n{PROLOGUE.format(name=name)}{body}\nret;\n}}\n"

    def line(self, label):
        (number,) = [n for n, line in enumerate(self.text.splitlines(), 1) if line.endswith(f"// {label}")]
        return f"{self.name}.ptx:{number}"

    def load(self, device):
        return device.load_image(self.text, f"{self.name}.ptx")

    def launch(self, stream, x=0, y=0, n=0, grid=1, block=1, **options):
        return stream.launch(self.load(stream.device).kernel(self.name), grid, block, (x, y, n), **options)


@contextlib.contextmanager
def reports():
    """Gives a list, which afterwards holds the text of each warning from a check."""
    texts = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield texts
    texts += [str(each.message) for each in caught if each.category in (mgsim.RaceWarning, mgsim.BoundsWarning)]
