"""The one table of options, as Python and the command show it."""

import pydoc
import re
import subprocess
import sys
import typing
from pathlib import Path

import numpy as np
import pytest
import python_interface

import tiepoint

IMAGE = tiepoint.read_image(Path(__file__).parents[2] / "samples" / "a.jpg")[100:220, 150:310]


@pytest.mark.parametrize("switch", [True, 1, np.True_, np.int64(1)], ids=repr)
def test_a_switch_takes_any_kind_of_true(switch):
    features = tiepoint.detect(IMAGE, upright=switch, device="cpu")
    assert len(features) > 10
    assert not features.angle.any()


def test_a_value_of_the_wrong_type_is_refused_by_name():
    with pytest.raises(ValueError, match="upright must be true or false, got 2"):
        tiepoint.detect(IMAGE, upright=2, device="cpu")
    with pytest.raises(ValueError, match=r"levels must be a whole number, 0 or more, got 2\.5"):
        tiepoint.detect(IMAGE, levels=2.5, device="cpu")


def test_every_option_that_a_call_takes_is_in_its_help_and_its_types():
    facts = [
        re.fullmatch(r"(tiepoint[\w.]+).* has the option (\w+)", fact) for fact in python_interface.option_keywords()
    ]
    assert len(facts) > 500
    for path in {fact[1] for fact in facts}:
        call = pydoc.locate(path)
        function = call.__init__ if isinstance(call, type) else call
        hints = typing.get_type_hints(function)
        (keywords,) = typing.get_args(hints["options"])
        for option in {fact[2] for fact in facts if fact[1] == path} - set(function.__annotations__):
            assert option in keywords.__optional_keys__, path
            assert f" {option} (" in function.__doc__, path


MISUSE = """\
import tiepoint
tiepoint.detect("a.jpg", contrast=0.01, budget="spread", threads=2)
tiepoint.detect("a.jpg", contrats=0.01)
tiepoint.align("a.jpg", "b.jpg", budget="widest")
tiepoint.flow("a.jpg", "b.jpg", warps="many")
"""


def test_mypy_finds_a_wrong_option(tmp_path, monkeypatch):
    monkeypatch.setenv("MYPYPATH", str(Path(tiepoint.__file__).parents[1]))
    command = [sys.executable, "-m", "mypy", "--strict", "-c", MISUSE]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert re.findall(r"^<string>:(\d+): error", done.stdout, re.MULTILINE) == ["3", "4", "5"]


def flags_in_help(*arguments):
    text = subprocess.check_output([sys.executable, "-m", "tiepoint", *arguments], encoding="utf-8")
    assert max(map(len, text.splitlines())) <= 120
    return set(re.findall(r"^ {2,6}(?:-\w, )?(--[\w-]+)", text, re.MULTILINE)) - {"--help"}


@pytest.mark.parametrize("command", ["align", "colmap", "detect", "flow", "homography", "match"])
def test_short_help_has_the_common_options_and_long_help_all(command):
    common = flags_in_help(command, "-h")
    assert {"--device", "--json"} < common < flags_in_help(command, "--help")
    assert len(common) <= 13
    assert "--simd" not in common
