"""Matches, and finding them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._features import Features, descriptor_table
from ._images import ImageLike, PathLike
from ._pictures import Picture, draw_matches


class Matches:
    """Pairs of rows that correspond, ordered by the first. It is immutable, and its arrays are read-only."""

    pairs: NDArray[np.int64]
    """M × 2: the row in the first set and the row in the second."""
    distance: NDArray[np.float32]
    """The L2 distance between the descriptors of each pair."""
    ratio: NDArray[np.float32]
    """Each distance over that of the second nearest; 0 where there was no second."""

    def __init__(self, pairs: ArrayLike, distance: ArrayLike = 0.0, ratio: ArrayLike = 0.0) -> None:
        rows = np.asarray(pairs)
        if rows.size and (rows.shape[1:] != (2,) or not np.array_equal(rows, rows.astype(np.uint32))):
            raise ValueError("pairs must be M × 2 row numbers")
        distance, ratio = (np.full(rows.size // 2, column, np.float32) for column in (distance, ratio))
        self._take(_native.Matches(np.ascontiguousarray(rows.reshape(-1, 2), np.uint32), distance, ratio))

    def _take(self, native: _native.Matches, features: tuple[Features, Features] | None = None) -> Matches:
        self._native, self._features = native, features
        self.pairs, self.distance, self.ratio = native.arrays()
        self.pairs.flags.writeable = self.distance.flags.writeable = self.ratio.flags.writeable = False
        return self

    @classmethod
    def _wrap(cls, native: _native.Matches, features: tuple[Features, Features] | None = None) -> Matches:
        return cls.__new__(cls)._take(native, features)

    def __len__(self) -> int:
        return len(self.pairs)

    def __repr__(self) -> str:
        return f"<Matches: {len(self)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Matches, (self.pairs, self.distance, self.ratio)

    def _sides(self, a: Features | None, b: Features | None) -> tuple[Features, Features]:
        if a is not None and b is not None:
            return a, b
        if self._features is None or a is not None or b is not None:
            raise ValueError("give the Features of both images")
        return self._features

    def points(
        self, a: Features | None = None, b: Features | None = None
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The matched positions in each image, M × 2 each.

        Args:
            a, b: Needed only if these matches were unpickled, read from a file or made from bare descriptors.
        """
        a, b = self._sides(a, b)
        return a.xy[self.pairs[:, 0]], b.xy[self.pairs[:, 1]]

    def draw(
        self,
        image_a: ImageLike | None = None,
        image_b: ImageLike | None = None,
        *,
        a: Features | None = None,
        b: Features | None = None,
    ) -> Picture:
        """Both images, or black in their place, with a line for each match. `a` and `b` are as for `points`."""
        a, b = self._sides(a, b)
        return draw_matches(a._backdrop(image_a), b._backdrop(image_b), *self.points(a, b))

    def save(self, path: PathLike) -> None:
        """Writes a .npz or .csv file; see `write_matches`."""
        from ._files import write_matches

        write_matches(path, self)


def _side(features: Features | ArrayLike) -> _native.Features | NDArray[Any]:
    return features._native if isinstance(features, Features) else descriptor_table(features)


def match(
    a: Features | ArrayLike,
    b: Features | ArrayLike,
    *,
    ratio: float = 0.8,
    mutual: bool = True,
    max_distance: float | None = None,
    homography: ArrayLike | None = None,
    fundamental: ArrayLike | None = None,
    threshold: float = 3.0,
    stereo: bool = False,
    device: str = "auto",
    **options: Any,
) -> Matches:
    """Matches each descriptor of `a` to its exact nearest in `b`. A tie takes the lower row; zeros match nothing.

    Args:
        a, b: Features, or N × D arrays of uint8 or float32.
        ratio: The nearest must be closer than this times the second nearest; 1 turns the test off.
        mutual: Each of the two must be the other's nearest.
        max_distance: The largest distance of a match, in the units of the descriptors.
        homography, fundamental: Rank only the pairs of keypoints that fit this 3 × 3 matrix within `threshold` pixels.
        stereo: Rank only the pairs that fit a rectified stereo pair whose left image is `a`, within the options
            `max_row_difference`, `min_disparity`, `max_disparity` and `min_scale_ratio`.
    """
    options.update(ratio=ratio, mutual=mutual, max_distance=max_distance)
    guides = (homography is not None) + (fundamental is not None) + bool(stereo)
    if guides > 1:
        raise ValueError("give only one of homography, fundamental and stereo")
    if not (isinstance(a, Features) and isinstance(b, Features)):
        if guides:
            raise TypeError("guided matching needs Features, for their positions")
        return Matches._wrap(_native.match_descriptors(_side(a), _side(b), str(device), options))
    if not guides:
        return match_many([(a, b)], device=device, **options)[0]
    geometry = None
    if not stereo:
        matrix = np.asarray(fundamental if homography is None else homography, float)
        if matrix.shape != (3, 3):
            raise ValueError(f"the guiding matrix must be 3 × 3, got the shape {matrix.shape}")
        geometry = homography is not None, matrix.tolist(), threshold
    return Matches._wrap(_native.match_guided(a._native, b._native, geometry, str(device), options), (a, b))


def match_many(pairs: Iterable[tuple[Features, Features]], *, device: str = "auto", **options: Any) -> list[Matches]:
    """`match` for each pair, with its `ratio`, `mutual` and `max_distance`. A GPU takes many pairs in one launch."""
    listed = [(a, b) for a, b in pairs]
    if not all(isinstance(side, Features) for pair in listed for side in pair):
        raise TypeError("match_many takes pairs of Features")
    found = _native.match_many([(a._native, b._native) for a, b in listed], str(device), options)
    return [Matches._wrap(native, pair) for native, pair in zip(found, listed, strict=True)]


def nearest_two(
    a: Features | ArrayLike, b: Features | ArrayLike, *, device: str = "auto", **options: Any
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """The two nearest in `b` of each descriptor of `a`, with no test applied.

    Returns:
        Rows and distances, N × 2 each, the nearer first; −1 and infinity where there is no such neighbour.
    """
    return _native.nearest_two(_side(a), _side(b), str(device), options)
