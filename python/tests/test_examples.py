"""Runs the Python and shell examples of the README and the docs.

Each block runs alone, in an empty folder that holds `samples/`. After its language, the opening fence may say
`needs-cuda`, or `not-run:` and a reason.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import tiepoint

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?P<indent> *)```(?P<language>\w*) *(?P<marker>.*)\n(?P<code>(?s:.*?))^ *```$", re.MULTILINE)
INTERPRETERS = {"python": [sys.executable, "-c"], "sh": ["sh", "-e", "-c"]}
OTHER_LANGUAGES = ["json", "rust", "slang", "text", "toml"]


@dataclass
class Example:
    place: str
    language: str
    marker: str
    code: str


def examples_of(page):
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start()) + 1
        code = re.sub(f"(?m)^{block['indent']}", "", block["code"])
        yield Example(f"{page.name}:{line}", block["language"], block["marker"], code)


EXAMPLES = [example for page in PAGES for example in examples_of(page) if example.language in INTERPRETERS]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """One in which `python` and `tiepoint` are those under test."""
    programs = tmp_path_factory.mktemp("programs")
    python = shlex.quote(sys.executable)
    for name, command in {"python": python, "tiepoint": f"{python} -m tiepoint"}.items():
        (programs / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (programs / name).chmod(0o755)
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PATH": path, "PYTHONPATH": str(Path(tiepoint.__file__).parents[1])}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.place)
def test_an_example_runs(example, environment, tmp_path, request):
    if reason := re.fullmatch(r"not-run: (.+)", example.marker):
        pytest.skip(f"{example.place}: {reason[1]}")
    assert example.marker in ("", "needs-cuda")
    if example.marker == "needs-cuda":
        request.getfixturevalue("cuda_libraries")
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    # The README's first command builds the program that is under test.
    code = example.code.replace("cargo run --release --", "tiepoint")
    command = [*INTERPRETERS[example.language], code]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8", timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    assert not re.findall(r"\n\n {4,}(\S.*)", prose), "an indented block is not run; fence it"
    for example in examples_of(page):
        assert example.language in [*INTERPRETERS, *OTHER_LANGUAGES], example.place
        if example.language == "text":
            assert not re.search(r"\b(tiepoint|cargo|pip|python) \w|^import ", example.code), example.place
