import json
import pickle
import subprocess
import sys

import cv2
import numpy as np
import pytest

import tiepoint


def texture(seed, width, height):
    random = np.random.default_rng(seed)
    layers = [cv2.GaussianBlur(random.normal(size=(height, width)), (0, 0), s) * s**1.3 for s in (1, 2, 4, 8, 16)]
    return np.clip(128 + 30 * sum(layers), 0, 255).astype(np.uint8)


def scene(seed, pan, discs=(), size=(320, 240)):
    """Two frames and their flow. Each disc is (x, y, radius, u, v)."""
    grid = np.stack(np.meshgrid(*map(np.arange, size)), axis=-1).astype(np.float32)
    frames, truth = np.zeros((2, *size[::-1]), np.uint8), np.zeros_like(grid)
    for layer, (x, y, radius, *motion) in enumerate([(0, 0, np.inf, *pan), *discs]):
        pattern = texture(10 * seed + layer, size[0] + 200, size[1] + 200)
        for frame, source in zip(frames, (grid, grid - np.float32(motion)), strict=True):
            covered = np.linalg.norm(source - (x, y), axis=2) < radius
            frame[covered] = cv2.remap(pattern, source + 100, None, cv2.INTER_CUBIC)[covered]
        truth[np.linalg.norm(grid - (x, y), axis=2) < radius] = motion
    return *frames, truth


def sample(image, x, y):
    """Bilinear, on the image mirrored with its edge repeated."""
    margin = 100
    padded, x, y = np.pad(image, margin, "symmetric"), x + margin, y + margin
    left, top = np.floor(x).astype(int), np.floor(y).astype(int)
    above, below = (padded[row, left] * (1 - x + left) + padded[row, left + 1] * (x - left) for row in (top, top + 1))
    return above * (1 - y + top) + below * (y - top)


def derivatives(a, b):
    f = np.pad((a + b) / 2, 2, "symmetric")
    ix = (f[2:-2, :-4] - 8 * f[2:-2, 1:-3] + 8 * f[2:-2, 3:-1] - f[2:-2, 4:]) / 12
    iy = (f[:-4, 2:-2] - 8 * f[1:-3, 2:-2] + 8 * f[3:-1, 2:-2] - f[4:, 2:-2]) / 12
    return ix, iy, b - a


def horn_schunck(a, b, alpha=0.2, levels=5, warps=3, iterations=500):
    """The method of NVIDIA's sample, step by step in float64."""
    height, width = a.shape
    x, y = np.meshgrid(np.arange(width), np.arange(height))
    flow = np.zeros((2, height, width))
    if levels > 1:
        h, w = height // 2, width // 2
        halves = (f[: 2 * h, : 2 * w].reshape(h, 2, w, 2).mean(axis=(1, 3)) for f in (a, b))
        coarse = horn_schunck(*halves, alpha, levels - 1, warps, iterations)
        at = (x + 0.5) * w / width - 0.5, (y + 0.5) * h / height - 0.5
        flow = np.array([sample(coarse[0], *at) * width / w, sample(coarse[1], *at) * height / h])
    for _ in range(warps):
        ix, iy, it = derivatives(a, sample(b, x + flow[0], y + flow[1]))
        step = np.zeros_like(flow)
        for _ in range(iterations):
            s = np.pad(step, ((0, 0), (1, 1), (1, 1)), "edge")
            u, v = (s[:, 1:-1, :-2] + s[:, 1:-1, 2:] + s[:, :-2, 1:-1] + s[:, 2:, 1:-1]) / 4
            q = (ix * u + iy * v + it) / (ix**2 + iy**2 + alpha)
            step = np.array([u - ix * q, v - iy * q])
        flow += step
    return flow


@pytest.mark.parametrize("settings", [{}, {"alpha": 0.01, "levels": 2, "warps": 2, "iterations": 37}])
def test_classic_is_plain_horn_schunck(device, settings):
    a, b, _ = scene(1, (2.5, -1.25), [(40, 30, 15, -2, 1)], size=(83, 61))
    expected = np.moveaxis(horn_schunck(a / 255, b / 255, **settings), 0, -1)
    assert np.abs(tiepoint.flow(a, b, preset="classic", device=device, **settings) - expected).max() < 1e-3


def test_derivatives_follow_their_stencil(device):
    a, b, _ = scene(1, (1, 0), size=(45, 23))
    np.testing.assert_allclose(tiepoint.flow_derivatives(a, b, device=device), derivatives(a / 255, b / 255), atol=1e-6)


@pytest.mark.parametrize("preset", ["fast", "accurate"])
@pytest.mark.parametrize(
    ("pan", "discs"),
    [
        ((52.3, 0), []),
        ((-70.5, 41.2), []),
        ((0, 0), [(100, 120, 45, 50, 8)]),
        ((3.5, -2), [(90, 80, 35, 22, 15), (230, 160, 30, -18, -30)]),
        ((55, 10), [(140, 120, 50, 20, -10)]),
    ],
)
def test_large_motion_is_followed_at_least_as_well_as_by_dis(preset, pan, discs):
    a, b, truth = scene(2, pan, discs)
    dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(a, b, None)
    errors = [
        np.linalg.norm(found - truth, axis=2) for found in (tiepoint.flow(a, b, preset=preset, device="cpu"), dis)
    ]
    assert errors[0].mean() <= max(errors[1].mean(), 0.5)
    assert np.median(errors[0]) < 0.2


def test_frames_of_any_depth_share_one_range():
    a, b, truth = scene(3, (4, 1), size=(96, 64))
    deep = tiepoint.flow(a * np.uint16(8) + 30000, b * np.uint16(8) + 30000, device="cpu")
    assert deep.range[0] >= 30000 and deep.endpoint_error(truth) < 0.1
    assert tiepoint.flow(a, b * np.uint16(257), device="cpu").endpoint_error(truth) < 0.1


def test_an_initial_homography_or_flow_is_used():
    a, b, truth = scene(3, (60, 0), size=(128, 64))
    for initial in ([[1, 0, 59], [0, 1, 0], [0, 0, 1]], truth + 0.5):
        assert np.abs(tiepoint.flow(a, b, initial=initial, device="cpu") - truth)[:, :60].mean() < 0.05
    with pytest.raises(ValueError, match="128 × 64, and the initial flow 128 × 9"):
        tiepoint.flow(a, b, initial=truth[:9], device="cpu")


@pytest.mark.parametrize("unknown", [np.nan, np.inf])
def test_an_unknown_initial_vector_counts_as_zero(unknown):
    a = scene(3, (0, 0), size=(64, 48))[0]
    assert np.abs(tiepoint.flow(a, a, initial=np.full((48, 64, 2), unknown), device="cpu")).max() < 0.01


def test_a_sequence_may_reuse_its_array(device):
    frames, buffer = [scene(3, (u, 0), size=(64, 48))[1] for u in (0, 1, 3)], np.empty((48, 64), np.uint8)
    flows = list(tiepoint.flow_sequence((np.add(frame, 0, out=buffer) for frame in frames), device=device))
    np.testing.assert_array_equal(flows, [tiepoint.flow(*frames[i : i + 2], device=device) for i in (0, 1)])


def test_a_flow_is_an_array_that_warps_pickles_and_draws():
    a, b, _ = scene(3, (3, 0), size=(96, 64))
    flow = tiepoint.flow(a, b, device="cpu")
    assert (flow.shape, flow.dtype, type(flow[..., 0]), type(flow * 2)) == ((64, 96, 2), "f4", np.ndarray, np.ndarray)
    assert np.abs(tiepoint.warp(b, flow).astype(int) - a)[2:-2, 2:90].mean() < 0.5
    copy = pickle.loads(pickle.dumps(flow))
    assert (copy == flow).all() and copy.range == (0, 255) and repr(copy).startswith("<Flow: 96 × 64, up to 3.")
    red, green, blue = flow.draw(max_motion=3.5)[32, 48]
    assert red == 255 and green < 50 and blue < 70


def test_bad_arguments_are_refused_by_name():
    a = np.zeros((20, 30), np.uint8)
    for b, options, error, words in [
        (a.T, {}, ValueError, "30 × 20 and 20 × 30"),
        (a, {"preset": "quick"}, ValueError, "preset must be one of classic, fast, accurate"),
        (a, {"alpha": 0}, ValueError, "alpha must be"),
        (a, {"initial": np.zeros((3, 3))}, ValueError, "invertible"),
        (a, {"smoothness": 1}, TypeError, "no option smoothness"),
    ]:
        with pytest.raises(error, match=words):
            tiepoint.flow(a, b, device="cpu", **options)
    huge = np.zeros((30000, 30000), np.uint8)
    with pytest.raises(MemoryError, match=r"30000 × 30000 needs \d+ MiB"):
        tiepoint.flow(huge, huge, device="cpu")


def test_flow_files_are_what_opencv_and_numpy_expect(tmp_path):
    flow = np.random.default_rng(0).uniform(-500, 500, (5, 7, 2)).astype(np.float32)
    flow[1, 2] = np.nan
    for name in ("a.flo", "a.png", "a.npy"):
        tiepoint.write_flow(tmp_path / name, flow)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), flow)
    np.testing.assert_array_equal(cv2.readOpticalFlow(str(tmp_path / "a.flo")), np.nan_to_num(flow, nan=1e10))
    kitti = cv2.imread(str(tmp_path / "a.png"), cv2.IMREAD_UNCHANGED)
    decoded = np.where(kitti[..., :1] == 1, (kitti[..., :0:-1] - 32768.0) / 64, np.nan)
    np.testing.assert_allclose(decoded, flow, atol=0.0079)
    np.save(tmp_path / "b.npy", np.asfortranarray(flow.astype(">f8")))
    for name, expected in [("a.flo", flow), ("a.png", decoded), ("b.npy", flow)]:
        np.testing.assert_array_equal(tiepoint.read_flow(tmp_path / name), expected)


def test_the_command_writes_what_it_is_asked_for(tmp_path):
    a, b, truth = scene(3, (5, 0), size=(96, 64))
    tiepoint.write_image(tmp_path / "a.png", a)
    tiepoint.write_image(tmp_path / "b.png", b)
    tiepoint.write_flow(tmp_path / "true.flo", truth)
    line = "flow a.png b.png --device cpu --json --truth true.flo -o f.npy --picture p.png"
    line += " --confidence c.png --warped w.png"
    command = [sys.executable, "-m", "tiepoint", *line.split()]
    report = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)
    error = np.linalg.norm(np.load(tmp_path / "f.npy") - truth, axis=2).mean()
    assert report["endpoint_error"] == pytest.approx(error, rel=1e-4) and error < 0.1
    sure, warped, picture = (cv2.imread(str(tmp_path / f"{name}.png"), cv2.IMREAD_UNCHANGED) for name in "cwp")
    assert sure[:, :90].all() and not sure[:, 92:].any() and picture.shape == (64, 96, 3)
    assert np.abs(warped.astype(int) - a)[2:-2, :88].mean() < 1


def test_what_is_masked_does_not_count_for_the_range(device):
    photo = texture(5, 420, 300).astype("f4")
    frames = np.array([photo[100:300, shift : shift + 300] for shift in (100, 103)])
    mask = np.ones((200, 300), bool)
    mask[60:130, 80:220] = False
    glaring = np.where(mask, frames, 40 * frames)
    flow = tiepoint.flow(*glaring, mask_a=mask, mask_b=mask, device=device)
    assert np.array_equal(flow, tiepoint.flow(*frames, mask_a=mask, mask_b=mask, device=device))
    assert np.array_equal(next(tiepoint.flow_sequence(glaring, mask=mask, device=device)), flow)
    assert abs(flow[20:-20, 20:-20] - (-3, 0)).max() < 0.5


def test_a_masked_caption_does_not_hold_the_flow_back(tmp_path):
    photo = texture(5, 420, 300)
    frames = [photo[100:300, shift : shift + 300].copy() for shift in (100, 107)]
    mask = np.ones((200, 300), np.uint8)
    mask[60:130, 80:220] = 0
    for frame in frames:
        frame[mask == 0] = photo[:70, :140].ravel()
    assert abs(tiepoint.flow(*frames)[95, 150]).max() < 0.5
    flow = tiepoint.flow(*frames, mask_a=mask, mask_b=mask)
    assert np.abs(flow[60:130, 80:220] - (-7, 0)).max() < 0.5
    assert np.array_equal(next(tiepoint.flow_sequence(frames, mask=mask)), flow)

    a, b, masks, output = (tmp_path / name for name in ("a.png", "b.png", "mask.png", "flow.npy"))
    for path, pixels in zip((a, b, masks), (*frames, 255 * mask), strict=True):
        tiepoint.write_image(path, pixels)
    command = [sys.executable, "-m", "tiepoint", "flow", a, b, "--mask-a", masks, "--mask-b", masks, "--output", output]
    subprocess.run(command, check=True)
    assert np.array_equal(tiepoint.read_flow(output), flow)
    with pytest.raises(ValueError, match="mask_b"):
        tiepoint.flow(*frames, mask_b=mask[1:])
