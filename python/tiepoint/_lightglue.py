"""The input of LightGlue."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Keeps a descriptor of zeros from being divided by zero.
_SMALLEST_NORM = 1e-12


def to_unit_length(descriptors: NDArray[np.float32]) -> NDArray[np.float32]:
    """LightGlue wants it exactly, and descriptors that were rounded to bytes are only near it."""
    norms = np.linalg.norm(descriptors, axis=1, keepdims=True)
    return np.asarray(descriptors / np.maximum(norms, _SMALLEST_NORM))


def as_batch(arrays: dict[str, ArrayLike]) -> dict[str, Any]:
    """Each array as a batch of one: a PyTorch tensor, or a NumPy array where PyTorch is not installed."""
    try:
        convert = import_module("torch").from_numpy
    except ModuleNotFoundError:
        convert = np.asarray
    return {name: convert(np.array([array], np.float32)) for name, array in arrays.items()}
