"""Accuracy and time of the estimators and of `align`, on data with a known answer, with OpenCV's MAGSAC beside them.

python bench/geometry.py [--device cuda] [--image PHOTO] [--pair A B]
"""

from __future__ import annotations

import argparse
import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

import tiepoint

Array = NDArray[Any]
Row = dict[str, Any]
SAMPLE = Path(__file__).resolve().parent.parent / "samples" / "a.jpg"
TRUTH = np.array([[0.9, -0.2, 40], [0.18, 0.92, -30], [1e-4, -5e-5, 1]])


def project(matrix: Array, points: Array) -> Array:
    mapped = np.c_[points, np.ones(len(points))] @ matrix.T
    return np.asarray(mapped[:, :2] / mapped[:, 2:])


def gap(found: Array, truth: Array, width: int, height: int) -> float:
    grid = np.stack(np.meshgrid(np.linspace(0, width - 1, 20), np.linspace(0, height - 1, 20)), -1).reshape(-1, 2)
    return float(np.linalg.norm(project(found, grid) - project(truth, grid), axis=1).mean())


def median_ms(call: Callable[[], Any], runs: int = 21) -> float:
    times = []
    for _ in range(runs + 2):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[2:])


def matches(count: int, inlier_share: float) -> tuple[Array, Array]:
    random = np.random.default_rng(0)
    a, b = random.uniform(0, (1920, 1080), (2, count, 2))
    right = random.random(count) < inlier_share
    b[right] = project(TRUTH, a[right]) + random.normal(0, 0.7, (right.sum(), 2))
    return a, b


def estimator(count: int, inlier_share: float, device: str) -> Row:
    a, b = matches(count, inlier_share)
    ours = partial(tiepoint.find_homography, a, b, device=device)
    magsac = partial(cv2.findHomography, a, b, cv2.USAC_MAGSAC, 3.0, maxIters=100_000, confidence=0.999)
    return {
        "ms": median_ms(ours),
        "cpu_hypotheses_ms": median_ms(partial(ours, hypotheses="cpu")),
        "error": gap(ours().matrix, TRUTH, 1920, 1080),
        "magsac_ms": median_ms(magsac, 3),
        "magsac_error": gap(magsac()[0], TRUTH, 1920, 1080),
    }


def hypotheses(method: str, device: str) -> Row:
    """Exactly 10,000 hypotheses against 11,320 matches."""
    options: Row = {"method": method, "confidence": 1, "max_iterations": 10_000, "device": device}
    fit = partial(tiepoint.find_homography, *matches(11_320, 0.6), **options)
    row = {"cpu_ms": median_ms(partial(fit, hypotheses="cpu"), 3)}
    if device != "cpu":
        row["gpu_host_ms"] = median_ms(partial(fit, hypotheses="gpu"), 9)
        with tiepoint.profile(stages=False) as timings:
            for _ in range(10):
                fit(hypotheses="gpu")
        row["gpu_device_ms"] = 100 * timings.device
    return row


def photograph(image: Array, matrix: Array, size: tuple[int, int], noise: float, seed: int) -> Array:
    """The view through a camera whose pixels average 5 × 5 points."""
    finer = np.array([[5, 0, 2], [0, 5, 2], [0, 0, 1]]) @ matrix
    points = cv2.warpPerspective(image.astype(np.float32), finer, (5 * size[0], 5 * size[1]), flags=cv2.INTER_CUBIC)
    view = cv2.resize(points, size, interpolation=cv2.INTER_AREA)
    return np.asarray(np.rint(view + np.random.default_rng(seed).normal(0, noise, view.shape)).clip(0, 255), np.uint8)


def refinement(image: Array, device: str) -> Row:
    height, width = image.shape
    a, b = (
        photograph(image, np.eye(3), (width, height), 2, 0),
        photograph(0.8 * image + 20, TRUTH, (width, height), 2, 1),
    )
    found = {refine: tiepoint.align(a, b, refine=refine, device=device).matrix for refine in (False, True)}
    return {"error": gap(found[False], TRUTH, width, height), "refined_error": gap(found[True], TRUTH, width, height)}


def tilt(image: Array, device: str) -> Row:
    """A tilt of 6 in twelve directions, each followed by another turn."""
    height, width = image.shape
    side, errors, start = int(np.hypot(width, height)), [], time.perf_counter()

    def turn(degrees: float, x: float, y: float) -> Array:
        sin, cos = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
        return np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])

    for step in range(12):
        shorten = np.diag([1 / 6, 1, 1]) @ turn(15.5 * step, 0, 0) @ turn(0, -width / 2, -height / 2)
        truth = turn(67 * step, side / 2, side / 2) @ shorten
        try:
            found = tiepoint.align(image, photograph(image, truth, (side, side), 1, step), device=device)
            errors.append(gap(found.matrix, truth, width, height))
        except tiepoint.NoModelError:
            errors.append(np.inf)
    return {"worst_error": max(errors), "median_error": statistics.median(errors), "s": time.perf_counter() - start}


def pair(paths: list[Path], device: str) -> Row:
    a, b = (tiepoint.read_image(path) for path in paths)
    align = partial(tiepoint.align, a, b, device=device)
    row: Row = {"ms": median_ms(align), "unguided_ms": median_ms(partial(align, guided=False))}
    with tiepoint.profile() as timings:
        row["inliers"] = align().inliers
    return row | {stage: 1000 * seconds for stage, seconds in timings.stages.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--image", type=Path, default=SAMPLE, help="the photo to warp and tilt")
    parser.add_argument("--pair", type=Path, nargs=2, default=[SAMPLE, SAMPLE.with_name("b.jpg")], help="to time")
    parser.add_argument("--only", default="", help="run the rows whose names hold this text")
    arguments = parser.parse_args()
    device, image = arguments.device, np.asarray(cv2.imread(str(arguments.image), cv2.IMREAD_GRAYSCALE))
    jobs: dict[str, Callable[[], Row]] = {
        f"homography, {count} pairs, {share:.0%} right": partial(estimator, count, share, device)
        for count, share in [(300, 0.5), (5000, 0.8), (2000, 0.15), (20_000, 0.15)]
    }
    jobs |= {f"hypotheses, {method}": partial(hypotheses, method, device) for method in ("ransac", "lmeds")}
    jobs |= {"refinement": partial(refinement, image, device), "tilt of 6": partial(tilt, image, device)}
    jobs["align"] = partial(pair, arguments.pair, device)
    for name, job in jobs.items():
        if arguments.only in name:
            print(json.dumps({"job": name} | {key: round(value, 4) for key, value in job().items()}), flush=True)


if __name__ == "__main__":
    main()
