"""Images that another library holds on a CUDA device."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._images import Range, check_shape

_CUDA, _CUDA_MANAGED = 2, 13


def home_of(image: Any, device: object = "auto") -> str | None:
    """The CUDA device of an array, if it is on one and `device` allows that one."""
    if isinstance(image, np.ndarray) or not hasattr(image, "__dlpack_device__"):
        return None
    kind, ordinal = image.__dlpack_device__()
    home = f"cuda:{ordinal}"
    return home if kind in (_CUDA, _CUDA_MANAGED) and str(device) in ("auto", "cuda", home) else None


def borrow(image: Any, range: Range | None) -> tuple[Any, Range | None]:
    """An array in the form that the native module takes.

    Its producer makes the legacy default stream, number 1, wait for its own, and our streams then wait for that.
    """
    check_shape(tuple(image.shape))
    if getattr(image, "requires_grad", False):
        image = image.detach()
    return image.__dlpack__(stream=1), None if range is None else (range[0], range[1])
