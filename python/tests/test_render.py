"""Rendering a mosaic on a GPU: against a known scene, and against the CPU at the worst pixel."""

import numpy as np
import pytest
import tifffile
from conftest import devices_under_test
from scenes import Turning, texture

import tiepoint

SCENE = 60 + 120 * texture(300, 1300)
# The canvas spans two blocks, has an odd width, and has corners that no tile covers.
PLACES = [(0, 0), (390, 31), (771, 7), (380, 101)]
SIZES = [(180, 450), (120, 460), (200, 400), (190, 455)]
GAINS = [1, 1.2, 0.85, 1.1]

pytestmark = pytest.mark.parametrize("gpu", devices_under_test()[1:])


def cut(scene):
    return [scene[y : y + height, x : x + width] for (x, y), (height, width) in zip(PLACES, SIZES, strict=True)]


@pytest.fixture(scope="module")
def mosaic():
    return tiepoint.stitch(cut(SCENE), PLACES, device="cpu")


def unevenly_lit(scene):
    return [gain * tile for gain, tile in zip(GAINS, cut(scene), strict=True)]


def assert_devices_agree(mosaic, images, gpu, tolerance, **options):
    with tiepoint.profile() as timings:
        picture = mosaic.render(images, device=gpu, **options)
    assert timings.device > 0, "the GPU did nothing"
    expected = mosaic.render(images, device="cpu", **options)
    assert picture.dtype == expected.dtype
    np.testing.assert_allclose(picture.astype(float), expected.astype(float), rtol=0, atol=tolerance)
    assert picture.tobytes() == mosaic.render(images, device=gpu, threads=1, **options).tobytes()
    return picture


def test_uneven_tiles_give_the_scene_back_without_a_step(mosaic, gpu):
    picture = mosaic.render(unevenly_lit(SCENE), device=gpu)
    evened = (picture / SCENE[: picture.shape[0], : picture.shape[1]])[40:140]
    assert evened.max() / evened.min() < 1.03
    blended = mosaic.render(unevenly_lit(SCENE), gains=False, device=gpu)
    assert abs(np.diff(blended / SCENE[: picture.shape[0], : picture.shape[1]]))[40:140].max() < 0.06


@pytest.mark.parametrize(("dtype", "channels"), [("u1", 1), ("u1", 3), ("u2", 3), ("i2", 1), ("f4", 3)])
def test_every_kind_of_sample_is_blended_as_on_the_cpu_or_left_untouched(mosaic, gpu, dtype, channels):
    scene = np.dstack([SCENE, SCENE[::-1], SCENE[:, ::-1]][:channels]) - (120 if dtype == "i2" else 0)
    images = [tile.astype(dtype) for tile in unevenly_lit(scene)]
    assert_devices_agree(mosaic, images, gpu, 0.01 if dtype == "f4" else 1, gains=dtype != "u2")
    assert_devices_agree(mosaic, images, gpu, 0, blend="untouched")


def test_holes_in_one_tile_are_filled_from_the_next(mosaic, gpu, tmp_path):
    floats = unevenly_lit(SCENE)
    floats[1][:, 5:50] = np.nan
    assert np.isfinite(assert_devices_agree(mosaic, floats, gpu, 0.01)[40:140]).all()

    clear = [np.dstack([tile, np.where(np.isnan(tile), 0, 255)]) for tile in floats]
    clear = [np.nan_to_num(tile).astype("u1") for tile in clear]
    assert assert_devices_agree(mosaic, clear, gpu, 1)[40:140, :, 0].min() > 40

    paths = [tmp_path / f"{index}.tif" for index in range(4)]
    for path, tile in zip(paths, floats, strict=True):
        bands = np.dstack([np.nan_to_num(tile, nan=9999 if band == 3 else 0) + band for band in range(5)])
        bands[bands > 9000] = 9999
        no_data = (42113, "s", 0, "9999", True)
        tifffile.imwrite(path, bands.astype("u2"), photometric="minisblack", planarconfig="contig", extratags=[no_data])
    assert assert_devices_agree(mosaic, paths, gpu, 1)[40:140].max() < 300


@pytest.mark.parametrize(("scale", "interpolation"), [(1.3, "cubic"), (0.4, "linear")])
def test_a_full_circle_through_a_bending_lens_is_as_on_the_cpu(gpu, scale, interpolation):
    camera = Turning((255 * texture(900, 1800, seed=2)).astype("u1"), (240, 320), 280, distortion=-0.06)
    photos = [camera.photo(camera.rotation(yaw, 20)) for yaw in range(0, 360, 36)]
    mosaic = tiepoint.stitch(photos, projection="sphere", scale=scale, device="cpu")
    assert "a full circle" in str(mosaic)
    lit = [photo * np.float32(1 + 0.03 * index) for index, photo in enumerate(photos)]
    assert_devices_agree(mosaic, lit, gpu, 0.05, interpolation=interpolation)
