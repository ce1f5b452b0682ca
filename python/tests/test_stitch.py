"""Mosaics and panoramas whose layout is known."""

import json
import pickle
import subprocess
import sys

import cv2
import numpy as np
import pytest
import tifffile
from scenes import PHOTO, Turning, mapped, motion, seen, texture, tiles

import tiepoint

SCENE = texture(1200, 1200)
TILES, TRUE, STATED = tiles(SCENE, 3, 3, 256)
SPHERE = (255 * texture(900, 1800, seed=2)).astype("u1")


def corners(mosaic):
    found = np.array([mosaic.transform(index, [[0, 0]])[0] for index in range(len(mosaic.placed))])
    return found - found[0]


def assert_placed_to_a_fifth_of_a_pixel(**given):
    mosaic = tiepoint.stitch(TILES, **given)
    assert mosaic.placed.all() and mosaic.model == "translation" and len(mosaic.links) >= 12
    assert np.linalg.norm(corners(mosaic) - (TRUE - TRUE[0]), axis=1).max() < 0.2


def test_shaded_noisy_tiles_are_placed_from_their_positions(device):
    assert_placed_to_a_fifth_of_a_pixel(positions=STATED, device=device)


def test_they_are_placed_from_a_grid_or_from_nothing():
    assert_placed_to_a_fifth_of_a_pixel(grid=3)
    assert_placed_to_a_fifth_of_a_pixel()


def test_dust_and_the_sensors_pattern_do_not_pile_the_tiles_up():
    pattern = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(256, 256)), (0, 0), 1)
    pattern *= 0.5 * SCENE.std() / pattern.std()
    places = [(x, y) for y in (0, 200, 400) for x in (0, 200, 400)]
    images = [np.float32(tile + pattern) for tile in cut(SCENE, places, 256)]
    assert abs(corners(tiepoint.stitch(images, device="cpu")) - places).max() < 0.5


def test_two_images_of_one_place_are_joined_with_or_without_neighbours():
    for places in ([(0, 0), (0, 0)], [(0, 0), (0, 0), (150, 20)]):
        assert abs(corners(tiepoint.stitch(cut(SCENE, places, 256), device="cpu")) - places).max() < 0.1


def grating(period):
    bars = np.cos(np.arange(1200) * 2 * np.pi / period) ** 9
    return np.float32(0.5 + 0.2 * (bars + bars[:, None]))


def test_tiles_of_a_grating_take_the_repeat_nearest_to_their_positions():
    images, true, stated = tiles(grating(20), 3, 3, 320)
    assert abs(corners(tiepoint.stitch(images, stated, device="cpu")) - (true - true[0])).max() < 0.3


@pytest.mark.parametrize("period", [20, 47.3])
def test_tiles_of_a_grating_are_refused_without_positions(period):
    with pytest.raises(tiepoint.NoModelError, match=r"more than one way.*give positions"):
        tiepoint.stitch(tiles(grating(period), 2, 2, 320)[0], device="cpu")


def test_tiles_with_nothing_but_a_grating_are_left_out_and_named():
    scene = grating(20)
    scene[:, :620] = SCENE[:, :620]
    places = [(0, 0), (280, 0), (640, 0), (873, 7)]
    mosaic = tiepoint.stitch(cut(scene, places, 320), device="cpu")
    assert mosaic.placed.tolist() == [True, True, False, False] and "ambiguous image 2 with image 3" in str(mosaic)
    assert mosaic.ambiguous == [[2, 3]]
    assert abs(mosaic.transform(1, [[0, 0]]) - mosaic.transform(0, [places[1]])).max() < 0.1


def test_a_grating_on_a_texture_is_stitched_without_positions():
    places = [(0, 0), (70, 10), (350, 3)]
    mosaic = tiepoint.stitch(cut(grating(20) + SCENE, places, 320), device="cpu")
    assert abs(corners(mosaic) - places).max() < 0.1


def test_loops_close_under_a_lens_that_bends_the_overlaps():
    # The contrast changes from place to place, so that each overlap has its texture in another part.
    scene = 0.5 + (SCENE - 0.5) * texture(8, 8, seed=5).repeat(150, 0).repeat(150, 1) ** 2
    offsets = np.indices((360, 360), "f4")[::-1].transpose(1, 2, 0) - 179.5
    bent = 199.5 + offsets * (1 + 0.015 * (offsets**2).sum(2, keepdims=True) / (2 * 180**2))
    places = [(x, y) for y in (0, 310, 620) for x in (0, 310, 620)]
    images = [cv2.remap(scene, bent + np.float32(place), None, cv2.INTER_CUBIC) for place in places]
    mosaic = tiepoint.stitch(images, places, device="cpu")
    steps = [corners(mosaic)[link.second] - corners(mosaic)[link.first] for link in mosaic.links]
    assert len(steps) == 12 and max(link.error for link in mosaic.links) < 0.03
    assert np.ptp(np.linalg.norm(steps, axis=1)) < 0.1


@pytest.mark.parametrize("gain", [1, 0.04])
def test_many_shuffled_tiles_are_paired_by_retrieval_however_dim(gain):
    places = np.random.default_rng(0).permutation([(x, y) for x in range(0, 800, 100) for y in range(0, 800, 100)])
    with tiepoint.profile() as timings:
        mosaic = tiepoint.stitch(cut((255 * gain * SCENE).astype("u1"), places, 140), model="translation", device="cpu")
    assert "retrieval" in timings.stages and abs(corners(mosaic) - (places - places[0])).max() < 0.1


def test_an_empty_tile_is_placed_by_the_stage_whose_scale_is_learned():
    images = [*TILES[:8], np.zeros_like(TILES[8])]
    mosaic = tiepoint.stitch(images, 1.03 * TRUE)
    assert mosaic.placed.all() and mosaic.groups[1] == [8] and "image 8 (placed by the positions)" in str(mosaic)
    assert np.linalg.norm(corners(mosaic) - (TRUE - TRUE[0]), axis=1).max() < 0.3


def cut(image, places, side):
    return [image[y : y + side, x : x + side] for x, y in places]


PLACES = [(0, 0), (150, 0), (0, 140), (150, 140)]


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_pieces_of_a_photo_give_it_back(dtype, device):
    photo = PHOTO[100:440, 100:450].astype(dtype)
    mosaic = tiepoint.stitch(cut(photo, PLACES, 200), PLACES, device=device)
    assert np.array_equal(mosaic.render(blend="untouched", device=device), photo)
    blended = mosaic.render(device=device)
    assert blended.dtype == photo.dtype and abs(blended.astype(float) - photo).mean() < 0.5


def test_gains_are_evened_out_and_what_is_left_is_blended():
    scene = 100 + 100 * SCENE[:340, :350]
    gains = [1, 1.3, 0.8, 1.1]
    mosaic = tiepoint.stitch([gain * tile for gain, tile in zip(gains, cut(scene, PLACES, 200), strict=True)], PLACES)
    evened = mosaic.render() / scene
    assert evened.max() / evened.min() < 1.02
    steps = [
        abs(np.diff(mosaic.render(gains=False, blend=how) / scene))[2:-2, 2:-2].max() for how in ("untouched", "bands")
    ]
    assert steps[0] > 0.25 and steps[1] < 0.05


def test_a_seam_goes_around_what_moved():
    left, right = (SCENE[:300, start : start + 300].copy() for start in (0, 180))
    left[120:160, 225:255] = 2
    where = tiepoint.stitch([left, right], [(0, 0), (180, 0)]).render()[120:160, 225:255]
    assert where.min() > 1.8 or abs(where - SCENE[120:160, 225:255]).max() < 0.1


@pytest.mark.parametrize("yaws", [range(0, 120, 30), range(0, 360, 30)], ids=["arc", "circle"])
def test_a_turning_camera_is_recovered_beside_a_stranger(yaws):
    camera = Turning(SPHERE, (240, 320), 280, distortion=-0.06)
    random = np.random.default_rng(3)
    rotations = [camera.rotation(yaw, 8 + random.uniform(-4, 4)) for yaw in yaws]
    order = random.permutation(len(rotations))
    photos = [camera.photo(rotations[index]) for index in order]
    mosaic = tiepoint.stitch([*photos, PHOTO[:240, :320, 1]], device="cpu")
    assert mosaic.placed.tolist() == [True] * len(photos) + [False] and mosaic.model == "turning"
    np.testing.assert_allclose(mosaic.focal_lengths[:-1], 280, rtol=0.005)

    place = np.argsort(order)
    horizon = []
    for index, yaw in enumerate(yaws[1:]):
        rays = np.array([camera.rotation(yaw - 15, pitch)[:, 2] for pitch in (0, -10, 25)])
        here, there = (mosaic.transform(place[at], camera.pixels(rays, rotations[at])) for at in (index, index + 1))
        assert abs((here - there + 1) % mosaic.shape[1] - 1).max() < 0.5
        horizon.append(here[0, 1])
    assert np.ptp(horizon) < 1
    if len(yaws) == 12:
        assert "a full circle" in str(mosaic) and abs(mosaic.shape[1] - 2 * np.pi * 280) < 9
        band = mosaic.render().astype(float)[80:160]
        assert band.min() > 0 and abs(band[:, 0] - band[:, -1]).mean() < 1.5 * abs(np.diff(band)).mean()


def test_a_flat_scene_from_anywhere_gets_homographies():
    truth = [motion(100 + 180 * at, 200, 0.1 * at) @ [[1, 0, 0], [0, 1, 0], [4e-4 * at, -3e-4, 1]] for at in range(3)]
    mosaic = tiepoint.stitch([seen(SCENE, matrix, (300, 340)) for matrix in truth])
    assert mosaic.model == "homography"
    for at in range(2):
        points = np.array([[260.0, 100], [300, 220]])
        same = mapped(np.linalg.inv(truth[at + 1]) @ truth[at], points)
        assert abs(mosaic.transform(at, points) - mosaic.transform(at + 1, same)).max() < 0.3


def test_a_tiled_file_has_the_same_pixels_and_reduced_levels(tmp_path):
    scene = (60000 * texture(1100, 2200, seed=4)).astype("u2")
    places = [(x, y) for y in (0, 500) for x in (0, 540, 1080, 1600)]
    mosaic = pickle.loads(pickle.dumps(tiepoint.stitch(cut(scene, places, 600), places, device="cpu")))
    whole = mosaic.render(device="cpu")
    mosaic.save(tmp_path / "a.tif", tiled=True, device="cpu", threads=1, memory_budget=32)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert file.is_bigtiff and [page.shape for page in file.pages] == [(1100, 2200), (550, 1100), (275, 550)]
        assert np.array_equal(file.pages[0].asarray(), whole)
        assert abs(file.pages[2].asarray() - whole.reshape(275, 4, 550, 4).mean((1, 3))).max() <= 1
    half = tiepoint.stitch(cut(scene, places, 600), places, scale=0.5, device="cpu")
    assert half.render(device="cpu").shape == (550, 1100)


def test_the_command_reads_and_writes_fijis_files_and_keeps_all_bands(tmp_path):
    (tmp_path / "tiles").mkdir()
    lines = ["dim = 2"]
    for index, (tile, (x, y)) in enumerate(zip(TILES, STATED, strict=True)):
        bands = np.dstack([tile + band for band in range(5)])
        tifffile.imwrite(tmp_path / "tiles" / f"{index}.tif", bands, photometric="minisblack", planarconfig="contig")
        lines.append(f"{index}.tif; ; ({x}, {y})")
    (tmp_path / "in.txt").write_text("\n".join(lines))
    words = "stitch tiles --positions in.txt --save-positions out.txt -o a.tif --blend untouched --picture p.png --json"
    done = subprocess.run([sys.executable, "-m", "tiepoint", *words.split()], cwd=tmp_path, capture_output=True)
    report = json.loads(done.stdout)
    result = tifffile.imread(tmp_path / "a.tif")
    assert result.shape == (*report["size"][::-1], 5) and (np.diff(result[50:-50, 50:-50]) == 1).all()
    saved = [line.split("(")[1].strip(")").split(",") for line in (tmp_path / "out.txt").read_text().splitlines()[2:]]
    np.testing.assert_allclose(np.array(saved, float), TRUE - TRUE[0], atol=0.2)
    assert cv2.imread(str(tmp_path / "p.png")).max() > 200


@pytest.mark.parametrize("imagej", [True, False])
def test_channels_in_pages_are_kept_and_tiles_of_one_name_are_told_by_their_folders(tmp_path, imagej):
    files = [tmp_path / f"Pos{index}" / "img.tif" for index in range(len(TILES))]
    for file, tile in zip(files, TILES, strict=True):
        file.parent.mkdir()
        tifffile.imwrite(file, np.stack([tile, tile + 1]), imagej=imagej, metadata={"axes": "CYX"})
    rows = [f"{file.parent.name}/img.tif,{x},{y}" for file, (x, y) in zip(files, STATED, strict=True)]
    (tmp_path / "in.csv").write_text("\n".join(reversed(rows)))
    mosaic = tiepoint.stitch(files, tmp_path / "in.csv")
    assert abs(corners(mosaic) - (TRUE - TRUE[0])).max() < 0.2
    mosaic.save(tmp_path / "out.tif", blend="untouched")
    result = tifffile.imread(tmp_path / "out.tif")
    assert result.shape == (*mosaic.shape, 2) and (np.diff(result[50:-50, 50:-50]) == 1).all()


def test_channels_in_pages_have_the_limit_of_bands(tmp_path):
    def stitched(channels):
        for index, tile in enumerate(TILES[:2]):
            tifffile.imwrite(tmp_path / f"{index}.tif", np.stack([tile] * channels), imagej=True)
        return tiepoint.stitch(tmp_path, STATED[:2], max_pixels=256 * 256, device="cpu")

    assert stitched(4).render(device="cpu").shape[2] == 4
    with pytest.raises(OSError, match=r"0\.tif.* 5 bands of 256 × 256 pixels are over the limit"):
        stitched(5).render(device="cpu")


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize(
    "stated",
    [
        {"resolution": (1 / 0.325, 2), "imagej": True, "metadata": {"unit": "micron", "axes": "CYX"}},
        {"resolution": (1e4 / 0.325, 2e4), "resolutionunit": "centimeter", "metadata": {"axes": "CYX"}},
        {"resolution": (25400 / 0.325, 50800), "resolutionunit": "inch", "metadata": {"axes": "CYX"}},
        {"ome": True, "metadata": {"PhysicalSizeX": 0.325, "PhysicalSizeY": 0.5, "axes": "CYX"}},
    ],
    ids=["imagej", "centimetre", "inch", "ome"],
)
def test_the_pixel_size_is_kept_and_follows_the_scale(tmp_path, stated, tiled):
    for index, tile in enumerate(TILES[:2]):
        tifffile.imwrite(tmp_path / f"{index}.tif", np.stack([tile, tile]), **stated)
    mosaic = tiepoint.stitch(tmp_path, STATED[:2], scale=2.5, device="cpu")
    mosaic.save(tmp_path / "out.tif", tiled=tiled, device="cpu")
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        assert file.asarray().shape == (*mosaic.shape, 2) and len(file.series[0].levels) == 1 + tiled
        for level, page in enumerate(file.pages):
            unit = file.imagej_metadata["unit"] if file.is_imagej else page.resolutionunit.name
            micrometres = {"um": 1, "CENTIMETER": 1e4, "INCH": 25400}[unit] / np.array(page.resolution)
            np.testing.assert_allclose(micrometres, np.array([0.325, 0.5]) / 2.5 * 2**level, rtol=1e-6)


@pytest.mark.parametrize(("model", "resolution"), [("homography", 300), ("turning", None)])
def test_only_a_flat_scene_has_a_pixel_size(tmp_path, model, resolution):
    camera = Turning(SPHERE, (240, 320), 280)
    for yaw in (0, 10, 20):
        tifffile.imwrite(tmp_path / f"{yaw}.tif", camera.photo(camera.rotation(yaw, 0)), resolution=(300, 300))
    mosaic = tiepoint.stitch(tmp_path, model=model, projection="plane", device="cpu")
    mosaic.save(tmp_path / "out.tif", device="cpu")
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        page = file.pages[0]
        assert (page.resolution[0] if "XResolution" in page.tags else None) == resolution


def test_saved_positions_are_in_the_tiles_pixels_at_any_scale(tmp_path):
    tiepoint.stitch(TILES, STATED, scale=0.5).save_positions(tmp_path / "out.txt")
    saved = [line.split("(")[1].strip(")").split(",") for line in (tmp_path / "out.txt").read_text().splitlines()[2:]]
    np.testing.assert_allclose(np.array(saved, float), TRUE - TRUE[0], atol=0.2)


def test_a_dark_tile_does_not_change_the_gains_of_the_others():
    dark = np.random.default_rng(0).poisson(100, TILES[4].shape).astype("u2")
    clean, spoilt = (tiepoint.stitch([*TILES[:4], tile, *TILES[5:]], STATED).render() for tile in (TILES[4], dark))
    assert abs(spoilt[20:150, 20:150].mean() / clean[20:150, 20:150].mean() - 1) < 0.03


def test_bad_input_is_named_and_an_interruption_leaves_no_file(tmp_path):
    mosaic = tiepoint.stitch(TILES[:2], STATED[:2])
    for call, cause in [
        (lambda: tiepoint.stitch([]), "no images"),
        (lambda: tiepoint.stitch(TILES, STATED[:4]), "4 positions for 9 images"),
        (lambda: tiepoint.stitch(TILES, STATED * 1000), "absurd"),
        (lambda: tiepoint.stitch(TILES, STATED * np.nan), "not finite"),
        (lambda: tiepoint.stitch(TILES, STATED, model="turning"), "flat scenes"),
        (lambda: mosaic.render([TILES[0], TILES[1].astype("u1")]), "image 1 has pixels of 1 × u8"),
        (lambda: mosaic.render([TILES[0], TILES[1][:99]]), "was placed as 256 × 256"),
        (lambda: mosaic.transform(2, [[0, 0]]), "image 2 is not placed"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    with pytest.raises(tiepoint.NoModelError, match="no two"):
        tiepoint.stitch([TILES[0], TILES[8]])
    with pytest.raises(ZeroDivisionError):
        mosaic.save(tmp_path / "a.tif", progress=lambda *_: 1 / 0, tiled=True)
    assert not any(tmp_path.iterdir())
