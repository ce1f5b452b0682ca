"""The public Rust interface, as lines of Rust that compile for as long as it is kept.

The lines are made from rustdoc's JSON, whose format is unstable, and only at a release. Checking them takes no more
than `cargo check`, on any toolchain. They name each item by its public path, whichever private module holds it.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

Node: TypeAlias = dict[str, Any]

PACKAGES = ["tiepoint", "tiepoint-cli"]

# These traits cannot be named on a stable toolchain.
UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"}


def describe(checkout: Path) -> set[str]:
    """The lines for the packages of a checkout."""
    lines: set[str] = set()
    for package in PACKAGES:
        lines.update(Crate(rustdoc_json(checkout, package)).lines())
    return lines


def rustdoc_json(checkout: Path, package: str) -> Node:
    name = package.replace("-", "_")
    # This allows the unstable output on a stable toolchain, for this crate alone.
    environment = os.environ | {"RUSTC_BOOTSTRAP": name}
    command = ["cargo", "rustdoc", "--release", "--lib", "--package", package]
    command += ["--", "-Zunstable-options", "--output-format=json"]
    subprocess.run(command, cwd=checkout, env=environment, check=True)
    target = checkout / os.environ.get("CARGO_TARGET_DIR", "target")
    document: Node = json.loads((target / "doc" / f"{name}.json").read_text("utf-8"))
    return document


def tagged(node: Node | str) -> tuple[str, Any]:
    """The name and the content of a Rust enum's value in JSON."""
    if isinstance(node, str):
        return node, None
    ((tag, content),) = node.items()
    return tag, content


def angled(parts: list[str]) -> str:
    return f"<{', '.join(parts)}>" if parts else ""


@dataclass
class Scope:
    """What `Self` and a lifetime that is left out stand for."""

    self_type: str = "Self"
    elided: str = "'_"


@dataclass
class Generics:
    lifetimes: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    predicates: list[str] = field(default_factory=list)

    def parameters(self) -> str:
        return angled(self.lifetimes + self.types)

    def where(self) -> str:
        return f" where {', '.join(self.predicates)}" if self.predicates else ""


class Crate:
    def __init__(self, document: Node) -> None:
        self.document = document
        self.public_paths: dict[int, list[str]] = {}
        root = self.item(document["root"])
        self.find_paths(root, root["name"])

    def item(self, number: int) -> Node:
        found: Node = self.document["index"][str(number)]
        return found

    def find_paths(self, module: Node, prefix: str) -> None:
        """Follows the exports of a module, which a program names as `prefix`."""
        for number in module["inner"]["module"]["items"]:
            item = self.item(number)
            name = item["name"]
            if export := item["inner"].get("use"):
                if str(export["id"]) not in self.document["index"]:
                    continue  # It is `#[doc(hidden)]`.
                item = self.item(export["id"])
                name = export["name"]
                if export["is_glob"]:
                    self.find_paths(item, prefix)
                    continue
            if "module" in item["inner"]:
                self.find_paths(item, f"{prefix}::{name}")
            else:
                self.public_paths.setdefault(item["id"], []).append(f"{prefix}::{name}")

    # Types as source text.

    def path(self, node: Node, scope: Scope) -> str:
        return self.name(node["id"]) + self.arguments(node["args"], scope)

    def name(self, number: int) -> str:
        if number in self.public_paths:
            return self.public_paths[number][0]
        crate, *modules, name = self.document["paths"][str(number)]["path"]
        # The standard library defines its items in private modules below the public ones.
        if crate in ("core", "alloc", "std"):
            return f"std::{modules[0]}::{name}"
        return f"{crate}::{name}"

    def arguments(self, node: Node | None, scope: Scope) -> str:
        if node is None:
            return ""
        tag, content = tagged(node)
        if tag == "parenthesized":
            inputs = ", ".join(self.type(each, scope) for each in content["inputs"])
            return f"({inputs}){self.result(content['output'], scope)}"
        parts = [self.argument(each, scope) for each in content["args"]]
        for constraint in content["constraints"]:
            parts.append(f"{constraint['name']} = {self.type(constraint['binding']['equality']['type'], scope)}")
        return angled(parts)

    def argument(self, node: Node, scope: Scope) -> str:
        tag, content = tagged(node)
        if tag == "lifetime":
            return scope.elided if content == "'_" else str(content)
        if tag == "const":
            return str(content["expr"])
        return self.type(content, scope)

    def result(self, node: Node | None, scope: Scope) -> str:
        return "" if node is None else f" -> {self.type(node, scope)}"

    def bounds(self, nodes: list[Node], scope: Scope) -> str:
        parts = []
        for tag, content in map(tagged, nodes):
            if tag == "outlives":
                parts.append(scope.elided if content == "'_" else content)
            elif tag == "trait_bound":
                relaxed = "?" if content["modifier"] == "maybe" else ""
                parts.append(relaxed + self.path(content["trait"], scope))
        return " + ".join(parts)

    def type(self, node: Node, scope: Scope) -> str:
        tag, content = tagged(node)
        match tag:
            case "primitive":
                return str(content)
            case "generic":
                return scope.self_type if content == "Self" else str(content)
            case "resolved_path":
                return self.path(content, scope)
            case "tuple":
                return f"({' '.join(self.type(each, scope) + ',' for each in content)})"
            case "slice":
                return f"[{self.type(content, scope)}]"
            case "array":
                return f"[{self.type(content['type'], scope)}; {content['len']}]"
            case "borrowed_ref":
                lifetime = content["lifetime"] or scope.elided
                mutable = "mut " if content["is_mutable"] else ""
                return f"&{lifetime} {mutable}{self.type(content['type'], scope)}".replace("&'_ ", "&")
            case "impl_trait":
                return f"impl {self.bounds(content, scope)}"
            case "dyn_trait":
                return f"(dyn {' + '.join(self.path(each['trait'], scope) for each in content['traits'])})"
        raise NotImplementedError(f"a type of the kind {tag} cannot be written yet: {content}")

    def generics(self, nodes: list[Node], scope: Scope) -> Generics:
        """The parameters of an `impl` and of an item in it, as those of one free function."""
        found = Generics()
        for node in nodes:
            for parameter in node["params"]:
                tag, content = tagged(parameter["kind"])
                if tag == "lifetime":
                    found.lifetimes.append(parameter["name"])
                elif tag == "const":
                    found.types.append(f"const {parameter['name']}: {self.type(content['type'], scope)}")
                elif not content["is_synthetic"]:
                    found.types.append(f"{parameter['name']}: {self.bounds(content['bounds'], scope)}".rstrip(": "))
            for predicate in node["where_predicates"]:
                content = predicate["bound_predicate"]
                found.predicates.append(f"{self.type(content['type'], scope)}: {self.bounds(content['bounds'], scope)}")
        return found

    # Items as code that uses them.

    def lines(self) -> Iterator[str]:
        for number, paths in self.public_paths.items():
            for path in paths:
                for use in self.uses(self.item(number), path):
                    yield f"const _: () = {{ {use} }};"

    def uses(self, item: Node, path: str) -> Iterator[str]:
        tag, content = tagged(item["inner"])
        match tag:
            case "function":
                yield self.call(path, content, [], Scope())
            case "constant":
                yield f"const C: {self.type(content['type'], Scope())} = {path};"
            case "type_alias":
                yield self.alias(path, content)
            case "struct":
                yield from self.fields(path, item)
                yield from self.implementations(content["impls"])
            case "enum":
                yield from self.variants(path, item)
                yield from self.implementations(content["impls"])
            case "trait":
                yield from self.trait(path, content)
                yield from self.implementations(content["implementations"])
            case _:
                raise NotImplementedError(f"{path} is of the kind {tag}, which cannot be recorded yet")

    def call(self, path: str, function: Node, outer: list[Node], scope: Scope) -> str:
        """A function of the same signature that calls the one at `path`."""
        generics = self.generics([*outer, function["generics"]], scope)
        output_scope = scope
        parameters = []
        for index, (name, node) in enumerate(function["sig"]["inputs"]):
            input_scope = scope
            # What a method returns borrows from `self`. A free function must say so.
            if name == "self" and "borrowed_ref" in node:
                generics.lifetimes.append("'this")
                input_scope = output_scope = Scope(scope.self_type, "'this")
            parameters.append(f"a{index}: {self.type(node, input_scope)}")
        body = f"{path}({', '.join(f'a{index}' for index in range(len(parameters)))})"
        if function["header"]["is_unsafe"]:
            body = f"unsafe {{ {body} }}"
        keyword = "const fn" if function["header"]["is_const"] else "fn"
        result = self.result(function["sig"]["output"], output_scope)
        return f"{keyword} f{generics.parameters()}({', '.join(parameters)}){result}{generics.where()} {{ {body} }}"

    def named(self, path: str, generics: Node) -> tuple[str, str]:
        """The generic parameters of a type, and the type with them as its arguments."""
        names = [parameter["name"] for parameter in generics["params"]]
        return self.generics([generics], Scope()).parameters(), path + angled(names)

    def alias(self, path: str, alias: Node) -> str:
        parameters, own = self.named(path, alias["generics"])
        return f"fn f{parameters}(it: {own}) -> {self.type(alias['type'], Scope())} {{ it }}"

    def fields(self, path: str, item: Node) -> Iterator[str]:
        struct = item["inner"]["struct"]
        parameters, own = self.named(path, struct["generics"])
        tag, content = tagged(struct["kind"])
        # A private field is left out of a plain struct, and is null in a tuple struct.
        numbers = content["fields"] if tag == "plain" else content or []
        has_private_fields = content["has_stripped_fields"] if tag == "plain" else None in numbers
        fields = [self.item(number) for number in numbers if number is not None]
        for each in fields:
            wanted = self.type(each["inner"]["struct_field"], Scope(own))
            yield f"fn f{parameters}(it: &{own}) -> *const {wanted} {{ &raw const it.{each['name']} }}"
        if not has_private_fields and "non_exhaustive" not in item["attrs"]:
            pattern = ", ".join(f"{each['name']}: _" for each in fields)
            yield f"fn f{parameters}({path} {{ {pattern} }}: {own}) {{}}"

    def variants(self, path: str, item: Node) -> Iterator[str]:
        enum = item["inner"]["enum"]
        parameters, own = self.named(path, enum["generics"])
        variants = [self.item(number) for number in enum["variants"]]
        has_data = any(variant["inner"]["variant"]["kind"] != "plain" for variant in variants)
        discriminant = -1
        for variant in variants:
            name = f"{path}::{variant['name']}"
            tag, content = tagged(variant["inner"]["variant"]["kind"])
            numbers = content["fields"] if tag == "struct" else content or []
            types = {}
            for each in map(self.item, numbers):
                types[each["name"]] = self.type(each["inner"]["struct_field"], Scope(own))
            if "non_exhaustive" in variant["attrs"]:
                for member, wanted in types.items():
                    body = f"if let {name} {{ {member}: value, .. }} = it {{ let _: &{wanted} = value; }}"
                    yield f"fn f{parameters}(it: &{own}) {{ {body} }}"
            else:
                inputs = ", ".join(f"a{member}: {wanted}" for member, wanted in types.items())
                values = ", ".join(f"{member}: a{member}" for member in types)
                yield f"fn f{parameters}({inputs}) -> {own} {{ {name} {{ {values} }} }}"
            if not has_data:
                stated = variant["inner"]["variant"]["discriminant"]
                discriminant = discriminant + 1 if stated is None else int(stated["value"])
                yield f"assert!({name} as isize == {discriminant});"
        if "non_exhaustive" not in item["attrs"]:
            patterns = " | ".join(f"{path}::{variant['name']} {{ .. }}" for variant in variants)
            yield f"fn f{parameters}(it: {own}) {{ match it {{ {patterns} => {{}} }} }}"

    def implementations(self, numbers: list[int]) -> Iterator[str]:
        for number in numbers:
            block = self.item(number)["inner"]["impl"]
            if block["blanket_impl"] is not None or block["is_negative"]:
                continue
            if block["trait"] is None:
                yield from self.members(block)
            elif block["trait"]["path"].split("::")[-1] not in UNSTABLE_TRAITS:
                yield from self.trait_bound(block)

    def members(self, block: Node) -> Iterator[str]:
        generics = block["generics"]
        own = self.type(block["for"], Scope(elided="'own"))
        if "'own" in own:
            lifetime = {"name": "'own", "kind": {"lifetime": {}}}
            generics = generics | {"params": [lifetime, *generics["params"]]}
        for member in map(self.item, block["items"]):
            path = f"<{own}>::{member['name']}"
            tag, content = tagged(member["inner"])
            if tag == "function":
                yield self.call(path, content, [generics], Scope(own))
            else:
                yield f"const C: {self.type(content['type'], Scope(own))} = {path};"

    def trait_bound(self, block: Node) -> Iterator[str]:
        trait = block["trait"]
        is_ours = self.document["paths"][str(trait["id"])]["crate_id"] == 0
        if is_ours and trait["id"] not in self.public_paths:
            return
        # Every lifetime becomes 'static, so that the inner function needs no parameters of the outer one.
        scope = Scope(self.type(block["for"], Scope()))
        bound = self.path(trait, scope)
        for member in map(self.item, block["items"]):
            if associated := member["inner"].get("assoc_type"):
                equality = f"{member['name']} = {self.type(associated['type'], scope)}"
                bound = f"{bound[:-1]}, {equality}>" if bound.endswith(">") else f"{bound}<{equality}>"
        types = self.generics([block["generics"]], scope).types
        names = [each.split(":")[0] for each in types]
        where = Generics(predicates=[f"{name}: 'static" for name in names]).where()
        inner = f"fn has{angled([f'It: {bound}', *types])}(){where} {{}}"
        outer = f"fn f{angled(types)}(){where} {{ has::{angled([scope.self_type, *names])}() }}"
        yield re.sub(r"'\w+|(?<=&)(?!')", "'static ", f"{inner} {outer}").replace(" >", ">").replace("  ", " ")

    def trait(self, path: str, trait: Node) -> Iterator[str]:
        required = []
        for member in map(self.item, trait["items"]):
            function = member["inner"]["function"]
            caller = {"name": "It", "kind": {"type": {"is_synthetic": False, "bounds": []}}}
            outer = {"params": [caller], "where_predicates": []}
            call = self.call(f"<It as {path}>::{member['name']}", function, [outer], Scope("It"))
            yield re.sub(r"(?<=[< ])It(?=[,>])", f"It: {path}", call, count=1)
            if not function["has_body"]:
                required.append(self.method(member["name"], function))
        for bound in trait["bounds"]:
            number = bound.get("trait_bound", {}).get("trait", {}).get("id")
            is_sealed = number is not None and self.document["paths"].get(str(number), {"crate_id": 0})["crate_id"] == 0
            if not is_sealed:
                wanted = self.bounds([bound], Scope("It"))
                yield f"fn has<It: {wanted}>() {{}} fn f<It: {path}>() {{ has::<It>() }}"
        if not trait["bounds"]:
            yield f"struct Theirs; impl {path} for Theirs {{ {' '.join(required)} }}"
        if trait["is_dyn_compatible"]:
            yield f"fn f(_: &dyn {path}) {{}}"

    def method(self, name: str, function: Node) -> str:
        """A program's own implementation of a trait's method."""
        parameters = []
        for parameter, node in function["sig"]["inputs"]:
            parameters.append(f"{'self' if parameter == 'self' else '_'}: {self.type(node, Scope())}")
        result = self.result(function["sig"]["output"], Scope())
        return f"fn {name}({', '.join(parameters)}){result} {{ unimplemented!() }}"
