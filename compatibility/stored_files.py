"""Small files of every kind that a release writes, with a record of what they hold.

The record is made from the objects that were saved, so a later reader is held to the values and not to an old reader.
"""

from __future__ import annotations

import dataclasses
import gzip
import hashlib
import json
import pickle
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import tiepoint
import tiepoint.cv2

SAMPLES = Path(__file__).parents[1] / "samples"
PHOTOS = ["a.jpg", "b.jpg"]

# The options of each database. The run that writes "interrupted.db" is stopped after its first photo.
DATABASES: dict[str, dict[str, Any]] = {
    "complete.db": {"max_features": 150},
    "interrupted.db": {"max_features": 150, "method": "surf"},
}

FEATURE_ATTRIBUTES = ["xy", "scale", "angle", "response", "sign", "descriptors", "covariance"]
FEATURE_ATTRIBUTES += ["kind", "normalization", "image_size", "range"]


def contents(value: Any) -> Any:
    """All that a program can read from a value, in a form that JSON holds. Arrays are hashed."""
    if isinstance(value, tiepoint.Features):
        return {name: contents(getattr(value, name)) for name in FEATURE_ATTRIBUTES}
    if isinstance(value, tiepoint.Matches):
        return {name: contents(getattr(value, name)) for name in ("pairs", "distance", "ratio")}
    if isinstance(value, tiepoint.Flow):
        return {"vectors": contents(np.asarray(value)), "range": contents(value.range)}
    if isinstance(value, np.ndarray):
        return f"{type(value).__name__} {value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()[:16]}"
    if isinstance(value, tiepoint.cv2.SIFT):
        return {"type": value.descriptorType(), "count": len(value.detect(tiepoint.read_image(SAMPLES / "a.jpg")))}
    if isinstance(value, tiepoint.cv2.BFMatcher):
        rows = np.array([[1, 1], [4, 5]], np.float32)
        return [[found.queryIdx, found.distance] for found in value.match(rows, rows[:1] + 1)]
    if isinstance(value, Exception):
        return f"{type(value).__name__}: {value}"
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if not field.name.startswith("_")]
        found = {name: contents(getattr(value, name)) for name in names}
        if isinstance(value, tiepoint.ColmapSummary):
            found |= {"text": str(value), "picture": contents(value.draw())}
        if isinstance(value, tiepoint.Stack | tiepoint.Mosaic):
            found["text"] = str(value)
        if isinstance(value, tiepoint.Mosaic):
            found["corner"] = value.transform(1, [[0, 0]]).round(3).tolist()
            found["picture"] = contents(value.render(blend="untouched", device="cpu"))
        return found
    if isinstance(value, tuple | list):
        return [contents(member) for member in value]
    return value


def read(path: Path) -> Any:
    if path.name.endswith(".pickle.gz"):
        return pickle.loads(gzip.decompress(path.read_bytes()))
    readers = {"features": tiepoint.read_features, "matches": tiepoint.read_matches, "flow": tiepoint.read_flow}
    reader: Any = readers[path.stem.split("-")[0]]
    return reader(path)


def copy_photos(folder: Path) -> Path:
    folder.mkdir()
    for name in PHOTOS:
        shutil.copy(SAMPLES / name, folder)
    return folder


def write(folder: Path) -> None:
    """Makes `folder`, with the files of the installed package."""
    folder.mkdir()
    summary = write_databases(folder)
    values: dict[str, Any] = results() | {"summary": summary}
    record = {}
    for name, value in values.items():
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(value), mtime=0))
        record[f"{name}.pickle.gz"] = contents(value)

    vectors = np.asarray(values["flow"])
    saved = {
        "features-sift.npz": values["features-sift"],
        "features-surf.npz": values["features-surf"],
        "matches.npz": values["matches"],
        "matches.csv": values["matches"],
        "flow.flo": tiepoint.Flow(vectors),
        "flow.npy": tiepoint.Flow(vectors),
        # KITTI's PNG holds 64ths of a pixel, and no negative zero.
        "flow.png": tiepoint.Flow(np.rint(64 * vectors) / 64 + 0.0),
    }
    for name, value in saved.items():
        value.save(folder / name)
        record[name] = contents(value)

    # These formats have conventions of their own, so the record is of what the release read back.
    for name, format in [("key", "key"), ("txt", "colmap"), ("sift", "visualsfm"), ("siftgpu", "siftgpu")]:
        path = folder / f"features-foreign.{name}"
        values["features-sift"][:4].save(path, format=format)
        record[path.name] = contents(read(path))
    (folder / "contents.json").write_text(json.dumps(record, indent=1) + "\n", "utf-8")


def results() -> dict[str, Any]:
    """One value of each class that pickles."""
    a, b = (tiepoint.read_image(SAMPLES / name) for name in PHOTOS)
    with tiepoint.profile() as timings:
        features = tiepoint.detect(a, max_features=60, device="cpu")
    matches = tiepoint.match(features, tiepoint.detect(b, max_features=60, device="cpu"), device="cpu")
    patch = a[100:124, 200:232]
    tiles = [a[100:164, left : left + 64, 1] for left in (200, 230)]
    camera = tiepoint.Camera("SIMPLE_RADIAL", 600, 400, [500, 300, 200, -0.1])
    scene = np.random.default_rng(0).uniform((-1, -1, 3), (1, 1, 5), (20, 3))
    return {
        "alignment": tiepoint.align(a, b, max_features=100, device="cpu"),
        "alignment-elastic": tiepoint.align(tiles[0], tiles[1], model="translation", elastic=True, device="cpu"),
        "camera": camera,
        "cv2-matcher": tiepoint.cv2.BFMatcher(tiepoint.cv2.NORM_L2SQR, crossCheck=True, device="cpu"),
        "cv2-sift": tiepoint.cv2.SIFT_create(25, descriptorType=tiepoint.cv2.CV_8U, device="cpu"),
        "device": tiepoint.DeviceInfo("cuda:0", "A GPU", 1 << 30, False),
        "device-error": tiepoint.DeviceError("the device was lost"),
        "features-sift": features,
        "features-surf": tiepoint.detect(a, method="surf", max_features=20, device="cpu"),
        "flow": tiepoint.flow(patch, a[101:125, 202:234], device="cpu"),
        "hessian-maps": tiepoint.hessian_maps(a[100:140, 200:248], device="cpu"),
        "matches": matches,
        "model": tiepoint.find_homography(*matches.points(), device="cpu"),
        "mosaic": tiepoint.stitch(tiles, [(0, 0), (30, 0)], device="cpu"),
        "no-model-error": tiepoint.NoModelError("the support could be chance"),
        "picture": tiepoint.Picture(patch),
        "pose": tiepoint.find_absolute_pose(camera.project(scene), scene, camera, device="cpu"),
        "stack": tiepoint.register(np.array(tiles), device="cpu"),
        "timings": timings,
    }


def write_databases(folder: Path) -> tiepoint.ColmapSummary:
    def interrupt(stage: str, done: int, total: int) -> None:
        raise KeyboardInterrupt

    with tempfile.TemporaryDirectory() as temporary:
        photos = copy_photos(Path(temporary) / "photos")
        with suppress(KeyboardInterrupt):
            options = DATABASES["interrupted.db"]
            tiepoint.colmap(photos, folder / "interrupted.db", progress=interrupt, device="cpu", **options)
        return tiepoint.colmap(photos, folder / "complete.db", device="cpu", **DATABASES["complete.db"])
