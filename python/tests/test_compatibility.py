"""What the releases promised. The Rust interface is held by the crate in `compatibility/rust`."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import command_interface
import pytest
import python_interface
import stored_files

import tiepoint

SNAPSHOT = Path(__file__).parents[2] / "compatibility"
RELEASES = sorted((SNAPSHOT / "files").iterdir())
FILES = [
    pytest.param(release / name, expected, id=f"{release.name}/{name}")
    for release in RELEASES
    for name, expected in json.loads((release / "contents.json").read_text("utf-8")).items()
]
TABLES = ["cameras", "images", "keypoints", "descriptors", "matches", "two_view_geometries"]


@pytest.mark.parametrize(("name", "interface"), [("python.txt", python_interface), ("command.txt", command_interface)])
def test_nothing_is_taken_from_the_interface(name, interface):
    released = set((SNAPSHOT / name).read_text("utf-8").splitlines())
    assert len(released) > 100
    lost = sorted(released - interface.describe())
    assert not lost, "these no longer hold:\n" + "\n".join(lost)


@pytest.mark.parametrize(("path", "expected"), FILES)
def test_a_released_file_opens_whole(path, expected):
    found = stored_files.contents(stored_files.read(path))
    if isinstance(expected, dict):
        # A class may have gained attributes since.
        found = {name: found[name] for name in expected}
    assert found == expected


def rows_of(database):
    with closing(sqlite3.connect(database)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return {(table, row) for table in TABLES for row in connection.execute(f"SELECT * FROM {table}")}


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
@pytest.mark.parametrize(("name", "missing_photos"), [("complete.db", 0), ("interrupted.db", 1)])
def test_a_released_database_resumes_and_takes_a_new_photo(release, name, missing_photos, tmp_path):
    photos = stored_files.copy_photos(tmp_path / "photos")
    database = shutil.copy(release / name, tmp_path)
    options = stored_files.DATABASES[name]
    released_rows = rows_of(database)

    resumed = tiepoint.colmap(photos, database, device="cpu", **options)
    assert resumed.new_images == resumed.new_pairs == missing_photos
    assert resumed.groups == [["a.jpg", "b.jpg"]]

    tiepoint.write_image(photos / "c.png", tiepoint.read_image(photos / "a.jpg")[20:, 30:])
    grown = tiepoint.colmap(photos, database, device="cpu", **options)
    assert grown.new_images == 1
    assert grown.new_pairs == 2
    assert grown.verified_pairs == 3
    assert released_rows < rows_of(database)
