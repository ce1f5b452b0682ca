from typing import Any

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
