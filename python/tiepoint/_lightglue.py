"""Features as the input of LightGlue."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ._features import Features


def to_lightglue(features: Features) -> dict[str, Any]:
    """What `LightGlue(features="sift")` takes under "image0" or "image1": a batch of one image.

    The values are PyTorch tensors on the CPU, or NumPy arrays where PyTorch is not installed. Rows keep their order,
    so LightGlue's matches index `features`. Descriptors become unit RootSIFT, and `scales` is σ.
    """
    descriptors = features.descriptors
    if descriptors is None or features.kind != "sift" or features.normalization == "none":
        raise ValueError(f"LightGlue takes SIFT descriptors with root or plain normalization, not {features!r}")
    values = descriptors.astype(np.float32)
    if features.normalization == "plain":
        values = np.sqrt(values)
    arrays = {
        "keypoints": features.xy,
        "keypoint_scores": features.response,
        "descriptors": values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12),
        "scales": features.scale,
        "oris": features.angle,
        # Without a size LightGlue too falls back on the extent of the keypoints.
        "image_size": features.image_size or features.xy.max(axis=0, initial=0) + 1,
    }
    convert = import_module("torch").from_numpy if find_spec("torch") else np.asarray
    return {name: convert(np.array([array], np.float32)) for name, array in arrays.items()}
