"""Results that stay on an NVIDIA GPU, for PyTorch, CuPy and any other reader of DLPack.

    features = tiepoint.cuda.detect(tensor)
    xy = torch.from_dlpack(features.xy)

Inputs may be CUDA arrays, on any stream, or anything that the plain calls take. Results are complete when a call
returns, so any stream may read them. They share tiepoint's memory and must not be written to.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from . import _features, _native, _tensors
from ._features import Features
from ._images import Range, prepare

__all__ = ["Array", "CudaFeatures", "CudaMatches", "detect", "flow", "match"]

_ENGINE_OPTIONS = "threads", "memory_budget", "simd"


class Array:
    """An array on the GPU. `torch.from_dlpack` and `cupy.from_dlpack` take it without a copy."""

    __slots__ = "_memory", "_offset", "_pitch", "dtype", "shape"

    def __init__(
        self, memory: _native.CudaMemory, shape: tuple[int, ...], dtype: str, offset: int = 0, pitch: int | None = None
    ) -> None:
        self._memory, self.shape, self.dtype, self._offset = memory, shape, np.dtype(dtype), offset
        self._pitch = pitch

    def _steps(self) -> list[int]:
        steps = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        return [self._pitch or steps[0], *steps[1:]]

    def __dlpack_device__(self) -> tuple[int, int]:
        return 2, self._memory.ordinal()

    def __dlpack__(
        self, *, stream: int | None = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("this array can only be shared where it is; copy it afterwards")
        code, size = "iuf".index(self.dtype.kind), self.dtype.itemsize
        return self._memory.capsule(self._offset * size, list(self.shape), self._steps(), code, 8 * size)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        shape = " × ".join(map(str, self.shape))
        return f"<tiepoint.cuda.Array: {shape} of {self.dtype} on cuda:{self._memory.ordinal()}>"


class CudaFeatures:
    """The arrays of `Features` on the GPU. `features` is the same set for all plain calls."""

    def __init__(self, features: Features, *, device: str = "cuda", **options: Any) -> None:
        self.features, self._device, self._options = features, str(device), options
        self._keypoints, self._descriptors = _native.share_features(features._native, self._device, options)

    def _column(self, index: int, *width: int) -> Array:
        return Array(self._keypoints, (len(self), *width), "f4", index, 6)

    @property
    def xy(self) -> Array:
        """N × 2 positions."""
        return self._column(0, 2)

    @property
    def scale(self) -> Array:
        """The Gaussian σ of each."""
        return self._column(2)

    @property
    def angle(self) -> Array:
        """Radians."""
        return self._column(3)

    @property
    def response(self) -> Array:
        """The detector's strength."""
        return self._column(4)

    @property
    def descriptors(self) -> Array | None:
        """N × D of uint8 or float32; None if they were turned off."""
        labels = self.features._native.labels()
        if labels is None or self._descriptors is None:
            return None
        return Array(self._descriptors, (len(self), labels[2]), "u1" if labels[3] == "u8" else "f4")

    def __len__(self) -> int:
        return len(self.features)

    def __repr__(self) -> str:
        return f"<CudaFeatures: {len(self)} on {self._device}>"


class CudaMatches(NamedTuple):
    """The arrays of `Matches` on the GPU."""

    pairs: Array
    distance: Array
    ratio: Array


def _engine_options(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in _ENGINE_OPTIONS if name in options}


def detect(image: Any, *, device: str = "cuda", **options: Any) -> CudaFeatures:
    """`tiepoint.detect`, with the result on the GPU that holds `image`, or else on `device`."""
    device = _tensors.home_of(image, device) or device
    return CudaFeatures(_features.detect(image, device=device, **options), device=device, **_engine_options(options))


def match(a: CudaFeatures, b: CudaFeatures, **options: Any) -> CudaMatches:
    """`tiepoint.match` with its `ratio`, `mutual` and `max_distance`, on the GPU that holds `a`."""
    if not (isinstance(a, CudaFeatures) and isinstance(b, CudaFeatures)):
        raise TypeError("tiepoint.cuda.match takes CudaFeatures; wrap other Features in CudaFeatures(features)")
    count, found = _native.match_cuda(a.features._native, b.features._native, a._device, a._options | options)
    return CudaMatches(
        Array(found[0], (count, 2), "i8"), Array(found[1], (count,), "f4"), Array(found[2], (count,), "f4")
    )


def flow(image_a: Any, image_b: Any, *, range: Range | None = None, device: str = "cuda", **options: Any) -> Array:
    """`tiepoint.flow` without `initial`, as H × W × 2 on the GPU that holds the frames, or else on `device`."""
    home = _tensors.home_of(image_a, device)
    if home and _tensors.home_of(image_b, home):
        found = _native.flow_cuda((_tensors.borrow(image_a, range), _tensors.borrow(image_b, range)), home, options)
    else:
        found = _native.flow((prepare(image_a, range), prepare(image_b, range)), None, home or str(device), options)
    memory, height, width = _native.share_flow(found, home or str(device), _engine_options(options))
    return Array(memory, (height, width, 2), "f4")
