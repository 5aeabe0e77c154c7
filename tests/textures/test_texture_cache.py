"""The tiled layout, and what the texture unit makes of it."""

import functools
from pathlib import Path

import numpy as np
import pytest

import mgsim
from mgsim.core.textures.tiling import tile

OBJECTS = Path(__file__).parents[1] / "silicon" / "textures" / "objects.ptx"


@pytest.mark.parametrize("texel_bytes", [1, 2, 4, 8, 16])
@pytest.mark.parametrize("extents", [(37,), (37, 11), (9, 5, 3)])
def test_every_texel_has_a_place_of_its_own(gpu, extents, texel_bytes):
    tiling = tile(gpu.config.timing, extents, texel_bytes, is_flat=len(extents) == 1)
    places = np.sort(functools.reduce(np.add.outer, tiling.offsets).ravel())
    assert np.diff(places).min() >= texel_bytes
    assert places[0] == 0 and places[-1] + texel_bytes <= tiling.nbytes


@pytest.mark.parametrize(("texel_bytes", "width"), [(1, 32), (4, 8), (16, 2)])
def test_a_line_holds_fewer_columns_of_larger_texels(gpu, texel_bytes, width):
    xs, ys = tile(gpu.config.timing, (64, 64), texel_bytes, is_flat=False).offsets
    assert ((xs < 128).sum(), (ys < 128).sum()) == (width, 4)


def walk(across, pitched=False, overrides=()):
    """Each of 8 warps makes 32 fetches."""
    gpu = mgsim.Simulator(overrides=overrides).devices[0]
    data = np.zeros((256, 256), np.float32)
    texture = gpu.texture_object(gpu.to_device(data) if pitched else gpu.texture_array(data))
    steps = [np.float32(pair).tobytes() for pair in ((0.5, 0.5), across, (0, 0))]
    kernel = gpu.load_module(OBJECTS).kernel("walk")
    launch = gpu.default_stream.launch(kernel, 1, 256, (gpu.empty(256, np.float32), texture, *steps))
    launch.synchronize()
    return launch


def test_a_column_takes_fewer_sectors_of_an_array_than_of_pitched_memory():
    tiled, pitched = (walk((0, 1), pitched).statistics for pitched in (False, True))
    assert tiled["texture_requests"] == pitched["texture_requests"] == 8 * 32
    assert 2 * tiled["crossbar_read_bytes"] == pitched["crossbar_read_bytes"] == 256 * 32
    assert tiled["l1_hit_rate_pct"] > 90


def test_the_unit_takes_only_so_many_fetches_a_cycle():
    fetches = 256 * 32
    assert fetches / 0.25 < walk((1, 0), overrides=["gpu.timing.texture.fetches_per_cycle=0.25"]).cycles < fetches / 0.2
