"""Errors against a known geometry, and their summary."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Points along each side of the grid on which two homographies are compared.
GRID_SIDE = 40


class Size(NamedTuple):
    width: float
    height: float


def homogeneous(points: Array) -> Array:
    return np.column_stack([points, np.ones(len(points))])


def transfer(homography: Array, points: Array) -> Array:
    u, v, w = homography @ homogeneous(points).T
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.column_stack([u / w, v / w])


def homography_error(found: Array | None, truth: Array, first: Size, second: Size) -> float:
    """The mean distance between where the two put the points of the first image that the second shows too."""
    if found is None:
        return np.inf
    columns = np.linspace(0, first.width - 1, GRID_SIDE)
    rows = np.linspace(0, first.height - 1, GRID_SIDE)
    grid = np.array([(x, y) for y in rows for x in columns])
    true_places = transfer(truth, grid)
    x, y = true_places.T
    is_shown = (x >= 0) & (x < second.width) & (y >= 0) & (y < second.height)
    distances = np.linalg.norm(transfer(found, grid) - true_places, axis=1)
    return float(np.nan_to_num(distances[is_shown].mean(), nan=np.inf, posinf=np.inf))


def fundamental_error(found: Array | None, first: Array, second: Array) -> float:
    """The mean distance of true pairs of points from their epipolar lines, in both images."""
    if found is None:
        return np.inf
    in_second = distances_to_lines(second, homogeneous(first) @ found.T)
    in_first = distances_to_lines(first, homogeneous(second) @ found)
    return float(np.nan_to_num(np.mean([in_first, in_second]), nan=np.inf, posinf=np.inf))


def distances_to_lines(points: Array, lines: Array) -> Array:
    residuals = np.abs(np.sum(homogeneous(points) * lines, axis=1))
    return np.asarray(residuals / np.linalg.norm(lines[:, :2], axis=1))


def area_under_recall(errors: Sequence[float], limit: float) -> float:
    """In percent, up to `limit`. A case counts towards the recall from its error on, so it adds limit − error."""
    return 100 * float(np.mean([max(limit - error, 0) for error in errors])) / limit


def cosines(first: Array, second: Array) -> Array:
    """Between the descriptors in each row of two tables."""
    first = first.astype(float)
    second = second.astype(float)
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return np.asarray(np.sum(first * second, axis=1) / lengths)
