from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "Coordinator",
    "CudaMemory",
    "FeatureStream",
    "Features",
    "Flow",
    "FlowSequence",
    "ImageFile",
    "Matches",
    "Pyramid",
    "__version__",
    "align",
    "align_features",
    "camera_from_colmap",
    "camera_from_exif",
    "camera_from_matrix",
    "colmap",
    "describe",
    "describe_camera",
    "detect",
    "devices",
    "draw_drift",
    "draw_epipolar_lines",
    "draw_keypoints",
    "draw_layout",
    "draw_matches",
    "draw_overlay",
    "encode_png",
    "find_absolute_pose",
    "find_model",
    "find_relative_pose",
    "flow",
    "flow_derivatives",
    "hessian_maps",
    "image_files",
    "match_descriptors",
    "match_guided",
    "match_lightglue",
    "match_many",
    "mosaic_points",
    "nearest_two",
    "option_tables",
    "passed_over",
    "pose",
    "project",
    "read_bands",
    "read_features",
    "read_flow",
    "read_image",
    "read_matches",
    "read_points",
    "register_frames",
    "release_memory",
    "render_mosaic",
    "run_colmap_task",
    "run_command",
    "save_positions",
    "save_registered",
    "save_transforms",
    "shared_features",
    "shared_flow",
    "shared_matches",
    "solve_seven_point",
    "start_profile",
    "stitch",
    "stop_profile",
    "triangulate",
    "undo_deformation",
    "unproject",
    "warp_by_flow",
    "warp_by_matrix",
    "warp_file",
    "write_features",
    "write_image",
]

__version__: str

_Path: TypeAlias = str | PathLike[str]
_Range: TypeAlias = tuple[float, float]
_Keywords: TypeAlias = Mapping[str, object]
_Matrix: TypeAlias = list[list[float]]
_Floats: TypeAlias = NDArray[np.float32]
_Doubles: TypeAlias = NDArray[np.float64]
_Picture: TypeAlias = NDArray[np.uint8]
_OnProgress: TypeAlias = Callable[[str, int, int], object]

def run_command(arguments: list[str]) -> int: ...

# Devices, options and timings.

@type_check_only
class DeviceFields(TypedDict):
    device: str
    name: str
    memory: int | None
    software: bool

@type_check_only
class OptionRow(TypedDict):
    name: str
    help: str
    annotation: str
    default: str
    range: str | None
    group: str
    is_common: bool

@type_check_only
class CallTimings(TypedDict):
    host: float
    device: float
    stages: dict[str, float]
    counts: dict[str, int]

def devices() -> list[DeviceFields]: ...
def passed_over() -> list[tuple[str, str]]: ...
def release_memory() -> int: ...
def option_tables() -> dict[str, list[OptionRow]]: ...
def start_profile(stages: bool) -> bool: ...
def stop_profile() -> list[CallTimings]: ...

# Images.

@type_check_only
class MarkedPixels(TypedDict):
    pixels: NDArray[Any]
    validity: NDArray[Any] | None
    no_data_value: float | None

@type_check_only
class ImageArgument(TypedDict):
    shape: tuple[int, int]
    range: _Range | None
    mask: NDArray[Any] | None

@type_check_only
class HostImage(MarkedPixels, ImageArgument): ...

@type_check_only
class CudaArgument(ImageArgument):
    capsule: object

@type_check_only
class FileArgument(ImageArgument):
    file: ImageFile

@final
class ImageFile:
    def __new__(cls, path: _Path, keywords: _Keywords) -> ImageFile: ...
    def shape(self) -> tuple[int, int]: ...
    def decode(self, device: str, keywords: _Keywords) -> MarkedPixels: ...

_AnyImage: TypeAlias = HostImage | FileArgument | CudaArgument

def read_bands(path: _Path, keywords: _Keywords) -> list[MarkedPixels]: ...
def read_image(path: _Path, keywords: _Keywords) -> MarkedPixels: ...
def write_image(path: _Path, image: HostImage) -> None: ...
def encode_png(image: HostImage) -> bytes: ...
def warp_by_matrix(
    image: HostImage,
    matrix: _Matrix,
    deformation: DeformationFields | None,
    size: tuple[int, int],
    device: str,
    keywords: _Keywords,
) -> NDArray[Any]: ...
def warp_file(
    files: _Keywords, matrix: _Matrix, deformation: DeformationFields | None, device: str, keywords: _Keywords
) -> None: ...
def warp_by_flow(image: HostImage, flow: _Floats, device: str, keywords: _Keywords) -> NDArray[Any]: ...

# Features.

@type_check_only
class GivenDescriptors(TypedDict):
    values: NDArray[Any]
    kind: str
    normalization: str

@type_check_only
class DescriptorLabels(TypedDict):
    kind: str
    normalization: str
    dimension: int
    element: str

@type_check_only
class HessianFields(TypedDict):
    dxx: _Floats
    dyy: _Floats
    dxy: _Floats
    response: _Floats
    step: int

@final
class Features:
    def __new__(
        cls,
        keypoints: _Floats,
        descriptors: GivenDescriptors | None,
        covariances: _Floats | None,
        image_size: tuple[int, int] | None,
        range: _Range | None,
    ) -> Features: ...
    def __len__(self) -> int: ...
    def keypoints(self) -> _Floats: ...
    def descriptors(self) -> NDArray[Any] | None: ...
    def covariances(self) -> _Floats | None: ...
    def labels(self) -> DescriptorLabels | None: ...
    def image_size(self) -> tuple[int, int] | None: ...
    def range(self) -> _Range | None: ...
    def select(self, rows: list[int]) -> Features: ...
    def with_root_floats(self) -> Features: ...

@final
class FeatureStream:
    def __new__(
        cls,
        images: Iterable[Any],
        prepare: Callable[[Any], _AnyImage],
        needs_decoding: bool,
        method: str,
        device: str,
        keywords: _Keywords,
    ) -> FeatureStream: ...
    def __iter__(self) -> FeatureStream: ...
    def __next__(self) -> Features: ...
    def close(self) -> None: ...

@final
class Pyramid:
    def __new__(cls, image: HostImage, method: str, device: str, keywords: _Keywords) -> Pyramid: ...
    def describe(self, keypoints: _Floats, has_angles: bool) -> Features: ...
    def describe_rectangles(self, rectangles: _Floats) -> Features: ...
    def octaves(self) -> range: ...
    def levels(self, layer: str, octave: int) -> NDArray[np.float32]: ...
    def draw(self, layer: str, features: Features | None) -> _Picture: ...

def detect(image: _AnyImage, method: str, device: str, keywords: _Keywords) -> Features: ...
def describe(
    image: HostImage, keypoints: _Floats, has_angles: bool, method: str, device: str, keywords: _Keywords
) -> Features: ...
def hessian_maps(image: HostImage, octave: int, interval: int, device: str, keywords: _Keywords) -> HessianFields: ...
def read_features(path: _Path, format: str | None) -> Features: ...
def write_features(path: _Path, features: Features, format: str | None) -> None: ...
def draw_keypoints(image: HostImage, features: Features) -> _Picture: ...

# Matching.

@type_check_only
class GuidingMatrix(TypedDict):
    matrix: _Matrix
    is_homography: bool
    threshold: float

@type_check_only
class NearestTwo(TypedDict):
    rows: NDArray[np.int64]
    distances: _Floats

@final
class Matches:
    def __new__(cls, pairs: NDArray[np.uint32], distances: _Floats, ratios: _Floats) -> Matches: ...
    def pairs(self) -> NDArray[np.int64]: ...
    def distances(self) -> _Floats: ...
    def ratios(self) -> _Floats: ...
    def save(self, path: _Path) -> None: ...
    def save_with_points(self, path: _Path, first: Features, second: Features) -> None: ...

_Descriptors: TypeAlias = Features | NDArray[Any]

def match_descriptors(first: _Descriptors, second: _Descriptors, device: str, keywords: _Keywords) -> Matches: ...
def match_lightglue(pairs: list[tuple[Features, Features]], device: str, keywords: _Keywords) -> list[Matches]: ...
def match_many(pairs: list[tuple[Features, Features]], device: str, keywords: _Keywords) -> list[Matches]: ...
def match_guided(
    first: Features, second: Features, guiding: GuidingMatrix | None, device: str, keywords: _Keywords
) -> Matches: ...
def nearest_two(first: _Descriptors, second: _Descriptors, device: str, keywords: _Keywords) -> NearestTwo: ...
def read_matches(path: _Path) -> Matches: ...
def draw_matches(
    image_a: HostImage, image_b: HostImage, points_a: _Doubles, points_b: _Doubles, homography: _Matrix | None
) -> _Picture: ...

# Geometry.

@type_check_only
class ModelFields(TypedDict):
    matrix: _Doubles
    inliers: NDArray[np.bool_]
    independent_inliers: int
    residual: float
    threshold: float
    iterations: int

@type_check_only
class DeformationFields(TypedDict):
    origin: tuple[float, float]
    spacing: float
    columns: int
    nodes: _Doubles

@type_check_only
class AlignmentFields(TypedDict):
    model: str
    rung: str
    uncertainty: float
    alternative: _Doubles | None
    map_shift: tuple[float, float] | None
    deformation: DeformationFields | None
    matrix: _Doubles
    points_a: _Doubles
    points_b: _Doubles
    independent_inliers: int
    residual: float
    refined: bool
    device: str

@type_check_only
class PointFields(TypedDict):
    first: _Doubles
    second: _Doubles

def find_model(
    first: _Doubles, second: _Doubles, quality: _Floats | None, transform: str | None, device: str, keywords: _Keywords
) -> ModelFields: ...
def solve_seven_point(first: _Doubles, second: _Doubles) -> list[_Matrix]: ...
def align(first: _AnyImage, second: _AnyImage, method: str, device: str, keywords: _Keywords) -> AlignmentFields: ...
def align_features(first: Features, second: Features, device: str, keywords: _Keywords) -> AlignmentFields: ...
def undo_deformation(deformation: DeformationFields, points: _Doubles) -> _Doubles: ...
def draw_overlay(
    image_a: HostImage, image_b: HostImage, matrix: _Matrix, deformation: DeformationFields | None, style: str
) -> NDArray[np.uint8]: ...
def read_points(path: _Path, keywords: _Keywords) -> PointFields: ...

# Cameras and poses.

@type_check_only
class CameraFields(TypedDict):
    model: str
    width: int | None
    height: int | None
    params: list[float]
    skew: float

@type_check_only
class CameraDescription(TypedDict):
    model: str
    matrix: _Matrix
    colmap_params: list[float]

@type_check_only
class PoseFields(TypedDict):
    rotation: _Doubles
    translation: _Doubles
    configuration: str
    inliers: NDArray[np.bool_]
    independent_inliers: int
    residual: float
    threshold: float
    iterations: int

@type_check_only
class TwoViewFields(TypedDict):
    pose: PoseFields
    first: _Doubles
    second: _Doubles

_Cameras: TypeAlias = tuple[CameraFields, CameraFields]
_Motion: TypeAlias = tuple[_Matrix, list[float]]

def describe_camera(camera: CameraFields) -> CameraDescription: ...
def camera_from_colmap(model: str, width: int, height: int, params: list[float]) -> CameraFields: ...
def camera_from_exif(path: _Path, keywords: _Keywords) -> CameraFields: ...
def camera_from_matrix(matrix: _Matrix, distortion: list[float], is_fisheye: bool) -> CameraFields: ...
def project(camera: CameraFields, points: _Doubles, is_strict: bool) -> _Doubles: ...
def unproject(camera: CameraFields, pixels: _Doubles, is_strict: bool) -> _Doubles: ...
def find_relative_pose(
    first: _Doubles, second: _Doubles, quality: _Floats | None, cameras: _Cameras, device: str, keywords: _Keywords
) -> PoseFields: ...
def find_absolute_pose(
    pixels: _Doubles, points: _Doubles, camera: CameraFields, device: str, keywords: _Keywords
) -> PoseFields: ...
def pose(
    first: _AnyImage, second: _AnyImage, cameras: _Cameras, method: str, device: str, keywords: _Keywords
) -> TwoViewFields: ...
def draw_epipolar_lines(
    images: tuple[HostImage, HostImage], cameras: _Cameras, motion: _Motion, first: _Doubles, second: _Doubles
) -> NDArray[np.uint8]: ...
def triangulate(
    first: _Doubles, second: _Doubles, cameras: _Cameras, motion: _Motion, device: str, keywords: _Keywords
) -> _Doubles: ...

# Flow.

@type_check_only
class FlowFields(TypedDict):
    vectors: _Floats
    range: _Range | None

@type_check_only
class Derivatives(TypedDict):
    ix: _Floats
    iy: _Floats
    it: _Floats

@final
class Flow:
    def __new__(cls, vectors: _Floats) -> Flow: ...
    @staticmethod
    def from_homography(width: int, height: int, homography: _Matrix) -> Flow: ...
    def save(self, path: _Path) -> None: ...
    def endpoint_error(self, truth: Flow) -> float: ...
    def consistent(self, backward: Flow) -> NDArray[np.bool_]: ...
    def draw(self, max_motion: float | None) -> _Picture: ...

@final
class FlowSequence:
    def __new__(cls, first: _AnyImage, device: str, keywords: _Keywords) -> FlowSequence: ...
    def next(self, frame: _AnyImage) -> FlowFields: ...

def flow(first: _AnyImage, second: _AnyImage, initial: Flow | None, device: str, keywords: _Keywords) -> FlowFields: ...
def flow_derivatives(first: HostImage, second: HostImage, device: str, keywords: _Keywords) -> Derivatives: ...
def read_flow(path: _Path) -> FlowFields: ...

# Results on a CUDA device.

@final
class CudaMemory:
    def ordinal(self) -> int: ...
    def capsule(self, offset: int, shape: list[int], strides: list[int], dtype: str, versioned: bool) -> Any: ...

@type_check_only
class SharedFeatures(TypedDict):
    xy: CudaMemory
    scale: CudaMemory
    angle: CudaMemory
    response: CudaMemory
    descriptors: CudaMemory | None

@type_check_only
class SharedMatches(TypedDict):
    count: int
    pairs: CudaMemory
    distance: CudaMemory
    ratio: CudaMemory

@type_check_only
class SharedFlow(TypedDict):
    vectors: CudaMemory
    width: int
    height: int

def shared_features(features: Features, device: str, keywords: _Keywords) -> SharedFeatures: ...
def shared_matches(first: Features, second: Features, device: str, keywords: _Keywords) -> SharedMatches: ...
def shared_flow(first: _AnyImage, second: _AnyImage, device: str, keywords: _Keywords) -> SharedFlow: ...

# Collections.

@type_check_only
class ColmapJob(TypedDict):
    folder: _Path
    database: _Path
    masks: _Path | None
    pair_list: _Path | None
    features: _Path | None
    matches: _Path | None
    camera_params: Sequence[float] | None
    folder_cameras: list[tuple[str, CameraFields]]
    method: str
    keywords: _Keywords

@type_check_only
class SummaryFields(TypedDict):
    images: int
    new_images: int
    skipped: dict[str, str]
    missing: list[str]
    missing_masks: list[str]
    pairing: str
    pairs: int
    new_pairs: int
    verified_pairs: int
    contradicted_pairs: int
    unmatched: list[str]
    groups: list[list[str]]
    _text: str
    _picture: _Picture

@final
class Coordinator:
    def __new__(cls, job: ColmapJob, pairs_per_task: int) -> Coordinator: ...
    def next_task(self) -> bytes | None: ...
    def accept(self, outcome: bytes, progress: _OnProgress | None) -> None: ...
    def finish(self) -> SummaryFields: ...
    def close(self) -> None: ...

def colmap(
    job: ColmapJob, devices: list[str], engine_keywords: _Keywords, progress: _OnProgress | None
) -> SummaryFields: ...
def run_colmap_task(task: bytes, device: str, keywords: _Keywords) -> bytes: ...

_FrameSource: TypeAlias = str | PathLike[str] | list[Any] | Iterator[HostImage]
_ImageSource: TypeAlias = str | PathLike[str] | HostImage

@type_check_only
class StackFields(TypedDict):
    matrices: list[list[list[float]] | None]
    size: Sequence[int]

def register_frames(
    source: _FrameSource,
    channel: int | None,
    count: int,
    progress: Callable[[str, int, int], object] | None,
    device: str,
    keywords: dict[str, object],
) -> tuple[StackFields, str]: ...
def save_registered(
    stack: StackFields,
    source: _FrameSource,
    path: str | PathLike[str],
    progress: Callable[[str, int, int], object] | None,
    device: str,
    keywords: dict[str, object],
) -> None: ...
def save_transforms(stack: StackFields, path: str | PathLike[str]) -> None: ...
def draw_drift(stack: StackFields) -> NDArray[np.uint8]: ...

@type_check_only
class LayoutFields(TypedDict):
    views: list[tuple[list[list[float]], float, list[int]] | None]
    projection: str
    scale: float

@type_check_only
class MosaicFields(TypedDict):
    layout: LayoutFields
    size: list[int]
    model: str
    focal_lengths: list[float | None]
    links: list[tuple[int, int, float, bool]]
    groups: list[list[int]]
    ambiguous: list[list[int]]
    names: list[str]
    text: str

def image_files(path: str | PathLike[str]) -> list[PathLike[str]]: ...
def stitch(
    sources: list[_ImageSource],
    positions: str | PathLike[str] | list[list[float]] | None,
    method: str,
    progress: Callable[[str, int, int], object] | None,
    device: str,
    keywords: dict[str, object],
) -> MosaicFields: ...
def render_mosaic(
    layout: LayoutFields,
    sources: list[_ImageSource],
    path: str | PathLike[str] | None,
    progress: Callable[[str, int, int], object] | None,
    device: str,
    keywords: dict[str, object],
) -> list[NDArray[Any]]: ...
def mosaic_points(layout: LayoutFields, image: int, points: NDArray[np.float64]) -> NDArray[np.float64]: ...
def save_positions(layout: LayoutFields, names: list[str], path: str | PathLike[str]) -> None: ...
def draw_layout(layout: LayoutFields, links: Sequence[tuple[int, int, float, bool]]) -> NDArray[np.uint8]: ...
