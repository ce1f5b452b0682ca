import subprocess
import sys
from pathlib import Path

import cv2 as opencv
import numpy as np
import pytest

import tiepoint
from tiepoint import cv2

SAMPLES = Path(__file__).resolve().parents[2] / "samples"
A, B = (opencv.resize(opencv.imread(str(SAMPLES / name)), None, fx=0.5, fy=0.5) for name in ("a.jpg", "b.jpg"))


def usual_script(cv):
    sift = cv.SIFT_create()
    (points_a, described_a), (points_b, described_b) = (sift.detectAndCompute(image, None) for image in (A, B))
    pairs = cv.BFMatcher().knnMatch(described_a, described_b, k=2)
    good = [first for first, second in pairs if first.distance < 0.75 * second.distance]
    source = np.float32([points_a[m.queryIdx].pt for m in good]).reshape(-1, 1, 2)
    target = np.float32([points_b[m.trainIdx].pt for m in good]).reshape(-1, 1, 2)
    matrix, mask = cv.findHomography(source, target, cv.RANSAC, 5.0)
    fundamental, kept = cv.findFundamentalMat(source, target, cv.FM_RANSAC)
    picture = cv.drawMatches(A, points_a, B, points_b, good, None, matchesMask=mask.ravel().tolist())
    results = described_a, matrix, mask, fundamental, kept, picture
    forms = [(type(result), result.dtype, result.shape[1:]) for result in results]
    forms += [type(result) for result in (points_a, points_a[0], pairs, pairs[0], good[0])]
    return forms, cv.perspectiveTransform(source, matrix), source, matrix, mask.sum()


def test_a_usual_script_runs_unchanged_and_finds_the_same():
    (forms, mapped, source, _, inliers), theirs = usual_script(cv2), usual_script(opencv)
    assert forms == theirs[0] and inliers > 0.8 * theirs[4]
    assert np.median(np.abs(mapped - opencv.perspectiveTransform(source, theirs[3]))) < 0.4


def cosines(a, b):
    return (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def test_each_library_describes_the_keypoints_of_the_other():
    ours, theirs = cv2.SIFT_create(300), opencv.SIFT_create(300, enable_precise_upscale=True)
    for finder, describer in [(ours, theirs), (theirs, ours)]:
        points, descriptors = finder.detectAndCompute(A, None)
        assert np.median(cosines(descriptors, describer.compute(A, points)[1])) > 0.99
    exact, shifted = (cv2.SIFT.create(1, 3, 0.04, 10, 1.6, precise).detect(A)[0] for precise in (True, False))
    assert np.subtract(shifted.pt, exact.pt) == pytest.approx(0.25, abs=1e-4)
    assert exact.response == pytest.approx(max(point.response for point in theirs.detect(A)), rel=0.05)


def test_a_mask_and_an_empty_result_are_as_in_opencv():
    mask = np.zeros(A.shape[:2], np.uint8)
    ours, theirs = (cv.SIFT_create().detectAndCompute(A, mask) for cv in (cv2, opencv))
    assert ours[0] == theirs[0] == () and np.shape(ours[1]) == np.shape(theirs[1])
    mask[:, :100] = 1
    assert 90 < max(point.pt[0] for point in cv2.SIFT_create().detect(A, mask)) < 100


@pytest.mark.parametrize("scale", [np.uint8(1), np.float32(1), np.float32(0.37)])
@pytest.mark.parametrize("count", [1, 2, 50])
@pytest.mark.parametrize("norm", [opencv.NORM_L2, opencv.NORM_L2SQR])
def test_matches_are_those_of_opencv(scale, count, norm):
    random = np.random.default_rng(count)
    query, train = (random.integers(0, 256, (rows, 32), np.uint8) * scale for rows in (40, count))
    query[3] = 0

    def results(cv):
        nearest = cv.BFMatcher(norm).knnMatch(query, train, 2)
        rows = [*nearest, cv.BFMatcher(norm).match(query, train), cv.BFMatcher_create(norm, True).match(query, train)]
        return list(map(len, rows)), [(m.queryIdx, m.trainIdx, m.imgIdx, m.distance) for row in rows for m in row]

    assert results(cv2)[0] == results(opencv)[0]
    np.testing.assert_allclose(results(cv2)[1], results(opencv)[1], rtol=1e-4)


def test_empty_sets_match_as_in_opencv():
    some, none = np.ones((3, 8), np.float32), np.ones((0, 8), np.float32)
    for query, train in [(None, some), (none, some), (some, none)]:
        assert cv2.BFMatcher().knnMatch(query, train, 2) == opencv.BFMatcher().knnMatch(query, train, 2)
        assert cv2.BFMatcher().match(query, train) == opencv.BFMatcher().match(query, train)


def two_views(count):
    space = np.random.default_rng(0).uniform((-2, -2, 4), (2, 2, 9), (count, 3))
    moved = space @ opencv.Rodrigues(np.array([0.05, -0.2, 0.1]))[0].T + (1, 0.2, 0.1)
    return [500 * points[:, :2] / points[:, 2:] + 300 for points in (space, moved)]


@pytest.mark.parametrize("count", [4, 5, 6, 10, 100])
@pytest.mark.parametrize("method", [0, cv2.LMEDS, cv2.RANSAC, cv2.RHO, cv2.USAC_MAGSAC])
def test_clean_points_give_their_homography(method, count):
    truth, source = np.array([[0.9, 0.1, 20], [-0.2, 1.1, 5], [1e-4, 0, 1]]), two_views(count)[0]
    matrix, mask = cv2.findHomography(source, opencv.perspectiveTransform(source[None], truth)[0], method)
    assert mask.shape == (count, 1) and mask.all()
    np.testing.assert_allclose(matrix, truth, atol=1e-4)


@pytest.mark.parametrize("count", [7, 8, 9, 100])
@pytest.mark.parametrize("method", [cv2.FM_8POINT, cv2.FM_LMEDS, cv2.FM_RANSAC, cv2.USAC_MAGSAC])
def test_clean_points_give_their_fundamental_matrix(method, count):
    truth = opencv.findFundamentalMat(*two_views(100), opencv.FM_8POINT)[0]
    matrices, mask = cv2.findFundamentalMat(*two_views(count), method)
    assert mask.shape == (count, 1) and any(np.allclose(m, truth, 1e-3, 1e-7) for m in matrices.reshape(-1, 3, 3))


def test_no_model_is_none():
    line = np.arange(20.0).repeat(2).reshape(-1, 2)
    matrix, mask = cv2.findHomography(line, line, cv2.RANSAC)
    assert matrix is None and mask.shape == (20, 1) and not mask.any()
    assert cv2.findFundamentalMat(*two_views(5)) == (None, None)


def test_what_is_not_honoured_raises():
    rows, points = np.ones((3, 8), np.float32), two_views(10)
    for call in [
        lambda: cv2.BFMatcher(opencv.NORM_HAMMING),
        lambda: cv2.BFMatcher().knnMatch(rows, rows, 3),
        lambda: cv2.BFMatcher(crossCheck=True).knnMatch(rows, rows, 2),
        lambda: cv2.BFMatcher().match(rows, None),
        lambda: cv2.BFMatcher().match(rows, rows, np.ones((3, 3), np.uint8)),
        lambda: cv2.SIFT_create().detectAndCompute(None, None),
        lambda: cv2.SIFT_create(sigma=100).detect(A),
        lambda: cv2.findHomography(*points, 99),
        lambda: cv2.findHomography(*points, opencv.UsacParams()),
        lambda: cv2.findHomography(*two_views(3)),
    ]:
        with pytest.raises(opencv.error):
            call()


def test_it_works_without_opencv():
    code = f"""
import sys
sys.modules["cv2"] = None
from tiepoint import cv2, read_image
points, descriptors = cv2.SIFT_create(20, device="cpu").detectAndCompute(read_image({str(SAMPLES / "a.jpg")!r}), None)
matches = cv2.BFMatcher(cv2.NORM_L2, device="cpu").match(descriptors, descriptors)
print(len(points), len(points[0].pt), matches[7].trainIdx)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split() == [
        b"20",
        b"2",
        b"7",
    ]


@pytest.mark.parametrize("normalization", ["root", "plain"])
def test_lightglue_gets_a_batch_of_unit_root_sift(normalization):
    features = tiepoint.detect(A, max_features=50, normalization=normalization, element="f32", device="cpu")
    batch = {name: np.asarray(value) for name, value in features.to_lightglue().items()}
    root = tiepoint.detect(A, max_features=50, element="f32", device="cpu").descriptors
    np.testing.assert_allclose(batch["descriptors"], root[None], atol=1e-5)
    assert batch["image_size"].tolist() == [[A.shape[1], A.shape[0]]] and (batch["keypoints"][0] == features.xy).all()
    assert batch["scales"].shape == batch["oris"].shape == (1, 50)
    with pytest.raises(ValueError, match="LightGlue takes SIFT"):
        tiepoint.Features(features.xy).to_lightglue()
