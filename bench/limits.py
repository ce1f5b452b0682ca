"""Measures SIFT on large images and over many calls: time a pixel, peak memory, and tiles against one piece.

Large images are mosaics of the one given, so that their content is alike. Memory is read from Linux's /proc.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tiepoint


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


def peak_mb(call: Callable[[], Any]) -> float:
    """The most that the process holds during `call`, looked at every millisecond."""
    worker, peak = threading.Thread(target=call), resident_mb()
    worker.start()
    while worker.is_alive():
        peak = max(peak, resident_mb())
        time.sleep(0.001)
    return peak


def gpu_mb() -> str:
    command = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def mosaic(image: NDArray[Any], width: int, height: int) -> NDArray[Any]:
    return np.pad(
        image[:height, :width],
        [(0, max(side - own, 0)) for side, own in zip((height, width), image.shape, strict=True)],
        "wrap",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path, help="an 8-bit image")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--calls", type=int, default=10_000)
    arguments = parser.parse_args()
    image = tiepoint.read_image(arguments.image)
    image = image if image.ndim == 2 else np.round(image[..., :3] @ [0.299, 0.587, 0.114]).astype(np.uint8)
    detect = partial(tiepoint.detect, device=arguments.device, threads=arguments.threads)

    detect(image[:64, :64])
    before = resident_mb()
    print(f"this image: {1e6 * (peak_mb(partial(detect, image)) - before) / image.size:.1f} bytes a pixel on the host")
    for width, height in [(3650, 2740), (12000, 9000)]:
        large = mosaic(image, width, height)
        peak, start = peak_mb(partial(detect, large)), time.perf_counter()
        whole = detect(large)
        _ = whole.xy, whole.descriptors
        nanoseconds = 1e9 * (time.perf_counter() - start) / large.size
        print(f"{width} × {height}: {len(whole)} features, {nanoseconds:.2f} ns a pixel, process peak {peak:.0f} MB")

    if arguments.device != "cpu":
        detect(image, memory_budget=2048)
        start = time.perf_counter()
        tiled = detect(large, memory_budget=2048)
        print(f"under a budget of 2048 MiB: {len(tiled)} features in {time.perf_counter() - start:.2f} s")
        if len(tiled) != len(whole):
            sys.exit("tiles gave another number of features")
        difference = np.abs(np.subtract(np.asarray(tiled.descriptors), np.asarray(whole.descriptors), dtype=np.int16))
        print(f"{(tiled.xy == whole.xy).all(1).mean():.3%} of keypoints equal, descriptors within {difference.max()}")

    sizes = np.random.default_rng(0).integers(16, 500, (arguments.calls, 2))
    for call, (height, width) in enumerate(sizes, 1):
        _ = detect(image[:height, :width]).descriptors
        if call % (arguments.calls // 4) == 0:
            on_gpu = f", GPU {gpu_mb()}" if arguments.device.startswith("cuda") else ""
            print(f"after {call} calls of changing sizes: host {resident_mb():.0f} MB{on_gpu}")


if __name__ == "__main__":
    main()
