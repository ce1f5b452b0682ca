"""Times each stage of tiepoint on any device, with OpenCV on the CPU beside it. Run it as `cargo xtask bench`.

Times are medians of warm runs, in milliseconds. `host` is from host memory to host memory. `device` is by GPU
timestamps, without transfers. Stages are timed in runs of their own, in which they cannot overlap.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

import tiepoint

Row = dict[str, Any]
Array = NDArray[Any]
SAMPLE = Path(__file__).resolve().parent.parent / "samples" / "a.jpg"


def repeat(call: Callable[[], Any], seconds: float) -> Iterator[Any]:
    """The results of at least three warm calls, and of as many more as fit in the time."""
    call()
    call()
    start, count = time.perf_counter(), 0
    while count < 3 or time.perf_counter() - start < seconds:
        yield call()
        count += 1


def host_ms(call: Callable[[], Any], seconds: float) -> float:
    def timed() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return 1000 * float(statistics.median(repeat(timed, seconds)))


def measure(call: Callable[[], Any], seconds: float) -> Row:
    def profiled(stages: bool) -> tiepoint.Timings:
        with tiepoint.profile(stages=stages) as timings:
            call()
        return timings

    row: Row = {"host": host_ms(call, seconds)}
    runs = list(repeat(partial(profiled, True), seconds / 2))
    if runs[0].device:
        row["device"] = 1000 * statistics.median(run.device for run in repeat(partial(profiled, False), seconds / 2))
    row["stages"] = {name: 1000 * statistics.median(run.stages[name] for run in runs) for name in runs[0].stages}
    return row


class Bench:
    """Each public method is a job."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.image = self._grey(arguments.image)
        height, width = self.image.shape
        self.warp = np.vstack([cv2.getRotationMatrix2D((width / 2, height / 2), 35, 0.6), (0, 0, 1)])
        self.warped = cv2.warpPerspective(self.image, self.warp, (width, height))
        self.second = self._grey(arguments.second) if arguments.second else self.warped
        self.where: dict[str, Any] = {"device": arguments.device, "threads": arguments.threads, "simd": arguments.simd}
        self.seconds, self.peers, self.sizes = arguments.seconds, not arguments.no_opencv, arguments.sizes
        cv2.setNumThreads(arguments.threads or os.cpu_count() or 1)

    @staticmethod
    def _grey(path: Path) -> Array:
        image = tiepoint.read_image(path)
        return image if image.ndim == 2 else cv2.cvtColor(image[..., :3], cv2.COLOR_RGB2GRAY)

    def _beside(self, row: Row, peer: Callable[[], Any]) -> Row:
        if self.peers:
            row["opencv"] = host_ms(peer, self.seconds)
            row["ratio"] = row["opencv"] / row["host"]
        return row

    def _detector(self, **options: Any) -> Row:
        def detect() -> tuple[Any, Any]:
            features = tiepoint.detect(self.image, **options, **self.where)
            return features.xy, features.descriptors

        # Correct matches under a known warp stand beside the time, so that speed bought with quality shows.
        a, b = (tiepoint.detect(image, **options, **self.where) for image in (self.image, self.warped))
        here, there = tiepoint.match(a, b, mutual=False, **self.where).points()
        errors = np.linalg.norm(here @ self.warp[:2, :2].T + self.warp[:2, 2] - there, axis=1)
        row = {"features": len(a), "correct": int((errors <= 2).sum()), **measure(detect, self.seconds)}
        return self._beside(row, partial(cv2.SIFT.create().detectAndCompute, self.image, None))

    def sift(self) -> Iterator[tuple[str, Row]]:
        yield "sift", self._detector()

    def gloh(self) -> Iterator[tuple[str, Row]]:
        yield "gloh", self._detector(method="gloh")

    def surf(self) -> Iterator[tuple[str, Row]]:
        yield "surf, beside OpenCV's SIFT", self._detector(method="surf", max_features=5000)

    def stream(self) -> Iterator[tuple[str, Row]]:
        frames = max(8, int(500 * self.seconds / host_ms(partial(tiepoint.detect, self.image, **self.where), 0)))
        total = host_ms(lambda: sum(map(len, tiepoint.detect_many([self.image] * frames, **self.where))), 0)
        yield "stream", {"frames/s": 1000 * frames / total}

    def match(self) -> Iterator[tuple[str, Row]]:
        found = [np.asarray(tiepoint.detect(image, **self.where).descriptors) for image in (self.image, self.second)]
        for size in self.sizes:
            # Where the images have too few descriptors, the rest are the same ones with their values rotated.
            tables = [
                np.vstack([np.roll(rows, turn, 1) for turn in range(size // len(rows) + 1)])[:size] for rows in found
            ]
            row = measure(partial(tiepoint.match, *tables, **self.where), self.seconds)
            peer = partial(cv2.BFMatcher().knnMatch, tables[0].astype(np.float32), tables[1].astype(np.float32), 2)
            yield f"match {size}", self._beside(row, peer) if size <= 8192 else row

    def align(self) -> Iterator[tuple[str, Row]]:
        yield "align", measure(partial(tiepoint.align, self.image, self.second, **self.where), self.seconds)


def show(name: str, row: Row) -> None:
    def entries(values: Row) -> str:
        return "  ".join(f"{key} {value:.{3 if isinstance(value, float) else 0}f}" for key, value in values.items())

    print(f"{name}: {entries({key: value for key, value in row.items() if key != 'stages'})}", flush=True)
    if row.get("stages"):
        print(f"    {entries(row['stages'])}", flush=True)


def main() -> None:
    jobs = [name for name in vars(Bench) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("image", nargs="?", type=Path, default=SAMPLE, help="any 8-bit image")
    parser.add_argument("second", nargs="?", type=Path, help="another view of it; by default a turned, smaller copy")
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int, help="for both libraries")
    parser.add_argument("--simd", default="best")
    parser.add_argument("--sizes", nargs="+", type=int, default=[8192], help="descriptors on each side of a match")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each measurement")
    parser.add_argument("--no-opencv", action="store_true")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    bench, rows = Bench(arguments), {}
    for job in arguments.jobs:
        for name, row in getattr(bench, job)():
            rows[name] = row
            if not arguments.json:
                show(name, row)
    if arguments.json:
        setting = {"image": arguments.image.name, "shape": bench.image.shape, "opencv": cv2.__version__, **bench.where}
        print(json.dumps({**setting, "jobs": rows}))


if __name__ == "__main__":
    main()
