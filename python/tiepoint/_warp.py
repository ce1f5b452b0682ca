"""Resampling images by a matrix or a flow."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native, _options
from ._align import deformation_of
from ._arguments import Naming, as_array, as_integer, as_number, as_path
from ._geometry import MATRIX_SHAPES, Model, as_homography
from ._images import ImageLike, PathLike, load, prepare_loaded
from ._keywords import Unpack, takes


@takes("warp", "engine")
def warp(
    image: ImageLike,
    matrix_or_flow: ArrayLike,
    *,
    shape: tuple[int, ...] | None = None,
    interpolation: _options.Interpolation = "linear",
    fill: float = 0,
    device: str = "auto",
    **options: Unpack[_options.Warp],
) -> NDArray[Any]:
    """Resamples an image, keeping its type and channels.

    Missing data are never blended into a pixel. One that would draw on them is NaN, masked or the file's no-data value,
    as they were; under a file's other marks it is `fill`. A masked array of integers comes back as floats.

    Args:
        matrix_or_flow: A 3 × 3 or 2 × 3 matrix, a `Model` or an `Alignment` from the image to the result, so that
            `warp(a, align(a, b))` lies on b. Or an H × W × 2 flow from the result to the image, so that
            `warp(b, flow(a, b))` lies on a.
        shape: The result's height and width under a matrix; by default those of the alignment's second image, else
            of `image`. Further entries are ignored, so another image's `.shape` serves.
        interpolation: How to read between pixels: "nearest", "linear" or "cubic".
        fill: The value where the image has no pixel.
    """
    _refuse_fundamental(matrix_or_flow)
    with Naming("image"):
        loaded = load(image)
        prepared = prepare_loaded(image, loaded)
    pixels = loaded["pixels"]
    mapping = as_array(matrix_or_flow, "matrix_or_flow")
    keywords = {"interpolation": interpolation, "fill": as_number(fill, "fill"), **options}
    if mapping.dtype.kind not in "uif":
        raise TypeError(f"matrix_or_flow must hold real numbers, got {mapping.dtype}")

    if mapping.shape in MATRIX_SHAPES:
        usual_shape = getattr(matrix_or_flow, "shape_b", pixels.shape)
        height, width = _height_and_width(usual_shape if shape is None else shape)
        matrix = as_homography(mapping)
        deformation = deformation_of(matrix_or_flow)
        warped = _native.warp_by_matrix(prepared, matrix, deformation, (width, height), str(device), keywords)
    elif mapping.ndim == 3 and mapping.shape[2] == 2:
        if shape is not None and tuple(_height_and_width(shape)) != mapping.shape[:2]:
            raise ValueError(f"a flow of {mapping.shape[:2]} cannot give the shape {shape}")
        warped = _native.warp_by_flow(prepared, np.require(mapping, np.float32, ("C", "A")), str(device), keywords)
    else:
        raise ValueError(f"matrix_or_flow must be a 3 × 3 matrix or an H × W × 2 flow, got the shape {mapping.shape}")

    # A single channel keeps its axis if it had one.
    warped = warped.reshape(warped.shape[:2] + pixels.shape[2:])
    if np.ma.is_masked(image):
        return np.ma.masked_invalid(warped)
    return _with_type(warped, pixels.dtype)


@takes("warp", "engine")
def warp_file(
    source: PathLike,
    transform: ArrayLike,
    output: PathLike,
    *,
    like: PathLike,
    page: int = 0,
    device: str = "auto",
    **options: Unpack[_options.WarpFile],
) -> None:
    """Resamples a file into the frame of another, keeping every band, the depth and the no-data value.

    Args:
        transform: An `Alignment`, a `Model` or a matrix from `source` to `like`. An alignment refuses a `source` of
            another size than its first image, and a map `like` of another size than its second.
        output: Only a TIFF holds any number of bands, every depth, and georeferencing.
        like: The file whose size and georeferencing the result takes.
        page: The page of `source`, counted from 0.
    """
    _refuse_fundamental(transform)
    matrix = as_array(transform, "transform", np.float64)
    if matrix.shape not in MATRIX_SHAPES:
        raise ValueError(f"transform must be a 3 × 3 or 2 × 3 matrix, got the shape {matrix.shape}")
    page = as_integer(page, "page")
    files = {"source": as_path(source), "page": page, "like": as_path(like), "output": as_path(output)}
    files["shapes"] = [getattr(transform, name, None) for name in ("shape_a", "shape_b")]
    _native.warp_file(files, as_homography(matrix), deformation_of(transform), str(device), options)


def _refuse_fundamental(transform: object) -> None:
    if isinstance(transform, Model) and transform.model == "fundamental":
        raise ValueError("a fundamental matrix maps points to lines, so it cannot warp an image")


def _height_and_width(shape: tuple[int, ...]) -> list[int]:
    with Naming("shape"):
        given = list(shape)[:2]
    sides = [as_integer(side, "shape") for side in given]
    if len(sides) < 2 or min(sides) < 1:
        raise ValueError(f"shape must be (height, width), each at least 1, got {shape}")
    return sides


def _with_type(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Brings back a type that the native module widened."""
    if dtype.kind == "b":
        # Booleans went in as 0 and 255.
        return values >= 128
    if dtype.kind in "ui" and values.dtype != dtype:
        limits = np.iinfo(dtype)
        values = np.clip(np.rint(values), limits.min, limits.max)
    return values.astype(dtype, copy=False)
