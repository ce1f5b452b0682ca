"""The public interface of the installed Python package, as lines of text that each state one fact."""

from __future__ import annotations

import dataclasses
import inspect
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from importlib import import_module
from typing import Any

import numpy as np

import tiepoint

MODULES = ["tiepoint", "tiepoint.cuda", "tiepoint.cv2", "tiepoint.distributed"]

# The special methods that programs call without naming them.
PROTOCOLS = ["__array__", "__dlpack__", "__dlpack_device__", "__getitem__", "__len__"]


def describe() -> set[str]:
    lines = set(option_keywords())
    for name in MODULES:
        lines.update(module_facts(name))
    return lines


def is_ours(value: object) -> bool:
    return str(getattr(value, "__module__", "")).startswith("tiepoint")


def module_facts(module_name: str) -> Iterator[str]:
    module = import_module(module_name)
    for name in module.__all__:
        path = f"{module_name}.{name}"
        value = getattr(module, name)
        yield f"{path} exists"
        if inspect.isclass(value) and is_ours(value):
            yield from class_facts(path, value)
        elif inspect.isroutine(value):
            yield from signature_facts(path, value)
    for name, value in vars(module).items():
        if name[0].isupper() and type(value) is int:
            yield f"{module_name}.{name} is {value}"


def class_facts(path: str, cls: type) -> Iterator[str]:
    for base in cls.__mro__[1:-1]:
        if not is_ours(base) and base.__name__ != "Generic":
            yield f"{path} derives from {base.__name__}"
    if not issubclass(cls, Exception):
        yield from signature_facts(path, cls)
    members: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        if is_ours(base):
            members |= dict.fromkeys(inspect.get_annotations(base)) | dict(vars(base))
    if dataclasses.is_dataclass(cls):
        members |= dict.fromkeys(field.name for field in dataclasses.fields(cls))
    for name, member in members.items():
        if name.startswith("_") and name not in PROTOCOLS:
            continue
        if isinstance(member, cached_property) or not inspect.isroutine(member):
            yield f"{path}.{name} is an attribute"
        else:
            yield f"{path}.{name} is a method"
            if name not in PROTOCOLS:
                yield from signature_facts(f"{path}.{name}", getattr(cls, name))


def signature_facts(path: str, function: Callable[..., object]) -> Iterator[str]:
    required = []
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, parameter in enumerate(parameters):
        if parameter.name.startswith("_"):
            continue
        if parameter.kind is parameter.VAR_POSITIONAL:
            yield f"{path} takes further arguments"
            continue
        if parameter.kind is parameter.VAR_KEYWORD:
            yield f"{path} takes further keywords"
            continue
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            yield f"{path} takes {parameter.name}="
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{path} takes {parameter.name} at position {position}"
        if parameter.default is parameter.empty:
            required.append(parameter.name)
        else:
            yield f"{path} has the default {parameter.name}={parameter.default!r}"
    yield f"{path} needs only ({', '.join(required)})"


def option_keywords() -> Iterator[str]:
    """The keywords behind `**options`, which a call lists when it is given one that it does not know."""
    with tempfile.TemporaryDirectory() as folder:
        for path, call in calls_with_options(folder).items():
            try:
                call(device="cpu", no_such_option=0)
            except TypeError as refusal:
                names = str(refusal).split("the options are ")[1]
            else:
                raise AssertionError(f"{path} took a keyword that does not exist")
            for name in names.split(", "):
                yield f"tiepoint.{path} has the option {name}"


def calls_with_options(folder: str) -> dict[str, Callable[..., object]]:
    image = np.zeros((32, 32), np.uint8)
    points = np.zeros((8, 2))
    features = tiepoint.Features(points, descriptors=np.ones((8, 128), np.uint8))
    calls: dict[str, Callable[..., object]] = {
        "Pyramid": partial(tiepoint.Pyramid, image),
        "find_fundamental": partial(tiepoint.find_fundamental, points, points),
        "find_homography": partial(tiepoint.find_homography, points, points),
        "flow": partial(tiepoint.flow, image, image),
        "flow_derivatives": partial(tiepoint.flow_derivatives, image, image),
        "flow_sequence": lambda **options: list(tiepoint.flow_sequence([image], **options)),
        "hessian_maps": partial(tiepoint.hessian_maps, image),
        "match": partial(tiepoint.match, features, features),
        "match(stereo)": partial(tiepoint.match, features, features, stereo=True),
        "match_many": partial(tiepoint.match_many, [(features, features)]),
        "nearest_two": partial(tiepoint.nearest_two, features, features),
        "warp": partial(tiepoint.warp, image, np.eye(3)),
        "cuda.CudaFeatures": partial(tiepoint.cuda.CudaFeatures, features),
        "cuda.flow": partial(tiepoint.cuda.flow, image, image),
    }
    with_method: dict[str, Callable[..., object]] = {
        "align": partial(tiepoint.align, image, image),
        "colmap": partial(tiepoint.colmap, folder, f"{folder}/database.db"),
        "cuda.detect": partial(tiepoint.cuda.detect, image),
        "describe": partial(tiepoint.describe, image, points, 2),
        "detect": partial(tiepoint.detect, image),
        "detect_many": lambda **options: list(tiepoint.detect_many([image], **options)),
    }
    for path, call in with_method.items():
        for method in ("sift", "gloh", "surf"):
            calls[f"{path}({method})"] = partial(call, method=method)
    return calls
