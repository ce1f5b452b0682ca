from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._images import PathLike, Prepared

def align(
    images: tuple[Prepared, Prepared], method: str, device: str, keywords: dict[str, object]
) -> tuple[list[list[float]], NDArray[np.float64], NDArray[np.float64], int, float, bool, str]: ...
def find_model(
    points: tuple[NDArray[np.float64], NDArray[np.float64]],
    quality: NDArray[np.float32] | None,
    model: str | None,
    device: str,
    keywords: dict[str, object],
) -> tuple[list[list[float]], NDArray[np.bool_], int, float, float, int]: ...
def read_points(path: PathLike, keywords: dict[str, object]) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
def warp_by_matrix(
    image: Prepared, matrix: list[list[float]], size: tuple[int, int], device: str, keywords: dict[str, object]
) -> NDArray[Any]: ...
def warp_by_flow(
    image: Prepared, flow: NDArray[np.float32], device: str, keywords: dict[str, object]
) -> NDArray[Any]: ...

_ColmapJob: TypeAlias = tuple[PathLike, PathLike, PathLike | None, PathLike | None, Sequence[float] | None, str]

def colmap(
    job: _ColmapJob,
    devices: list[str],
    limits: dict[str, object],
    progress: Callable[[str, int, int], object] | None,
    keywords: dict[str, object],
) -> dict[str, Any]: ...
def run_colmap_task(task: bytes, device: str, limits: dict[str, object]) -> bytes: ...

class Coordinator:
    def __init__(self, job: _ColmapJob, pairs_per_task: int, keywords: dict[str, object]) -> None: ...
    def next_task(self) -> bytes | None: ...
    def accept(self, outcome: bytes) -> tuple[str, int, int]: ...
    def finish(self) -> dict[str, Any]: ...
    def close(self) -> None: ...
