"""Joining tiles into a mosaic, and photos into a panorama."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native, _options
from ._arguments import as_integer, as_path
from ._collection import OnProgress, check_progress
from ._detection import Method
from ._geometry import Points, as_points
from ._images import ImageLike, PathLike, prepare
from ._keywords import TABLES, Unpack, takes
from ._pictures import Picture

ImagesLike: TypeAlias = PathLike | Iterable[ImageLike]

_READ_OPTIONS = {row["name"] for row in TABLES["read"]}


class Link(NamedTuple):
    """Two images that were found to overlap."""

    first: int
    second: int
    error: float
    """How far the layout is from what the two say on their own, in pixels."""
    dropped: bool
    """Whether it was left out, because it contradicts the loops that it is part of."""


@dataclass(frozen=True, eq=False, repr=False)
class Mosaic:
    """Where images lie on one canvas. `print` it for a report."""

    placed: NDArray[np.bool_]
    """For each image, whether it is on the canvas."""
    names: list[str]
    """For each image, its file's name or its number."""
    model: str
    """The model that was asked for, or that was chosen."""
    projection: str
    """The surface of the canvas: "plane", "cylinder" or "sphere"."""
    shape: tuple[int, int]
    """The height and width of the canvas."""
    focal_lengths: NDArray[np.float64]
    """For each image of a turning camera, in pixels; else NaN."""
    links: list[Link]
    """The overlaps that the layout rests on."""
    groups: list[list[int]]
    """The images in groups that no link connects, the largest first. The others are placed only by their positions."""
    ambiguous: list[list[int]]
    """The pairs that fit in more than one way, and of which an image is left out."""
    _layout: _native.LayoutFields = field(kw_only=True)
    _images: list[_native._ImageSource] = field(kw_only=True)
    _reading: dict[str, object] = field(kw_only=True)
    _text: str = field(kw_only=True)

    def transform(self, index: int, points: ArrayLike) -> Points:
        """Where N × 2 points of the image `index` lie on the canvas."""
        return _native.mosaic_points(self._layout, as_integer(index, "index", least=0), as_points(points, "points"))

    @takes("render", "engine")
    def render(
        self,
        images: ImagesLike | None = None,
        *,
        progress: OnProgress | None = None,
        device: str = "auto",
        **options: Unpack[_options.Render],
    ) -> NDArray[Any]:
        """The picture, with the depth and the channels of the images.

        Args:
            images: Others to take in place of those that were stitched, such as another channel of the same tiles.
        """
        bands = self._render(images, None, progress, device, options)
        return bands[0] if len(bands) == 1 else np.dstack(bands)

    @takes("render", "engine")
    def save(
        self,
        path: PathLike,
        images: ImagesLike | None = None,
        *,
        progress: OnProgress | None = None,
        device: str = "auto",
        **options: Unpack[_options.Render],
    ) -> None:
        """Writes what `render` gives, whole or not at all. A large TIFF is written tile by tile."""
        self._render(images, as_path(path), progress, device, options)

    def save_positions(self, path: PathLike) -> None:
        """Writes Fiji's TileConfiguration.registered.txt."""
        _native.save_positions(self._layout, self.names, as_path(path))

    def draw(self) -> Picture:
        """The layout, with each link's error: from green at 0 to red at 2 px, and magenta if it was dropped."""
        return Picture(_native.draw_layout(self._layout, self.links))

    def _render(
        self,
        images: ImagesLike | None,
        path: PathLike | None,
        progress: OnProgress | None,
        device: str,
        options: Mapping[str, object],
    ) -> list[NDArray[Any]]:
        check_progress(progress)
        sources, reading = (self._images, self._reading) if images is None else (_sources(images), {})
        return _native.render_mosaic(self._layout, sources, path, progress, str(device), {**reading, **options})

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        canvas = f"{self.shape[1]} × {self.shape[0]}"
        return f"Mosaic({self.placed.sum()} of {len(self.placed)} images placed, {self.model}, {canvas})"


@takes("stitch", "sift", "surf", "aliked", "read", "engine")
def stitch(
    images: ImagesLike,
    positions: PathLike | ArrayLike | None = None,
    model: _options.MosaicModel = "auto",
    *,
    method: Method = "sift",
    progress: OnProgress | None = None,
    device: str = "auto",
    **options: Unpack[_options.Stitch],
) -> Mosaic:
    """Finds where images lie on one canvas. `render` or `save` of the result then makes the picture.

    Args:
        images: A folder, or paths and arrays in any order.
        positions: Roughly where each top-left pixel lies, in pixels: N × 2, Fiji's TileConfiguration.txt, or a table of
            name, x and y. Only the overlaps that they expect are then compared, and every image is placed.
        model: "turning" for a panorama, or the transform between images of a flat scene. "auto" takes the simplest
            that fits, and with positions a translation.
        method: The kind of feature: "sift", "gloh", "surf", "aliked" with LightGlue, or "sift+aliked" for both.
        progress: Called with the stage, how much of it is done, and its total.

    Raises:
        NoModelError: No two of the images overlap, as far as they tell.
    """
    check_progress(progress)
    sources = _sources(images)
    given = positions if positions is None or isinstance(positions, str | os.PathLike) else _as_list(positions)
    found = _native.stitch(sources, given, str(method), progress, str(device), {"model": model, **options})
    focal_lengths = np.array(found["focal_lengths"], float)
    return Mosaic(
        placed=~np.isnan(focal_lengths),
        names=found["names"],
        model=found["model"],
        projection=found["layout"]["projection"],
        shape=(found["size"][1], found["size"][0]),
        focal_lengths=np.where(found["model"] == "turning", focal_lengths, np.nan),
        links=[Link(*link) for link in found["links"]],
        groups=found["groups"],
        ambiguous=found["ambiguous"],
        _layout=found["layout"],
        _images=sources,
        _reading={name: value for name, value in options.items() if name in _READ_OPTIONS},
        _text=found["text"],
    )


def _sources(images: ImagesLike) -> list[_native._ImageSource]:
    if isinstance(images, str | os.PathLike):
        images = _native.image_files(images)
    return [
        os.path.abspath(image) if isinstance(image, str | os.PathLike) else prepare(image, name=f"images[{index}]")
        for index, image in enumerate(images)
    ]


def _as_list(positions: ArrayLike) -> list[list[float]]:
    return [[x, y] for x, y in as_points(positions, "positions").tolist()]
