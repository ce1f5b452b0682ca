"""Images as callers give them."""

from __future__ import annotations

import os
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

ImageLike: TypeAlias = ArrayLike | str | os.PathLike[str]
Range: TypeAlias = tuple[float, float]
Prepared: TypeAlias = tuple[NDArray[Any], Range | None, NDArray[np.uint8] | None]


def prepare(image: ImageLike, range: Range | None = None, mask: ImageLike | None = None) -> Prepared:
    """An image in the one form that the native module takes."""
    pixels = np.ascontiguousarray(np.atleast_3d(np.asarray(image)))
    allowed = None if mask is None else np.ascontiguousarray(np.asarray(mask) != 0).view(np.uint8)
    return pixels, range, allowed
