"""The interface of the installed command, as lines of text that each state one fact."""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import tiepoint

SAMPLES = Path(__file__).parents[1] / "samples"

# A line of `--help` that begins a flag, such as `  -o, --output <FILE>` or `      --upright[=<false>]`.
FLAG = re.compile(r"^ {2,6}(?:(?P<short>-\w), )?(?P<long>--[\w-]+)(?P<values>\[=<\S+>\]|(?: <[^>]+>)*)")

# Command lines that between them print every key, by the name under which their keys are recorded.
JSON_RUNS = {
    "align": "align a.jpg b.jpg",
    "align without a model": "align a.jpg black.png --tilts=false",
    "colmap": "colmap . --database database.db --max-features 200",
    "completions": "completions bash",
    "detect": "detect a.jpg empty.png --output features/",
    "devices": "devices",
    "essential": "essential views.txt --camera 500,500,300,200",
    "flow": "flow a.jpg a.jpg --truth still.flo --confidence confidence.png",
    "fundamental": "fundamental points.txt --refuse=false",
    "homography": "homography points.txt",
    "match": "match a.jpg b.jpg",
    "pnp": "pnp scene.txt --camera 500,500,300,200",
    "pose": "pose a.jpg b.jpg --camera 500,500,300,200",
    "register": "register a.jpg a.jpg",
    "stitch": "stitch a.jpg b.jpg black.png",
    "warp": "warp a.jpg --by still.flo --output features/warped.png",
}


def describe() -> set[str]:
    return set(flags()) | set(json_keys())


def run(line: str, folder: str | None = None) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "tiepoint", *line.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False)


def flags() -> Iterator[str]:
    overview = run("--help").stdout
    yield from flags_in("tiepoint", overview)
    listed = overview.split("Commands:\n")[1].split("\n\n")[0]
    for subcommand in re.findall(r"^  (\w+)", listed, re.MULTILINE):
        if subcommand == "help":
            continue
        text = run(f"{subcommand} --help").stdout
        usage = text.split("Usage: ")[1].splitlines()[0]
        yield f"usage: {usage}"
        yield from flags_in(f"tiepoint {subcommand}", text)


def flags_in(command: str, text: str) -> Iterator[str]:
    for paragraph in re.split(r"\n(?= {2,6}-)", text.split("\nExample")[0]):
        flag = FLAG.match(paragraph)
        if flag is None:
            continue
        name = f"{command} {flag['long']}"
        values = flag["values"]
        if values.startswith("["):
            yield f"{name} takes no value, or one after ="
        else:
            yield f"{name} takes {values.count('<')} value(s)"
        if flag["short"]:
            yield f"{name} is also {flag['short']}"
        choices = values.strip(" <>").removesuffix(",...").split("|") if "|" in values else []
        if listed := re.search(r"\[possible values: (.*?)\]", " ".join(paragraph.split())):
            choices = listed[1].split(", ")
        for choice in choices:
            yield f"{name} takes {choice}"


def json_keys() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        for name, line in JSON_RUNS.items():
            done = run(f"{line} --json --device cpu", folder)
            yield f"tiepoint {name} ends with status {done.returncode}"
            for fact in shape_of(json.loads(done.stdout), ""):
                yield f"tiepoint {name} --json has {fact}"


def write_inputs(folder: Path) -> None:
    for name in ("a.jpg", "b.jpg"):
        shutil.copy(SAMPLES / name, folder)
    (folder / "empty.png").touch()
    height, width = tiepoint.read_image(SAMPLES / "a.jpg").shape[:2]
    tiepoint.write_image(folder / "black.png", np.zeros((64, 64), np.uint8))
    tiepoint.write_flow(folder / "still.flo", np.zeros((height, width, 2)))
    found = tiepoint.align(SAMPLES / "a.jpg", SAMPLES / "b.jpg", device="cpu")
    np.savetxt(folder / "points.txt", np.hstack([found.points_a, found.points_b]))
    scene = np.random.default_rng(0).uniform((-1, -1, 3), (1, 1, 5), (50, 3))
    views = [500 * (scene[:, :2] + shift) / scene[:, 2:] + (300, 200) for shift in (0, 0.5)]
    np.savetxt(folder / "views.txt", np.hstack(views))
    np.savetxt(folder / "scene.txt", np.hstack([views[1], scene]))


def shape_of(value: object, path: str) -> Iterator[str]:
    """Where a JSON value holds what, such as `.images[].features: int`."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield from shape_of(member, f"{path}.{key}")
    elif isinstance(value, list):
        for member in value:
            yield from shape_of(member, f"{path}[]")
    elif path == ".devices[].memory":
        # Whether it is a number or null depends on the machine.
        yield path
    else:
        yield f"{path}: {type(value).__name__}"
