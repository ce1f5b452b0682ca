"""A drop-in for OpenCV's SIFT, brute-force matcher, `findHomography` and `findFundamentalMat`.

Change `import cv2` to `from tiepoint import cv2`. Every other name is OpenCV's own, where that is installed. The
calls here take OpenCV's arguments and a `device`; an argument that they do not honour raises `error`.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._detection import describe, detect
from ._errors import NoModelError
from ._features import Features
from ._geometry import Model, find_fundamental, find_homography
from ._matching import match, nearest_two
from ._opencv import DMatch, KeyPoint, error, opencv, raising_error
from ._options import Estimator

__all__ = [
    "SIFT",
    "BFMatcher",
    "BFMatcher_create",
    "DMatch",
    "KeyPoint",
    "SIFT_create",
    "error",
    "findFundamentalMat",
    "findHomography",
]

# OpenCV's constants, for where it is not installed.
NORM_L2 = 4
NORM_L2SQR = 5
CV_8U = 0
CV_32F = 5
FM_7POINT = 1
FM_8POINT = 2
FM_LMEDS = 4
FM_RANSAC = 8
LMEDS = 4
RANSAC = 8
RHO = 16
USAC_DEFAULT = 32
USAC_PARALLEL = 33
USAC_FM_8PTS = 34
USAC_FAST = 35
USAC_ACCURATE = 36
USAC_PROSAC = 37
USAC_MAGSAC = 38

_USAC = range(USAC_DEFAULT, USAC_MAGSAC + 1)
_HOMOGRAPHY_METHODS: dict[int, Estimator] = {0: "least-squares", LMEDS: "lmeds", RANSAC: "ransac", RHO: "ransac"}
_FUNDAMENTAL_METHODS: dict[int, Estimator] = {
    FM_7POINT: "lmeds",
    FM_8POINT: "least-squares",
    FM_LMEDS: "lmeds",
    FM_RANSAC: "ransac",
}

# OpenCV's plain doubling of the image moves each keypoint by this many pixels, right and down.
_UPSCALE_OFFSET = 0.25
# Beside the largest entry, a last entry below the precision of a float32 counts as zero.
_NEGLIGIBLE_ENTRY = 1e-7


def __getattr__(name: str) -> Any:
    if opencv is None or name == "__path__":
        raise AttributeError(f"tiepoint.cv2 has no {name}" + ("" if opencv else ", and OpenCV is not installed"))
    return getattr(opencv, name)


class SIFT:
    """OpenCV's SIFT: plain descriptors of norm 512, sizes of 2σ and angles in degrees. Colour is in BGR order.

    Positions are exact, as with OpenCV's `enable_precise_upscale=True`. Passing False brings back the quarter pixel
    that OpenCV adds by default.
    """

    def __init__(
        self,
        nfeatures: int = 0,
        nOctaveLayers: int = 3,
        contrastThreshold: float = 0.04,
        edgeThreshold: float = 10,
        sigma: float = 1.6,
        descriptorType: int = CV_32F,
        enable_precise_upscale: bool = True,
        *,
        device: str = "auto",
    ) -> None:
        # OpenCV has an overload without the descriptor type.
        if descriptorType is True or descriptorType is False:
            enable_precise_upscale = bool(descriptorType)
            descriptorType = CV_32F
        if descriptorType not in (CV_8U, CV_32F):
            raise error(f"descriptorType must be CV_32F or CV_8U, got {descriptorType}")
        # Pickles hold these attributes by name.
        self._type = descriptorType
        self._offset = 0.0 if enable_precise_upscale else _UPSCALE_OFFSET
        self._most = nfeatures if nfeatures > 0 else None
        self._options: dict[str, Any] = {
            "levels": nOctaveLayers,
            "sigma": sigma,
            "normalization": "plain",
            "contrast": contrastThreshold,
            "edge_ratio": edgeThreshold,
            "device": device,
        }

    @classmethod
    def create(cls, *arguments: Any, **keywords: Any) -> SIFT:
        """The same as the constructor."""
        return cls(*arguments, **keywords)

    @raising_error
    def detect(self, image: ArrayLike, mask: ArrayLike | None = None) -> tuple[Any, ...]:
        """The keypoints, strongest first."""
        found = detect(_rgb(image), mask=mask, max_features=self._most, descriptors=False, **self._options)
        return self._keypoints(found)

    @raising_error
    def compute(
        self, image: ArrayLike, keypoints: Sequence[Any], descriptors: None = None
    ) -> tuple[tuple[Any, ...], NDArray[Any] | None]:
        """The keypoints as given, and a descriptor for each; zeros for one that is off the image."""
        _refuse(descriptors=descriptors)
        table = np.array([(*point.pt, point.size, point.angle) for point in keypoints]).reshape(-1, 4)
        xy = table[:, :2] - self._offset
        scale = table[:, 2] / 2
        angle = np.radians(table[:, 3] % 360)
        described = describe(_rgb(image), xy, scale, angle, **self._options)
        return tuple(keypoints), self._descriptors(described)

    @raising_error
    def detectAndCompute(
        self, image: ArrayLike, mask: ArrayLike | None, descriptors: None = None, useProvidedKeypoints: bool = False
    ) -> tuple[tuple[Any, ...], NDArray[Any] | None]:
        """The keypoints, strongest first, and their N × 128 descriptors."""
        _refuse(descriptors=descriptors, useProvidedKeypoints=useProvidedKeypoints or None)
        found = detect(_rgb(image), mask=mask, max_features=self._most, **self._options)
        return self._keypoints(found), self._descriptors(found)

    def descriptorSize(self) -> int:
        """128."""
        return 128

    def descriptorType(self) -> int:
        """CV_32F or CV_8U."""
        return self._type

    def defaultNorm(self) -> int:
        """NORM_L2."""
        return NORM_L2

    def _keypoints(self, features: Features) -> tuple[Any, ...]:
        x, y = (features.xy + self._offset).T
        size = 2 * features.scale
        degrees = np.degrees(features.angle) % 360
        columns = [x, y, size, degrees, features.response, self._packed_octaves(features)]
        return tuple(map(KeyPoint, *(column.tolist() for column in columns)))

    def _packed_octaves(self, features: Features) -> NDArray[Any]:
        # OpenCV's `compute` takes its blur from `octave`, which packs o, l and d of σ = σ₀ 2^(o + (l + d) / levels).
        levels = self._options["levels"]
        steps = np.log2(features.scale / self._options["sigma"]) * levels
        level = np.maximum(np.rint(steps), 1 - levels).astype(int)
        octave = (level - 1) // levels
        fraction = np.rint(255 * np.clip(steps - level + 0.5, 0, 1)).astype(int)
        level_in_octave = level - octave * levels
        return np.asarray((octave & 255) + (level_in_octave << 8) + (fraction << 16))

    def _descriptors(self, features: Features) -> NDArray[Any] | None:
        # OpenCV has None for no descriptors up to 5.0, and an empty table from 5.1 on.
        if not len(features) and (opencv is None or opencv.__version__ < "5.1"):
            return None
        return np.array(features.descriptors, np.uint8 if self._type == CV_8U else np.float32)


class BFMatcher:
    """OpenCV's brute-force matcher, for the L2 norm and up to two neighbours."""

    def __init__(self, normType: int = NORM_L2, crossCheck: bool = False, *, device: str = "auto") -> None:
        if normType not in (NORM_L2, NORM_L2SQR):
            raise error(f"tiepoint.cv2 matches by NORM_L2 or NORM_L2SQR, not by the normType {normType}")
        # Pickles hold these attributes by name.
        self._power = 1 if normType == NORM_L2 else 2
        self._cross_check = crossCheck
        self._device = device

    @classmethod
    def create(cls, *arguments: Any, **keywords: Any) -> BFMatcher:
        """The same as the constructor."""
        return cls(*arguments, **keywords)

    def match(
        self, queryDescriptors: ArrayLike | None, trainDescriptors: ArrayLike | None, mask: None = None
    ) -> tuple[Any, ...]:
        """The nearest neighbour of each query; with `crossCheck`, only the mutual ones."""
        return tuple(row[0] for row in self.knnMatch(queryDescriptors, trainDescriptors, 1, mask) if row)

    @raising_error
    def knnMatch(
        self,
        queryDescriptors: ArrayLike | None,
        trainDescriptors: ArrayLike | None,
        k: int,
        mask: None = None,
        compactResult: bool = False,
    ) -> tuple[tuple[Any, ...], ...]:
        """For each query its `k` nearest neighbours, or as many as there are."""
        _refuse(mask=mask)
        if k not in (1, 2) or (self._cross_check and k != 1):
            raise error(f"k must be 1 or 2 in tiepoint.cv2, and 1 with crossCheck, got {k}")
        if queryDescriptors is None or not np.size(queryDescriptors):
            return ()
        query, train = _comparable(np.asarray(queryDescriptors), np.asarray(trainDescriptors))
        rows: list[tuple[Any, ...]] = [()] * len(query)
        if self._cross_check:
            mutual = match(query, train, ratio=1, mutual=True, device=self._device)
            for found in self._matches(mutual.pairs[:, 0], mutual.pairs[:, 1], mutual.distance):
                rows[found.queryIdx] = (found,)
        elif len(train):
            nearest, distance = nearest_two(query, train, device=self._device)
            ranks = range(min(k, len(train)))
            columns = [self._matches(np.arange(len(query)), nearest[:, rank], distance[:, rank]) for rank in ranks]
            rows = list(zip(*columns, strict=True))
        return tuple(filter(None, rows) if compactResult else rows)

    def _matches(self, query: NDArray[Any], train: NDArray[Any], distance: NDArray[Any]) -> list[Any]:
        return list(map(DMatch, query.tolist(), train.tolist(), repeat(0), (distance**self._power).tolist()))


SIFT_create = SIFT.create
BFMatcher_create = BFMatcher.create


@raising_error
def findHomography(
    srcPoints: ArrayLike,
    dstPoints: ArrayLike,
    method: int = 0,
    ransacReprojThreshold: float = 3.0,
    mask: None = None,
    maxIters: int = 2000,
    confidence: float = 0.995,
    *,
    device: str = "auto",
) -> tuple[NDArray[np.float64] | None, NDArray[np.uint8]]:
    """The 3 × 3 homography and an N × 1 mask of inliers; None and zeros where the points support no model.

    The method 0 is least squares. RANSAC, RHO and the USAC methods are all tiepoint's RANSAC; under RHO and
    USAC_PROSAC it tries the first points first.
    """
    _refuse(mask=mask)
    a = _points(srcPoints)
    b = _points(dstPoints)
    if len(a) < 4:
        raise error(f"a homography needs 4 pairs of points, got {len(a)}")
    estimator = _estimator(method, _HOMOGRAPHY_METHODS)
    options = _sampling(method, len(a), ransacReprojThreshold, maxIters, confidence)
    try:
        model = find_homography(a, b, method=estimator, device=device, **options)
    except NoModelError:
        return None, np.zeros((len(a), 1), np.uint8)
    return model.matrix, _mask(model)


@raising_error
def findFundamentalMat(
    points1: ArrayLike,
    points2: ArrayLike,
    method: int = FM_RANSAC,
    ransacReprojThreshold: float = 3.0,
    confidence: float = 0.99,
    maxIters: int | None = 1000,
    mask: None = None,
    *,
    device: str = "auto",
) -> tuple[NDArray[np.float64] | None, NDArray[np.uint8] | None]:
    """The 3 × 3 fundamental matrix and an N × 1 mask of inliers. Seven points give up to three matrices, stacked.

    As in OpenCV, under seven points give None twice, and a planar scene gives one of the matrices that fit it.
    """
    _refuse(mask=mask)
    a = _points(points1)
    b = _points(points2)
    estimator = _estimator(method, _FUNDAMENTAL_METHODS)
    if len(a) == len(b) < 7:
        return None, None
    if len(a) == len(b) == 7:
        return _seven_point(a, b), np.ones((7, 1), np.uint8)
    options = _sampling(method, len(a), ransacReprojThreshold, 1000 if maxIters is None else maxIters, confidence)
    if method not in _USAC:
        # OpenCV's older methods bound the distance to an epipolar line, which is about √2 times the Sampson distance.
        options["threshold"] /= 2**0.5
    try:
        model = find_fundamental(a, b, method=estimator, refuse=False, device=device, **options)
    except NoModelError:
        return None, np.zeros((len(a), 1), np.uint8)
    return _last_entry_one(model.matrix), _mask(model)


def _refuse(**arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise error(f"tiepoint.cv2 does not honour the argument {name} here")


def _rgb(image: ArrayLike) -> NDArray[Any]:
    if not isinstance(image, np.ndarray):
        raise error(f"the image must be an array, got {type(image).__name__}")
    if image.ndim != 3 or image.shape[2] not in (3, 4):
        return image
    # OpenCV ignores alpha, and converts faster than NumPy can reverse the channels.
    if opencv is not None and image.dtype == np.uint8 and image.size:
        return np.asarray(opencv.cvtColor(image, opencv.COLOR_BGR2GRAY))
    return image[..., 2::-1]


def _comparable(query: NDArray[Any], train: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Two tables with the same distances, in the form that `match` takes fastest and treats as OpenCV does."""
    if query.dtype != train.dtype or query.dtype not in (np.uint8, np.float32):
        raise error(f"descriptors must be both float32 or both uint8, got {query.dtype} and {train.dtype}")
    # OpenCV's SIFT keeps whole numbers up to 255 in floats.
    with np.errstate(invalid="ignore"):
        query_bytes = query.astype(np.uint8)
        train_bytes = train.astype(np.uint8)
    if np.array_equal(query_bytes, query) and np.array_equal(train_bytes, train):
        query = query_bytes
        train = train_bytes
    # tiepoint lets a row of zeros match nothing. A column of ones changes that, and no distance.
    if query.ndim == train.ndim == 2 and not (query.any(axis=1).all() and train.any(axis=1).all()):
        one_more_column = ((0, 0), (0, 1))
        query = np.pad(query, one_more_column, constant_values=1)
        train = np.pad(train, one_more_column, constant_values=1)
    return query, train


def _points(points: ArrayLike) -> NDArray[np.float64]:
    array = np.asarray(points, np.float64)
    if array.size and (array.ndim not in (2, 3) or array.shape[-1] not in (2, 3)):
        raise error(f"points must be N × 2 or N × 1 × 2, got the shape {array.shape}")
    if array.size and array.shape[-1] == 3:
        array = array[..., :2] / array[..., 2:]
    return array.reshape(-1, 2)


def _estimator(method: int, known: dict[int, Estimator]) -> Estimator:
    if isinstance(method, int | np.integer) and (method in known or method in _USAC):
        return known.get(method, "ransac")
    raise error(f"tiepoint.cv2 does not honour the method {method!r}")


def _sampling(method: int, count: int, threshold: float, iterations: int, confidence: float) -> dict[str, Any]:
    return {
        "threshold": threshold if threshold > 0 else 3.0,
        "max_iterations": max(iterations, 1),
        "confidence": confidence,
        "quality": -np.arange(count) if method in (RHO, USAC_PROSAC) else None,
    }


def _mask(model: Model) -> NDArray[np.uint8]:
    return model.inliers.astype(np.uint8).reshape(-1, 1)


def _last_entry_one(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    last = float(matrix[2, 2])
    return matrix / last if abs(last) > _NEGLIGIBLE_ENTRY * np.abs(matrix).max() else matrix


def _seven_point(a: NDArray[np.float64], b: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """The matrices that fit seven pairs, stacked."""
    solutions = _native.solve_seven_point(np.ascontiguousarray(a), np.ascontiguousarray(b))
    return np.vstack([_last_entry_one(np.array(matrix)) for matrix in solutions]) if solutions else None
