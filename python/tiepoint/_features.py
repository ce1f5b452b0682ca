"""Features, and finding and describing them."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native, _tensors
from ._images import ImageLike, PathLike, Range, prepare
from ._pictures import Picture, draw_keypoints

Method: TypeAlias = Literal["sift", "gloh", "surf"]


class Features:
    """Keypoints with their descriptors. It is immutable, and its arrays are read-only.

    Features found on a GPU stay there for `match`, and are downloaded when first read. Indexing with a slice, rows
    or booleans gives a subset. The constructor takes features from elsewhere; only `xy` is needed.
    """

    def __init__(
        self,
        xy: ArrayLike,
        scale: ArrayLike = 1.0,
        angle: ArrayLike = 0.0,
        descriptors: ArrayLike | None = None,
        *,
        response: ArrayLike = 0.0,
        sign: ArrayLike = 0.0,
        covariance: ArrayLike | None = None,
        kind: str = "unknown",
        normalization: str = "none",
        image_size: tuple[int, int] | None = None,
        range: Range | None = None,
    ) -> None:
        table = keypoint_table(xy, scale=scale, angle=angle, response=response, sign=sign)
        described = None if descriptors is None else (descriptor_table(descriptors), kind, normalization)
        if covariance is not None:
            covariance = np.asarray(covariance, np.float32).reshape(-1, 4).take([0, 1, 3], axis=1)
        self._native = _native.Features(table, described, covariance, image_size, range)

    @classmethod
    def _wrap(cls, native: _native.Features) -> Features:
        features = cls.__new__(cls)
        features._native = native
        return features

    def _column(self, column: int) -> NDArray[np.float32]:
        values = self._native.table()[:, column].copy()
        values.flags.writeable = False
        return values

    @cached_property
    def xy(self) -> NDArray[np.float32]:
        """N × 2 positions in pixels; the centre of the top-left pixel is (0, 0)."""
        # A pair of floats moves several times faster as one number.
        pairs = self._native.table().view(np.int64)[:, :1].copy()
        pairs.flags.writeable = False
        return pairs.view(np.float32)

    @cached_property
    def scale(self) -> NDArray[np.float32]:
        """The Gaussian σ of each, in pixels."""
        return self._column(2)

    @cached_property
    def angle(self) -> NDArray[np.float32]:
        """Radians, as atan2(dy, dx) with y pointing down, from 0 up to 2π."""
        return self._column(3)

    @cached_property
    def response(self) -> NDArray[np.float32]:
        """The detector's strength, by which features are ordered."""
        return self._column(4)

    @cached_property
    def sign(self) -> NDArray[np.float32]:
        """1 for a dark blob, −1 for a bright one, 0 if not recorded. Opposite signs never match."""
        return self._column(5)

    @property
    def descriptors(self) -> NDArray[Any] | None:
        """N × D of uint8 or float32; None if they were turned off."""
        return self._native.descriptors()

    @property
    def covariance(self) -> NDArray[np.float32] | None:
        """N × 2 × 2 covariances of the positions, where the detector gives them."""
        entries = self._native.covariances()
        return None if entries is None else entries[:, [0, 1, 1, 2]].reshape(-1, 2, 2)

    @property
    def kind(self) -> str | None:
        """Which descriptor: "sift", "gloh", "surf" or "unknown"; None if there are none."""
        labels = self._native.labels()
        return None if labels is None else labels[0]

    @property
    def normalization(self) -> str | None:
        """How the descriptors were scaled: "root", "plain" or "none"."""
        labels = self._native.labels()
        return None if labels is None else labels[1]

    @property
    def image_size(self) -> tuple[int, int] | None:
        """The width and height of the image, if known."""
        return self._native.image_size()

    @property
    def range(self) -> Range | None:
        """The sample values that were taken as black and white, if known."""
        return self._native.range()

    def __len__(self) -> int:
        return len(self._native)

    def __getitem__(self, rows: slice | ArrayLike) -> Features:
        chosen = np.arange(len(self))[rows if isinstance(rows, slice) or np.size(rows) else slice(0)]  # type: ignore[index]
        return Features._wrap(self._native.select(np.ravel(chosen).tolist()))

    def __repr__(self) -> str:
        labels, size = self._native.labels(), self.image_size
        described = "no descriptors" if labels is None else "{0} descriptors of {2} × {3}, {1}".format(*labels)
        return f"<Features: {len(self)}, {described}{'' if size is None else f', in {size[0]} × {size[1]}'}>"

    def __getstate__(self) -> dict[str, Any]:
        names = "xy scale angle descriptors response sign covariance kind normalization image_size range"
        return {name: getattr(self, name) for name in names.split()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Features.__init__(self, **state)

    def draw(self, image: ImageLike | None = None) -> Picture:
        """A circle and a spoke for each keypoint, over `image` or over black."""
        return draw_keypoints(self._backdrop(image), self.xy, self.scale, self.angle)

    def _backdrop(self, image: ImageLike | None) -> ImageLike:
        width, height = self.image_size or (self.xy.max(axis=0, initial=0) + 1).astype(int)
        return np.zeros((height, width), np.uint8) if image is None else image

    def save(self, path: PathLike, *, format: str | None = None) -> None:
        """Writes a feature file; see `write_features`."""
        from ._files import write_features

        write_features(path, self, format=format)

    def to_lightglue(self) -> dict[str, Any]:
        """The input of LightGlue for one image."""
        from ._lightglue import to_lightglue

        return to_lightglue(self)


def keypoint_table(xy: ArrayLike, **columns: ArrayLike) -> NDArray[np.float32]:
    """Rows of x, y and the given ones of scale, angle, response and sign, which come in that order."""
    positions = np.asarray(xy, np.float32)
    if positions.size and (positions.ndim != 2 or positions.shape[1] != 2):
        raise ValueError(f"xy must be N × 2, got the shape {positions.shape}")
    table = np.zeros((positions.size // 2, 6), np.float32)
    table[:, :2] = positions.reshape(-1, 2)
    for index, (name, column) in enumerate(columns.items(), 2):
        if np.shape(column) not in ((), (len(table),)):
            raise ValueError(f"{name} must be one number or {len(table)}, got the shape {np.shape(column)}")
        table[:, index] = column
    return table


def descriptor_table(descriptors: ArrayLike) -> NDArray[Any]:
    """A C-contiguous table of uint8 or float32."""
    table = np.asarray(descriptors)
    if table.dtype != np.uint8 and table.dtype.kind != "f":
        given = table.dtype if isinstance(descriptors, np.ndarray) else type(descriptors).__name__
        raise TypeError(f"descriptors must be Features, or an array of uint8 or floats, got {given}")
    if table.ndim != 2:
        raise ValueError(f"descriptors must be N × D, got the shape {table.shape}")
    return np.require(table, np.uint8 if table.dtype == np.uint8 else np.float32, ("C", "A"))


def detect(
    image: ImageLike,
    *,
    method: Method = "sift",
    max_features: int | None = None,
    mask: ImageLike | None = None,
    upright: bool = False,
    range: Range | None = None,
    device: str = "auto",
    **options: Any,
) -> Features:
    """Finds and describes the features of an image, strongest first.

    Args:
        method: "sift", "gloh" or "surf".
        max_features: Keep exactly this many, or all if there are fewer.
        mask: H × W; features are found only where it is not zero.
        upright: Give every feature the angle 0.
        range: The sample values of black and white, in place of those that the image suggests.
        device: "auto", "cpu", "cuda", "cuda:N", "wgpu" or "wgpu:N".
        options: Any other option of the method, such as `contrast`, `first_octave` or `normalization`.
            `tiepoint detect --help` lists them, with `-` for `_`.
    """
    if max_features is not None or upright is not False:
        options.update(max_features=max_features, upright=upright)
    if mask is None and (home := _tensors.home_of(image, device)):
        return Features._wrap(_native.detect_cuda(_tensors.borrow(image, range), method, home, options))
    return Features._wrap(_native.detect(prepare(image, range, mask), method, str(device), options))


def detect_many(images: Iterable[ImageLike], **options: Any) -> Iterator[Features]:
    """`detect` for each image, in order, with decoding, upload, compute and download overlapped.

    Images are drawn only a few ahead of the results, so `images` may be an endless stream. Each must stay
    unchanged until its features have come out.
    """
    from concurrent.futures import Future, ThreadPoolExecutor

    def downloaded(source: ImageLike | Features) -> Features:
        features = source if isinstance(source, Features) else detect(source, **options)
        features._native.table()
        features._native.descriptors()
        return features

    if isinstance(images, str | os.PathLike):
        raise TypeError("detect_many takes several images; for one, call detect")
    workers = min(max(os.cpu_count() or 1, 2), 6)
    pending: deque[Future[Features]] = deque()
    with ThreadPoolExecutor(workers, "tiepoint-stream") as pool:
        for image in images:
            # Only this thread knows the stream that a CUDA array was made on.
            source = detect(image, **options) if _tensors.home_of(image) else image
            pending.append(pool.submit(downloaded, source))
            if len(pending) > workers + 2:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def describe(
    image: ImageLike,
    xy: ArrayLike,
    scale: ArrayLike,
    angle: ArrayLike | None = None,
    *,
    method: Method = "sift",
    range: Range | None = None,
    device: str = "auto",
    **options: Any,
) -> Features:
    """Describes given keypoints: one row for each, in order. One that is off the image gets a descriptor of zeros.

    Args:
        xy: N × 2 positions.
        scale: The Gaussian σ of each, or of all, in pixels. OpenCV's `size` is twice this.
        angle: Radians, for each or for all. By default the strongest direction at each keypoint.
        options: As for `detect`. To describe several sets in one image, see `Pyramid`.
    """
    table = keypoint_table(xy, scale=scale, angle=0.0 if angle is None else angle)
    return Features._wrap(
        _native.describe(prepare(image, range), table, angle is not None, method, str(device), options)
    )
