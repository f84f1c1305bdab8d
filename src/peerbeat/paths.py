"""The locations of the package's files and the user's data, and helpers for directory trees."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

PACKAGE = Path(__file__).parent
# A wheel carries a copy of the book; in a checkout the book is the repository itself.
_PACKAGED_BOOK = PACKAGE / "book_source"
BOOK_SOURCE = _PACKAGED_BOOK if _PACKAGED_BOOK.is_dir() else PACKAGE.parent.parent
SMARKET = BOOK_SOURCE / "data" / "smarket" / "Smarket.csv"
RECORD = BOOK_SOURCE / "data" / "jkp"
PLACEBO = PACKAGE / "analysis" / "placebo.json"

HOOK = "_peerbeat.py"
# Passes `peerbeat render --data` to the hook and the kernels.
DATA_VARIABLE = "PEERBEAT_DATA"


def is_book(directory: Path) -> bool:
    return (directory / HOOK).is_file() and (directory / "_quarto.yml").is_file()


def find_data(directory: str | Path | None) -> tuple[Path, bool]:
    """The data directory, and whether the simulated market is the fallback if that has no panel."""
    if directory := directory or os.environ.get(DATA_VARIABLE):
        return Path(directory), False
    if is_book(Path.cwd()) or (Path("data").is_dir() and "QUARTO_PROJECT_ROOT" not in os.environ):
        return Path("data"), True
    # A chapter runs in its own directory, somewhere inside the book.
    return next(filter(is_book, Path.cwd().parents), Path()) / "data", True


def list_files(root: Path) -> dict[str, Path]:
    return {path.relative_to(root).as_posix(): path for path in sorted(root.rglob("*")) if path.is_file()}


def read_files(root: Path) -> dict[str, bytes]:
    return {name: path.read_bytes() for name, path in list_files(root).items()}


def write_files(files: Mapping[str, bytes], root: Path) -> None:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def hash_file(path: Path) -> str | None:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def add_to_gitignore(directory: Path, names: Iterable[str]) -> None:
    """Make git ignore these entries of `directory`, which may hold licensed data. Existing rules stay."""
    path = directory / ".gitignore"
    rules = path.read_bytes().splitlines() if path.exists() else [b"/.gitignore"]
    new_rules = {f"/{name.split('/')[0]}".encode() for name in names}.difference(rules)
    if new_rules:
        path.write_bytes(b"\n".join([*rules, *sorted(new_rules), b""]))
