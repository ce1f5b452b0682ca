import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import tiepoint

SAMPLES = Path(__file__).parents[2] / "samples"
A, B = SAMPLES / "a.jpg", SAMPLES / "b.jpg"


def run(*arguments, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "tiepoint", *map(str, arguments)], capture_output=True, encoding="utf-8"
    )
    assert done.returncode == status, done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    return done


def test_detect_writes_what_the_library_finds(tmp_path):
    mask = np.zeros(cv2.imread(str(A)).shape[:2], np.uint8)
    mask[:, :300] = 255
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    flags = "--max-features", 50, "--upright", "--first-octave", -1, "--mask", tmp_path / "mask.png", "--timings"
    done = run(
        "detect", A, "-o", tmp_path / "a.npz", "--picture", tmp_path / "p.png", "--pyramid", tmp_path / "s.png", *flags
    )
    expected = tiepoint.detect(A, max_features=50, upright=True, mask=mask)
    assert np.array_equal(tiepoint.read_features(tmp_path / "a.npz").descriptors, expected.descriptors)
    assert "50 features" in done.stdout and "features in octave -1" in done.stderr
    assert cv2.imread(str(tmp_path / "p.png")).any() and cv2.imread(str(tmp_path / "s.png")).any()
    run("detect", A, "--keypoints", tmp_path / "a.npz", "--method", "gloh", "-o", tmp_path / "g.npz")
    assert tiepoint.read_features(tmp_path / "g.npz").descriptors.shape == (50, 272)


def test_one_bad_image_among_many_is_named_and_the_rest_are_written(tmp_path):
    done = run("detect", A, tmp_path / "absent.png", B, "--output", tmp_path / "out", "--json", status=2)
    assert ["features" in row for row in json.loads(done.stdout)["images"]] == [True, False, True]
    assert "absent.png" in done.stderr and sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "a.jpg.npz",
        "b.jpg.npz",
    ]


def test_match_takes_images_and_feature_files_of_any_normalization(tmp_path):
    run("detect", A, "-o", tmp_path / "a.npz")
    run("detect", B, "-o", tmp_path / "b.key")
    direct = json.loads(run("match", A, B, "--json").stdout)
    assert direct["pairs"] == tiepoint.match(tiepoint.detect(A), tiepoint.detect(B)).pairs.tolist()
    mixed = run(
        "match",
        tmp_path / "a.npz",
        tmp_path / "b.key",
        "--json",
        "-o",
        tmp_path / "m.csv",
        "--picture",
        tmp_path / "m.png",
    )
    assert (
        json.loads(mixed.stdout)["matches"] == len(tiepoint.read_matches(tmp_path / "m.csv")) > 0.95 * direct["matches"]
    )


@pytest.mark.parametrize(
    "content", [None, b"", b"not an image", A.read_bytes()[:9000]], ids=["absent", "empty", "text", "cut"]
)
@pytest.mark.parametrize("command", ["align", "match"])
def test_a_bad_file_gets_one_line_and_status_2(command, content, tmp_path):
    if content is not None:
        (tmp_path / "bad.jpg").write_bytes(content)
    done = run(command, A, tmp_path / "bad.jpg", status=2)
    assert done.stdout == "" and len(done.stderr.splitlines()) == 1 and "bad.jpg" in done.stderr


@pytest.mark.parametrize("command", ["detect", "match", "flow"])
def test_an_input_is_never_overwritten(command, tmp_path):
    (tmp_path / "a.jpg").write_bytes(A.read_bytes())
    run(
        command,
        tmp_path / "a.jpg",
        *([] if command == "detect" else [A]),
        "--picture",
        tmp_path / "." / "a.jpg",
        status=2,
    )
    assert (tmp_path / "a.jpg").read_bytes() == A.read_bytes()


def test_devices_options_and_help():
    assert [row["device"] for row in json.loads(run("devices", "--json").stdout)["devices"]] == [
        str(d) for d in tiepoint.devices()
    ]
    assert "cannot use cuda:99" in run("detect", A, "--device", "cuda:99", status=2).stderr
    assert "levels must be" in run("detect", A, "--levels", 0, status=2).stderr
    assert "no option contrast" in run("detect", A, "--method", "surf", "--contrast", 0.1, status=2).stderr
    for command in [
        "align",
        "detect",
        "match",
        "homography",
        "fundamental",
        "flow",
        "colmap",
        "devices",
        "completions",
    ]:
        assert f"tiepoint {command}" in run(command, "--help").stdout.split("Example")[1]
    assert "--max-features" in run("completions", "bash").stdout
