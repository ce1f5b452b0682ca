"""From two images to the transform between them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native, _options, _tensors
from ._arguments import as_array, as_integer
from ._detection import Method
from ._features import Features
from ._geometry import MATRIX_SHAPES, Points
from ._images import ImageLike, Range, prepare
from ._inputs import as_input
from ._keywords import Unpack, takes
from ._pictures import Picture, draw_matches


@dataclass(frozen=True, eq=False, repr=False)
class Deformation:
    """A smooth field u that never folds: the point q of the second image shows what the matrix puts at q + u(q)."""

    origin: tuple[float, float]
    """The place of the first node in the second image."""
    spacing: float
    """The pixels between nodes."""
    nodes: NDArray[np.float64]
    """Rows × columns × 2: the coefficients of a cubic B-spline, in pixels. Beyond them, the outermost repeat."""

    def _fields(self) -> _native.DeformationFields:
        nodes = np.require(self.nodes, np.float64, ("C", "A")).reshape(-1, 2)
        return {"origin": self.origin, "spacing": self.spacing, "columns": self.nodes.shape[1], "nodes": nodes}

    def __repr__(self) -> str:
        largest = np.linalg.norm(self.nodes, axis=2).max()
        return f"Deformation({self.nodes.shape[1]} × {self.nodes.shape[0]} nodes, up to {largest:.1f} px)"


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """The transform between two images, and the points that support it. NumPy takes it for its matrix."""

    model: str
    """Its kind, such as "homography": the one asked for, or a simpler one if the data do not determine that."""
    shape_b: tuple[int, int]
    """The height and width of the second image."""
    matrix: NDArray[np.float64]
    """3 × 3, from the first image to the second."""
    points_a: Points
    """The inliers' points in the first image, N × 2: keypoints, or the centres of blocks."""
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
    rung: str = "features"
    """How it was found: "features", "faint", "stars", "area" or "tilts"."""
    uncertainty: float = math.nan
    """The predicted error of the matrix at the worst place of the overlap, in pixels of the second image."""
    alternative: NDArray[np.float64] | None = None
    """A different matrix that is nearly as well supported, as on a facade or with two things that move."""
    map_shift: tuple[float, float] | None = None
    """For two GeoTIFFs in one coordinate system: what to add to the first one's x and y to get the second one's."""
    deformation: Deformation | None = None
    """What `elastic` adds to the matrix. `transform`, `overlay` and `warp` apply it."""
    shape_a: tuple[int, int] | None = None
    """The height and width of the first image, unless it was given as features that do not state them."""

    @property
    def inliers(self) -> int:
        """The number of inliers."""
        return len(self.points_a)

    def transform(self, points: ArrayLike) -> Points:
        """Where N × 2 points of the first image lie in the second."""
        given = as_array(points, "points", np.float64)
        if given.shape[-1:] != (2,):
            raise ValueError(f"points must be N × 2, got the shape {given.shape}")
        mapped = given.reshape(-1, 2) @ self.matrix[:, :2].T + self.matrix[:, 2]
        with np.errstate(all="ignore"):
            moved: Points = np.ascontiguousarray(mapped[:, :2] / mapped[:, 2:])
        if self.deformation is not None:
            moved = _native.undo_deformation(self.deformation._fields(), moved)
        return moved.reshape(given.shape)

    def overlay(
        self, image_a: ImageLike, image_b: ImageLike, style: Literal["colours", "checkerboard"] = "colours"
    ) -> Picture:
        """The first image over the second: in magenta on green, or in squares of each in turn."""
        first = prepare(image_a, name="image_a")
        second = prepare(image_b, name="image_b")
        return Picture(_native.draw_overlay(first, second, self.matrix.tolist(), deformation_of(self), str(style)))

    def draw(self, image_a: ImageLike, image_b: ImageLike) -> Picture:
        """The two images with the inliers joined, and the outline of the first on the second."""
        return draw_matches(image_a, image_b, self.points_a, self.points_b, self.matrix)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.matrix, dtype)

    def __repr__(self) -> str:
        kind = self.model + (" and a deformation" if self.deformation else "")
        errors = f"residual {self.residual:.3f} px, uncertainty {self.uncertainty:.3f} px"
        rival = "" if self.alternative is None else ", with an alternative"
        return f"Alignment({kind}, {self.inliers} inliers, {errors}, by {self.rung}{rival}, on {self.device})"


def deformation_of(transform: object) -> _native.DeformationFields | None:
    """That of an elastic alignment, as the native module takes it."""
    if isinstance(transform, Alignment) and transform.deformation is not None:
        return transform.deformation._fields()
    return None


@takes("align", "sift", "surf", "aliked", "engine")
def align(
    image_a: ImageLike | Features,
    image_b: ImageLike | Features,
    *,
    model: _options.Transform = "homography",
    initial: ArrayLike | None = None,
    max_shift: float | None = None,
    elastic: bool = False,
    refine: bool = False,
    tilts: bool = True,
    guided: bool = True,
    threshold: float = 3.0,
    method: Method = "sift",
    estimator: _options.Estimator = "ransac",
    mask_a: ImageLike | None = None,
    mask_b: ImageLike | None = None,
    page_a: int = 0,
    page_b: int = 0,
    range: Range | None = None,
    device: str = "auto",
    **options: Unpack[_options.Align],
) -> Alignment:
    """The transform that maps `image_a` to `image_b`, which are two images or the `Features` of two.

    The images may come from different sensors or stains, be dim or noisy, or one may be a small part of the other.

    Args:
        model: The most general transform allowed: "translation", "rigid", "similarity", "affine" or "homography".
        initial: A rough 3 × 3 or 2 × 3 matrix to start from. Two GeoTIFFs start from their georeferencing.
        max_shift: Look no farther than this many pixels of `image_b` from where `initial`, the georeferencing or
            else the identity puts the overlap.
        elastic: Add a smooth deformation that never folds.
        refine: Polish the model on the pixels themselves, whose brightness may differ in any way.
        tilts: Try simulated tilts when all else finds under 15 independent inliers.
        guided: Gather more matches near where the first model puts them and fit again, unless it has 500 already.
        threshold: The largest error of an inlier, in pixels of `image_b`.
        method: The kind of feature: "sift", "gloh", "surf", "aliked" with LightGlue, or "sift+aliked" for both.
        estimator: What `find_homography` calls `method`.
        mask_a: Zero where the first image is not to be used; likewise `mask_b`.
        page_a: The page of the first file, counted from 0; likewise `page_b`.
        range: The values of black and white in both images; by default each has its own, from its content.

    Raises:
        NoModelError: The images do not show the same thing, as far as can be told. It says what was seen.
    """
    page_a = as_integer(page_a, "page_a")
    page_b = as_integer(page_b, "page_b")
    keywords = {
        **options,
        "model": model,
        "initial": _entries(initial),
        "max_shift": max_shift,
        "elastic": elastic,
        "refine": refine,
        "tilts": tilts,
        "guided": guided,
        "threshold": threshold,
        "estimator": estimator,
    }
    if isinstance(image_a, Features) and isinstance(image_b, Features):
        if mask_a is not None or mask_b is not None or range is not None or page_a or page_b:
            raise ValueError("masks, pages and range need the images, and not only their features")
        fields = _native.align_features(image_a._native, image_b._native, str(device), keywords)
        width, height = image_b.image_size or np.ceil(np.max(image_b.xy, axis=0) + 1).astype(int).tolist()
        shape_a = image_a.image_size[::-1] if image_a.image_size else None
        return _alignment(shape_a, (height, width), fields)
    if isinstance(image_a, Features) or isinstance(image_b, Features):
        raise TypeError("give two images, or the Features of two")

    home = _tensors.shared_home(image_a, image_b, device)
    first = as_input(image_a, range, mask_a, home=home, name="image_a", page=page_a)
    second = as_input(image_b, range, mask_b, home=home, name="image_b", page=page_b)
    fields = _native.align(first, second, str(method), home or str(device), keywords)
    return _alignment(first["shape"], second["shape"], fields)


def _entries(initial: ArrayLike | None) -> list[float] | None:
    if initial is None:
        return None
    matrix = as_array(initial, "initial", np.float64)
    if matrix.shape not in MATRIX_SHAPES:
        raise ValueError(f"initial must be a 3 × 3 or 2 × 3 matrix, got the shape {matrix.shape}")
    return list(matrix.ravel().tolist())


def _alignment(shape_a: tuple[int, int] | None, shape_b: tuple[int, int], fields: _native.AlignmentFields) -> Alignment:
    values: dict[str, Any] = dict(fields)
    if found := fields["deformation"]:
        nodes = found["nodes"].reshape(-1, found["columns"], 2)
        values["deformation"] = Deformation(found["origin"], found["spacing"], nodes)
    if shape_a is not None:
        values["shape_a"] = (shape_a[0], shape_a[1])
    return Alignment(shape_b=(shape_b[0], shape_b[1]), **values)
