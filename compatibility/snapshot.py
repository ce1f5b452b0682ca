"""Adds the present interfaces and files to what later versions must keep. `cargo xtask snapshot` runs it."""

from __future__ import annotations

from pathlib import Path

import command_interface
import python_interface
import rust_interface
import stored_files

import tiepoint

HERE = Path(__file__).parent


def add(path: Path, lines: set[str]) -> None:
    """Lines are never taken away."""
    old = set(path.read_text("utf-8").splitlines()) if path.exists() else set()
    path.write_text("".join(f"{line}\n" for line in sorted(old | lines)), "utf-8", newline="\n")
    print(f"{path.relative_to(HERE.parent)}: {len(lines - old)} new lines")


def main() -> None:
    add(HERE / "rust" / "interface.rs", rust_interface.describe(HERE.parent))
    add(HERE / "python.txt", python_interface.describe())
    add(HERE / "command.txt", command_interface.describe())
    folder = HERE / "files" / tiepoint.__version__
    if folder.exists():
        print(f"{folder.relative_to(HERE.parent)} exists, and is left as it is")
    else:
        stored_files.write(folder)


if __name__ == "__main__":
    main()
