"""The interface of each kernel, as Slang's reflection states it."""

from __future__ import annotations

import json
import re
import subprocess
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PACKAGES = Path(sysconfig.get_path("platlib"))
SLANGC = PACKAGES / "slangtorch" / "bin" / "slangc"

SCALAR_BYTES = {"uint32": 4, "int32": 4, "float32": 4, "uint64": 8, "int64": 8, "float64": 8}


@dataclass(frozen=True)
class Scalar:
    name: str

    @property
    def size(self) -> int:
        return SCALAR_BYTES[self.name]


@dataclass(frozen=True)
class Array:
    """An array, or a vector such as `float4`."""

    element: Type
    count: int

    @property
    def size(self) -> int:
        return self.element.size * self.count


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    offset: int


@dataclass(frozen=True)
class Struct:
    name: str
    fields: tuple[Field, ...]
    source: Path
    host: str | None
    """The path of the Rust type that `[Host]` names. Without it, one is generated."""

    @property
    def size(self) -> int:
        return sum(field.type.size for field in self.fields)


Type = Scalar | Array | Struct


@dataclass(frozen=True)
class Buffer:
    name: str
    element: Type
    is_written: bool


@dataclass(frozen=True)
class Kernel:
    name: str
    source: Path
    threads: tuple[int, ...]
    buffers: tuple[Buffer, ...]
    parameters: Struct
    arguments: str
    """The name of the Rust struct that holds its buffers and parameters."""
    occupancy: int | None
    cuda_body: Path | None
    """The CUDA C++ file that implements it, if the Slang entry point only declares it."""


def slangc(source: Path, *options: str) -> str:
    command = [str(SLANGC), str(source), *options]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    if result.returncode:
        raise SystemExit(result.stderr)
    return result.stdout


def included(source: Path) -> list[Path]:
    """`source`, and then every file that it includes."""
    files = [source]
    for name in re.findall(r'#include "(.+)"', source.read_text("utf-8")):
        files += included((source.parent / name).resolve())
    return files


def kernels_of(source: Path) -> list[Kernel]:
    if '[shader("compute")]' not in source.read_text("utf-8"):
        return []
    kernels = read_kernels(source, "cuda")
    if any(kernel.cuda_body is None for kernel in kernels):
        # Reading refuses padding, so both targets then have the one layout that Rust gives the same fields.
        read_kernels(source, "wgsl")
    return kernels


def read_kernels(source: Path, target: str) -> list[Kernel]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "reflection.json"
        slangc(source, "-target", target, "-no-codegen", "-reflection-json", str(report))
        entries = json.loads(report.read_text("utf-8"))["entryPoints"]
    return [read_kernel(entry, source) for entry in entries]


def read_kernel(entry: dict[str, Any], source: Path) -> Kernel:
    name = entry["name"]
    # Thread and group indices have no binding.
    *resources, last = [parameter for parameter in entry["parameters"] if "binding" in parameter]
    if last["type"]["kind"] != "struct" or any(each["type"]["kind"] != "resource" for each in resources):
        raise SystemExit(f"{source.name}: {name} must take structured buffers, and then one struct of parameters")
    parameters = read_struct(last["type"], source)
    cuda_body = attribute(entry, "CudaBody")
    return Kernel(
        name=name,
        source=source,
        threads=tuple(entry["threadGroupSize"]),
        buffers=tuple(read_buffer(resource, source) for resource in resources),
        parameters=parameters,
        arguments=attribute(entry, "Arguments") or name.title().replace("_", ""),
        occupancy=attribute(entry, "Occupancy"),
        cuda_body=source.parent / cuda_body if cuda_body else None,
    )


def read_buffer(resource: dict[str, Any], source: Path) -> Buffer:
    described = resource["type"]["resultType"]
    element = read_type(described, source)
    if described["sizes"][0]["value"] != element.size or element.size % described["sizes"][0]["alignment"]:
        raise SystemExit(f"{source.name}: the elements of {resource['name']} are padded; fill or reorder them")
    return Buffer(resource["name"], element, is_written=resource["type"].get("access") == "readWrite")


def read_type(described: dict[str, Any], source: Path) -> Type:
    kind = described["kind"]
    if kind == "struct":
        return read_struct(described, source)
    if kind == "scalar" and described["scalarType"] in SCALAR_BYTES:
        return Scalar(described["scalarType"])
    if kind not in ("array", "vector"):
        raise SystemExit(f"{source.name}: the host cannot pass a {described.get('scalarType', kind)}")
    element = read_type(described["elementType"], source)
    if described.get("uniformStride", element.size) != element.size:
        raise SystemExit(f"{source.name}: an array among parameters needs elements of a multiple of 16 bytes")
    return Array(element, described["elementCount"])


def read_struct(described: dict[str, Any], source: Path) -> Struct:
    name = described["name"]
    fields = []
    offset = 0
    for field in described["fields"]:
        if field["binding"]["offset"] != offset:
            raise SystemExit(f"{source.name}: there is padding before {name}.{field['name']}; put wider fields first")
        fields.append(Field(field["name"], read_type(field["type"], source), offset))
        offset += fields[-1].type.size
    declaring = next(file for file in included(source) if re.search(rf"\bstruct {name}\b", file.read_text("utf-8")))
    return Struct(name, tuple(fields), declaring, attribute(described, "Host"))


def attribute(described: dict[str, Any], name: str) -> Any:
    """The argument of one of the attributes of `device/attributes.slang`, or None."""
    for found in described.get("userAttribs", []):
        if found["name"] == name:
            return found["arguments"][0]
    return None


def structs_of(kernel: Kernel) -> list[Struct]:
    """The structs in a kernel's interface, each after those that it holds."""
    found: list[Struct] = []

    def visit(type_: Type) -> None:
        if isinstance(type_, Array):
            visit(type_.element)
        elif isinstance(type_, Struct) and type_ not in found:
            for field in type_.fields:
                visit(field.type)
            found.append(type_)

    for buffer in kernel.buffers:
        visit(buffer.element)
    visit(kernel.parameters)
    return found
