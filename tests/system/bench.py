"""Short ways to make simulators, and to issue the kernels of kernels.ptx."""

import functools
from pathlib import Path

import yaml

import mgsim
from mgsim.config import compose_machine

KERNELS = Path(__file__).with_name("kernels.ptx")
HEADER = ".version 8.0\n.target sm_90\n.address_size 64\n"
US = 1000
KB, MB = 1 << 10, 1 << 20


def simulator(*changes, num_gpus=1, mode="timing"):
    """Edits the default machine by KEY=VALUE, which is far quicker than composing each variant."""
    config = compose_machine()
    config.num_gpus, config.mode = num_gpus, mode
    for change in changes:
        key, value = change.split("=")
        *path, name = key.split(".")
        setattr(functools.reduce(getattr, path, config), name, yaml.safe_load(value))
    return mgsim.Simulator.from_config(config)


def kernel(device, name):
    return device.load_module(KERNELS).kernel(name)


def inline_kernel(device, text, name="k"):
    return device.load_image(HEADER + text, "inline.ptx").kernel(name)


def hold(stream, us, grid=1, block=32, **options):
    return stream.launch(kernel(stream.device, "hold"), grid, block, (int(us * US),), **options)


def overlap_ns(a, b):
    return min(a.end_ns, b.end_ns) - max(a.start_ns, b.start_ns)
