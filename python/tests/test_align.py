"""`align` on unlike images and maps, and what is done with its result."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from scenes import mapped, motion, texture

import tiepoint

SAMPLES = Path(__file__).resolve().parents[2] / "samples"
PHOTO = cv2.imread(str(SAMPLES / "a.jpg"), cv2.IMREAD_GRAYSCALE)
POINTS = np.random.default_rng(0).uniform((100, 80), (300, 220), (50, 2))
SCALE, TIE, MATRIX, KEYS, NO_DATA = 33550, 33922, 34264, 34735, 42113


def command(*arguments):
    line = [sys.executable, "-m", "tiepoint", *map(str, arguments), "--device", "cpu"]
    return subprocess.run(line, capture_output=True, encoding="utf-8", check=False)


def report(*arguments):
    result = command(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def stained(image):
    return (127 + 120 * np.cos(image / 40)).astype("u1")


def write_map(path, pixels, corner, *, code=32633, is_point=False, no_data=None, metres=30):
    keys = (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 2 if is_point else 1, 3072, 0, 1, code)
    tags = [(SCALE, "d", 3, (metres, metres, 0), True), (TIE, "d", 6, (0, 0, 0, *corner, 0), True)]
    tags += [(KEYS, "H", 16, keys, True)]
    tags += [] if no_data is None else [(NO_DATA, "s", 0, str(no_data), True)]
    planes = {"planarconfig": "contig"} if pixels.ndim == 3 else {}
    tifffile.imwrite(path, pixels, photometric="minisblack", extratags=tags, **planes)
    return path


def test_another_stain_aligns_at_any_turn_and_says_how_well():
    truth = cv2.getRotationMatrix2D((200, 150), 140, 0.9)
    found = tiepoint.align(PHOTO, stained(cv2.warpAffine(PHOTO, truth, (400, 300))), rungs=["area"], device="cpu")
    error = np.linalg.norm(found.transform(POINTS) - cv2.transform(POINTS[None], truth)[0], axis=1).max()
    assert found.rung == "area" and error < found.uncertainty < 0.5
    assert found.transform([3, 4]).shape == (2,) and found.alternative is None and found.map_shift is None


def bent_texture(amplitude):
    """A texture, another view of it, and where each pixel of that lies in the first."""
    scene = texture(300, 400, seed=3)
    y, x = np.mgrid[:260, :360].astype("f4")
    source = np.dstack([x + 20 + amplitude * np.sin(y / 30), y + 20 + amplitude * np.cos(x / 35)])
    return scene, cv2.remap(scene, source, None, cv2.INTER_CUBIC), source


def elastic_error(found, source):
    places = np.dstack(np.meshgrid(np.arange(20, 340, 7), np.arange(20, 240, 7))).reshape(-1, 2)
    return np.linalg.norm(found.transform(source[places[:, 1], places[:, 0]]) - places, axis=1).mean()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("amplitude", [0, 4])
def test_a_deformation_is_found_where_blur_has_left_no_edges(sign, amplitude, device):
    scene, bent, source = bent_texture(amplitude)
    noise = np.random.default_rng(0).normal(0, 0.01, bent.shape)
    blurred = np.float32(0.5 + sign * (cv2.GaussianBlur(bent, (0, 0), 4) - 0.5) + noise)
    found = tiepoint.align(scene, blurred, elastic=True, device=device)
    assert elastic_error(found, source) < 0.5


def test_a_deformation_is_the_same_on_any_number_of_threads():
    scene, bent, _ = bent_texture(4)
    blurred = cv2.GaussianBlur(bent, (0, 0), 4)
    one, three = (tiepoint.align(scene, blurred, elastic=True, device="cpu", threads=count) for count in (1, 3))
    assert np.array_equal(one.deformation.nodes, three.deformation.nodes)


def test_an_elastic_alignment_pickles_and_is_saved_for_warp(tmp_path):
    y, x = np.mgrid[:300, :400].astype("f4")
    source = np.dstack([x + 20 + 5 * np.sin(y / 50), y + 30 + 5 * np.cos(x / 60)])
    bent = cv2.remap(PHOTO, source, None, cv2.INTER_CUBIC)
    a, b = tmp_path / "a.png", tmp_path / "b.png"
    cv2.imwrite(str(a), PHOTO)
    cv2.imwrite(str(b), stained(bent))
    found = pickle.loads(pickle.dumps(tiepoint.align(a, b, elastic=True, device="cpu")))
    places = POINTS.astype(int)
    assert np.linalg.norm(found.transform(source[places[:, 1], places[:, 0]]) - places, axis=1).mean() < 0.5
    warped = tiepoint.warp(PHOTO, found, device="cpu")
    assert np.abs(warped - bent.astype(float))[20:-20, 20:-20].mean() < 2.5

    (tmp_path / "saved.json").write_text(json.dumps(report("align", a, b, "--elastic")))
    report("warp", a, "--by", tmp_path / "saved.json", "--output", tmp_path / "out.png")
    assert np.abs(tiepoint.read_image(tmp_path / "out.png") - warped.astype(int)).max() <= 1
    wrong = command("warp", b, "--by", tmp_path / "saved.json", "--output", tmp_path / "out.png")
    assert wrong.returncode == 2 and "the transform is for 600 × 400" in wrong.stderr


@pytest.mark.parametrize(("dtype", "no_data"), [("u2", 65535), ("i4", -9999), ("f4", -9999)])
def test_maps_keep_their_bands_depth_and_no_data_and_take_the_second_grid(tmp_path, dtype, no_data):
    bands = np.dstack([PHOTO.astype(dtype) * 9 + band for band in range(5)])
    first = bands[7:307, 12:412].copy()
    first[100:120, 100:120] = no_data
    # The first is truly 12 pixels east and 7 south of the second, and claims 10 and 8.
    a = write_map(tmp_path / "a.tif", first, (390_300, 4_490_760), no_data=no_data)
    b = write_map(tmp_path / "b.tif", bands[:280, :390, 0], (390_015, 4_490_985), is_point=True)
    saved = report(
        "align", a, b, "--model", "translation", "--interpolation", "nearest", "--warped", tmp_path / "1.tif"
    )
    assert np.allclose(saved["map_shift"], (60, 30), atol=1)

    (tmp_path / "saved.json").write_text(json.dumps(saved))
    report("warp", a, "--by", tmp_path / "saved.json", "--interpolation", "nearest", "--output", tmp_path / "2.tif")
    found = tiepoint.align(a, b, model="translation", device="cpu")
    assert np.allclose(found.map_shift, (60, 30), atol=1)
    tiepoint.warp_file(a, found, tmp_path / "3.tif", like=b, interpolation="nearest", device="cpu")

    expected = np.full((280, 390, 5), no_data, dtype)
    expected[7:, 12:] = first[:273, :378]
    for name in ("1.tif", "2.tif", "3.tif"):
        with tifffile.TiffFile(tmp_path / name) as file:
            (page,) = file.pages
            assert page.dtype == dtype and np.array_equal(page.asarray(), expected) and page.nodata == no_data
            assert page.tags[TIE].value == (0, 0, 0, 390_000, 4_491_000, 0) and page.tags[SCALE].value == (30, 30, 0)
            assert page.tags[KEYS].value[11::4] == (1, 32633)


def test_maps_of_two_resolutions_take_an_initial_shift_and_no_third_grid(tmp_path):
    a = write_map(tmp_path / "a.tif", PHOTO, (5e5, 4e6))
    halved = cv2.resize(PHOTO, (300, 200), interpolation=cv2.INTER_AREA)
    b = write_map(tmp_path / "b.tif", halved, (5e5 + 120, 4e6), metres=60)
    truth = [[0.5, 0, -0.25], [0, 0.5, -0.25], [0, 0, 1]]
    found = tiepoint.align(a, b, model="translation", initial=truth, device="cpu")
    assert np.allclose(found.matrix, truth, atol=0.05)
    with pytest.raises(ValueError, match="another size"):
        tiepoint.warp_file(a, found, tmp_path / "out.tif", like=a)


@pytest.mark.parametrize("given", [Path, tiepoint.detect], ids=["files", "features"])
def test_warp_file_refuses_an_image_that_the_alignment_is_not_for(tmp_path, given):
    a, b, out = (tmp_path / name for name in ("a.png", "b.png", "out.png"))
    cv2.imwrite(str(a), PHOTO)
    cv2.imwrite(str(b), PHOTO[9:309, 5:405])
    found = tiepoint.align(given(a), given(b), model="translation", device="cpu")
    with pytest.raises(ValueError, match="it is 400 × 300, and the transform is for 600 × 400"):
        tiepoint.warp_file(b, found, out, like=b)
    assert not out.exists()
    tiepoint.warp_file(b, found.matrix, out, like=b, interpolation="nearest")
    assert np.array_equal(cv2.imread(str(out), cv2.IMREAD_GRAYSCALE)[:-9, :-5], PHOTO[18:309, 10:405])
    tiepoint.warp_file(a, found, out, like=b, interpolation="nearest")
    assert np.array_equal(cv2.imread(str(out)), cv2.imread(str(b)))


def test_maps_in_different_systems_align_without_a_map_shift(tmp_path):
    a = write_map(tmp_path / "a.tif", PHOTO[7:307, 12:412], (0, 0), code=32632)
    found = tiepoint.align(a, write_map(tmp_path / "b.tif", PHOTO, (5e5, 4e6)), device="cpu")
    assert np.allclose(found.transform([0, 0]), (12, 7), atol=0.1) and found.map_shift is None


def test_labels_with_a_palette_are_never_blended(tmp_path):
    labels = (PHOTO // 64 * 5).astype("u1")
    palette = np.random.default_rng(0).integers(0, 65536, (3, 256)).astype("u2")
    tifffile.imwrite(tmp_path / "labels.tif", labels, photometric="palette", colormap=palette)
    (tmp_path / "matrix.txt").write_text("0.4 0.1 3.3\n-0.1 0.4 50.5\n")
    report("warp", tmp_path / "labels.tif", "--by", tmp_path / "matrix.txt", "--output", tmp_path / "out.tif")
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        assert set(np.unique(file.asarray())) == {0, 5, 10, 15} and np.array_equal(file.pages[0].colormap, palette)


def test_warp_takes_a_flow(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), PHOTO)
    np.save(tmp_path / "flow.npy", np.full((50, 70, 2), (5, 9), "f4"))
    report("warp", tmp_path / "a.png", "--by", tmp_path / "flow.npy", "--output", tmp_path / "out.png")
    assert np.array_equal(tiepoint.read_image(tmp_path / "out.png"), PHOTO[9:59, 5:75])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ['{"matrix": [[1, 0, -5], [0, 1, -9], [0, 0, 1]]}', "1,0;0;-5,0\r\n0;1,0;-9\r\n"])
def test_warp_reads_a_transform_as_powershell_or_a_spreadsheet_saves_it(tmp_path, text, encoding):
    cv2.imwrite(str(tmp_path / "a.png"), PHOTO)
    (tmp_path / "by").write_text(text, encoding)
    report("warp", tmp_path / "a.png", "--by", tmp_path / "by", "--output", tmp_path / "out.png")
    assert np.array_equal(tiepoint.read_image(tmp_path / "out.png")[:-9, :-5], PHOTO[9:, 5:])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"matrix": null, "reason": "none"}', "holds no matrix"),
        ('{"model": "fundamental", "matrix": [[1, 0, 0], [0, 1, 0], [0, 0, 1]]}', "fundamental"),
        ("1 2 3 4", "6 or 9 numbers"),
        ("1 2 3 2 4 6", "singular"),
        ("a b c", "no number"),
    ],
)
def test_warp_names_what_is_wrong_with_a_transform(tmp_path, text, cause):
    (tmp_path / "by").write_text(text)
    result = command("warp", SAMPLES / "a.jpg", "--by", tmp_path / "by", "--output", tmp_path / "out.png")
    assert result.returncode == 2 and cause in result.stderr and not (tmp_path / "out.png").exists()


def test_pages_features_and_priors_reach_the_library(tmp_path):
    stack = tmp_path / "stack.tif"
    tifffile.imwrite(stack, np.stack([PHOTO[:200, :300], PHOTO[30:230, 50:350]]), photometric="minisblack")
    features = [tiepoint.detect(tiepoint.read_image(stack, page=page), device="cpu") for page in (0, 1)]
    for name, each in zip("ab", features, strict=True):
        each.save(tmp_path / f"{name}.npz")
    (tmp_path / "guess.txt").write_text("[[1, 0, -47], [0, 1, -28]]")
    guess = [[1, 0, -47], [0, 1, -28]]
    matrices = [
        tiepoint.align(stack, stack, page_b=1, initial=guess, max_shift=5, device="cpu").matrix,
        tiepoint.align(*features, device="cpu").matrix,
        report("align", stack, stack, "--page-b", 1, "--initial", "1,0,-47,0,1,-28", "--max-shift", 5)["matrix"],
        report("align", tmp_path / "a.npz", tmp_path / "b.npz", "--initial-from", tmp_path / "guess.txt")["matrix"],
    ]
    assert np.allclose(np.array(matrices)[:, :2, 2], (-50, -30), atol=0.3)
    with pytest.raises(tiepoint.NoModelError, match="larger max_shift"):
        tiepoint.align(stack, stack, page_b=1, max_shift=5, device="cpu")
    with pytest.raises(TypeError, match="two images"):
        tiepoint.align(features[0], PHOTO)
    with pytest.raises(ValueError, match="initial must be"):
        tiepoint.align(PHOTO, PHOTO, initial=np.eye(2))


def test_an_overlay_is_grey_where_the_images_agree():
    found = tiepoint.align(PHOTO, PHOTO[20:, 30:], device="cpu")
    colours = np.asarray(found.overlay(PHOTO, PHOTO[20:, 30:]), int)
    assert colours.shape == (380, 570, 3) and np.ptp(colours, axis=2).mean() < 3
    assert np.ptp(np.asarray(found.overlay(PHOTO[::-1], PHOTO[20:, 30:]), int), axis=2).mean() > 20
    squares = np.asarray(found.overlay(255 - PHOTO, PHOTO[20:, 30:], "checkerboard"), int)
    assert np.abs(squares[:57, 57:114] - colours[:57, 57:114]).mean() < 3
    assert np.abs(255 - squares[:57, :57] - colours[:57, :57]).mean() < 3


def test_a_refusal_says_what_was_seen_and_still_draws(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), PHOTO[:150, :200])
    cv2.imwrite(str(tmp_path / "b.png"), cv2.blur(np.random.default_rng(0).integers(0, 256, (150, 200), "u1"), (3, 3)))
    pictures = ["--picture", tmp_path / "picture.png", "--overlay", tmp_path / "overlay.png"]
    result = command("align", tmp_path / "a.png", tmp_path / "b.png", *pictures)
    assert result.returncode == 1 and all(words in result.stderr for words in ("features", "by area", "try"))
    assert [cv2.imread(str(path)).shape for path in pictures[1::2]] == [(150, 400, 3), (150, 200, 3)]


def test_flow_with_align_takes_frames_of_different_sizes(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), PHOTO[:300, :400])
    cv2.imwrite(str(tmp_path / "b.png"), cv2.resize(PHOTO, (900, 600), interpolation=cv2.INTER_CUBIC))
    outputs = ["--output", tmp_path / "flow.npy", "--confidence", tmp_path / "sure.png"]
    assert report("flow", tmp_path / "a.png", tmp_path / "b.png", "--align", *outputs)["consistent"] > 0.95
    assert tiepoint.read_image(tmp_path / "sure.png").shape == (300, 400)
    y, x = np.mgrid[:300, :400]
    assert np.linalg.norm(np.load(tmp_path / "flow.npy") - np.dstack([x, y]) / 2 - 0.25, axis=2).mean() < 0.2


@pytest.mark.parametrize("rungs", [["features"], ["area"]])
def test_the_uncertainty_shows_a_model_that_is_too_simple(rungs):
    truth = cv2.getRotationMatrix2D((300, 200), 2, 1)
    found = tiepoint.align(PHOTO, cv2.warpAffine(PHOTO, truth, (600, 400)), model="translation", rungs=rungs)
    corners = np.array([[20, 20], [580, 20], [20, 380], [580, 380]])
    error = np.linalg.norm(found.transform(corners) - (corners @ truth[:, :2].T + truth[:, 2]), axis=1).max()
    assert error / 1.3 < found.uncertainty < 2 * error


@pytest.mark.parametrize("down", [-15, 15])
def test_of_two_motions_with_many_matches_each_the_initial_one_is_taken(down):
    scene = (255 * texture(500, 640)).astype("u1")
    first = scene[50:450]
    second = np.hstack([scene[65:465, :320], scene[35:435, 320:]])
    assert tiepoint.align(first, second, model="translation").alternative is not None
    initial = [[1, 0, 0], [0, 1, down]]
    assert abs(tiepoint.align(first, second, model="translation", initial=initial).matrix[1, 2] - down) < 0.1
    features = [
        tiepoint.detect(image) for image in (scene[100:300], np.hstack([scene[130:330, :320], scene[70:270, 320:]]))
    ]
    found = tiepoint.align(*features, model="translation", initial=[[1, 0, 0], [0, 1, 2 * down]])
    assert abs(found.matrix[1, 2] - 2 * down) < 0.1


def test_a_bound_of_zero_can_be_met_and_a_mirror_needs_a_model_that_has_one():
    assert np.allclose(tiepoint.align(PHOTO, PHOTO, max_shift=0).matrix, np.eye(3), atol=1e-3)
    with pytest.raises(ValueError, match="no mirror"):
        tiepoint.align(PHOTO, PHOTO[:, ::-1], model="rigid", initial=[[-1, 0, 599], [0, 1, 0]])


def test_an_oblique_view_is_not_taken_for_a_pose_that_one_long_edge_favours():
    shortened = np.diag([1 / 6, 1, 1]) @ motion(0, 0, np.radians(124)) @ motion(-300, -200)
    truth = motion(360.5, 360.5, np.radians(176)) @ shortened
    finer = np.array([[5, 0, 2], [0, 5, 2], [0, 0, 1]]) @ truth
    points = cv2.warpPerspective(np.float32(PHOTO), finer, (3605, 3605), flags=cv2.INTER_CUBIC)
    view = cv2.resize(points, (721, 721), interpolation=cv2.INTER_AREA)
    view = np.uint8(np.rint(view + np.random.default_rng(8).normal(0, 1, view.shape)).clip(0, 255))
    found = tiepoint.align(PHOTO, view, device="cpu")
    corners = np.array([[0.0, 0], [599, 0], [0, 399], [599, 399]])
    assert found.rung == "tilts" and abs(found.transform(corners) - mapped(truth, corners)).max() < 1
    with pytest.raises(tiepoint.NoModelError):
        tiepoint.align(PHOTO, view, rungs=["area"], device="cpu")
