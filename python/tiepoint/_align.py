"""From two images to the transform between them, and resampling by it."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._geometry import Estimator, Model, Points, Transform
from ._images import ImageLike, Range, as_array, prepare
from ._pictures import Picture, draw_matches


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """The transform between two images, and the matches that support it. NumPy takes it for its matrix."""

    model: str
    """Its kind, such as "homography"."""
    shape_b: tuple[int, int]
    """The height and width of the second image."""
    matrix: NDArray[np.float64]
    """3 × 3, from the first image to the second."""
    points_a: Points
    """The inliers' points in the first image, N × 2."""
    points_b: Points
    """The inliers' points in the second image."""
    independent_inliers: int
    """The evidence: inliers at distinct places whose keypoints turn and grow as the model says, before guiding."""
    residual: float
    """The root mean square error of the inliers, in pixels of the second image."""
    refined: bool
    """Whether the model was polished on the pixels. That is given up where it would contradict the matches."""
    device: str
    """Where it was computed."""

    @property
    def inliers(self) -> int:
        """The number of inliers."""
        return len(self.points_a)

    def draw(self, image_a: ImageLike, image_b: ImageLike) -> Picture:
        """The two images with the inliers joined, and the outline of the first on the second."""
        return draw_matches(image_a, image_b, self.points_a, self.points_b, self.matrix)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.matrix, dtype)

    def __repr__(self) -> str:
        return f"Alignment({self.model}, {self.inliers} inliers, residual {self.residual:.3f} px, on {self.device})"


def align(
    image_a: ImageLike,
    image_b: ImageLike,
    *,
    model: Transform = "homography",
    refine: bool = False,
    tilts: bool = True,
    guided: bool = True,
    threshold: float = 3.0,
    method: Literal["sift", "gloh", "surf"] = "sift",
    estimator: Estimator = "ransac",
    mask_a: ImageLike | None = None,
    mask_b: ImageLike | None = None,
    range: Range | None = None,
    device: str = "auto",
    **options: object,
) -> Alignment:
    """The transform that maps `image_a` to `image_b`.

    Args:
        refine: Polish the model on the pixels themselves, allowing for a change of gain and offset.
        tilts: Try simulated tilts when plain matching finds under 15 independent inliers.
        guided: Gather more matches near where the first model puts them and fit again, unless it has 500 already.
        threshold: The largest error of an inlier, in pixels of `image_b`.
        mask_a: Zero where the first image is not to be used; likewise `mask_b`.
        range: The values of black and white in both images; by default each has its own, from its content.
        options: Those of `detect`, `match` and `find_homography`, and `coarse_above` (8 megapixels).

    Raises:
        NoModelError: The images do not show the same thing, as far as their features tell.
    """
    images = prepare(image_a, range, mask_a), prepare(image_b, range, mask_b)
    options.update(model=model, refine=refine, tilts=tilts, guided=guided, threshold=threshold, estimator=estimator)
    found = _native.align(images, method, str(device), options)
    height, width = images[1][0].shape[:2]
    return Alignment(model, (height, width), np.array(found[0]), *found[1:])


def warp(
    image: ImageLike,
    matrix_or_flow: ArrayLike,
    *,
    shape: tuple[int, ...] | None = None,
    interpolation: Literal["nearest", "linear", "cubic"] = "linear",
    fill: float = 0,
    device: str = "auto",
    **options: object,
) -> NDArray[Any]:
    """Resamples an image, keeping its type and channels.

    Args:
        matrix_or_flow: A 3 × 3 or 2 × 3 matrix, a `Model` or an `Alignment` from the image to the result, so that
            `warp(a, align(a, b))` lies on b. Or an H × W × 2 flow from the result to the image, so that
            `warp(b, flow(a, b))` lies on a.
        shape: The result's height and width under a matrix; by default those of the alignment's second image, else
            of `image`. Further entries are ignored, so another image's `.shape` serves.
        fill: The value where the image has no pixel.
    """
    if isinstance(matrix_or_flow, Model) and matrix_or_flow.model == "fundamental":
        raise ValueError("a fundamental matrix maps points to lines, so it cannot warp an image")
    pixels = as_array(image)
    prepared = prepare(image if isinstance(image, np.ma.MaskedArray) else pixels)
    mapping = np.asarray(matrix_or_flow)
    options = {"interpolation": interpolation, "fill": float(fill), **options}
    if mapping.dtype.kind not in "uif":
        raise TypeError(f"matrix_or_flow must hold real numbers, got {mapping.dtype}")
    if mapping.shape in ((3, 3), (2, 3)):
        size = [operator.index(side) for side in shape or getattr(matrix_or_flow, "shape_b", pixels.shape)][:2]
        if len(size) < 2 or min(size) < 1:
            raise ValueError(f"shape must be (height, width), each at least 1, got {shape}")
        matrix = [*mapping.tolist(), [0.0, 0.0, 1.0]][:3]
        warped = _native.warp_by_matrix(prepared, matrix, (size[1], size[0]), str(device), options)
    elif mapping.ndim == 3 and mapping.shape[2] == 2:
        if shape is not None and tuple(shape[:2]) != mapping.shape[:2]:
            raise ValueError(f"a flow of {mapping.shape[:2]} cannot give the shape {shape}")
        warped = _native.warp_by_flow(prepared, np.require(mapping, np.float32, ("C", "A")), str(device), options)
    else:
        raise ValueError(f"expected a 3 × 3 matrix or an H × W × 2 flow, got the shape {mapping.shape}")
    warped = warped.reshape(warped.shape[:2] + pixels.shape[2:])
    if np.ma.is_masked(image):
        return np.ma.masked_invalid(warped)
    return _with_type(warped, pixels.dtype)


def _with_type(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Brings back a type that the native module widened."""
    if dtype.kind == "b":
        return values >= 128
    if dtype.kind in "ui" and values.dtype != dtype:
        values = np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype, copy=False)
