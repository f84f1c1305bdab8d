"""One edition of a book: its source files, configuration and pages under the active profiles."""

import json
import os
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from peerbeat.errors import InputError
from peerbeat.paths import BOOK_SOURCE, HOOK, is_book, write_files

MANIFEST = ".peerbeat.json"
DRAFT = "_draft"
# Quarto reads these: one of the metadata-files in _quarto.yml, and two files of the profile `generated`.
EDITION_CONFIG = "_freeze/edition.yml"
GENERATED_CONFIG = "_quarto-generated.yml"
KERNEL_ENVIRONMENT = "_environment-generated"

_SHIPPED = (HOOK, KERNEL_ENVIRONMENT, "_quarto", "index.qmd", "chapters/", "theme/", "references.bib")
# Data, output and the rest of peerbeat's repository.
_NOT_SOURCES = {
    "data", "_freeze", DRAFT, GENERATED_CONFIG, "_book", "site_libs", "src", "tests", "docs", "benchmarks",
    "dist", "README.md", "LICENSE", "CHANGELOG.md", "Makefile", "pyproject.toml", "environment.yml",
}  # fmt: skip
# A directory that holds one of these is a report, an environment or a data directory.
_MARKER_FILES = (MANIFEST, "pyvenv.cfg", "conda-meta", "study.yml", "usdata.*")
# What an interrupted Quarto leaves next to a page.
_INTERMEDIATE_SUFFIXES = (".html", ".typ", ".pdf", ".quarto_ipynb")
# The options that Quarto's engines read, besides those under `execute`.
_ENGINE_OPTION = re.compile(
    r"fig-(format|width|height|dpi|asp)|echo|eval|output|warning|error|include|keep-hidden|jupyter|engine"
)


@dataclass(frozen=True)
class Book:
    directory: Path
    sources: dict[str, bytes]  # read once, so that an edit during a render cannot get the wrong cache key
    profiles: list[str]
    config: dict[str, Any]
    pages: dict[str, str]  # in reading order
    is_abridged: bool  # whether this edition omits some of the listed chapters

    def get_execution_options(self, page: str, output_format: str = "html") -> dict[str, Any]:
        parents = reversed(PurePosixPath(page).parents)
        names = [str(parent / f"_metadata.{suffix}") for parent in parents for suffix in ("yml", "yaml")]
        options: dict[str, Any] = {}
        for layer in (self.config, *(read_yaml(self.sources, name) for name in names)):
            for level in (layer, get_section(get_section(layer, "format"), output_format)):
                options |= {key: value for key, value in level.items() if _ENGINE_OPTION.fullmatch(key)}
                options |= get_section(level, "execute")
        return options

    @property
    def has_custom_scripts(self) -> bool:
        project = get_section(self.config, "project")
        scripts = _convert_to_list(project.get("pre-render")) + _convert_to_list(project.get("post-render"))
        return any(HOOK not in script for script in scripts)


def find_book() -> Path:
    return Path.cwd() if is_book(Path.cwd()) else BOOK_SOURCE


def read_book(directory: Path, profile: str | None = None, omitted_pages: Collection[str] = ()) -> Book:
    sources = read_sources(directory)
    if b"peerbeat.book" not in sources[HOOK]:
        raise InputError(
            f"{HOOK} does not call `peerbeat.book.run_hook`, so this book is from an earlier release. "
            'Run `peerbeat init NEW`, and follow "To upgrade" in the changelog.'
        )
    base = read_yaml(sources, "_quarto.yml")
    profiles = _parse_profiles(profile, sources, base)
    files = [f"_quarto-{name}.{suffix}" for name in reversed(profiles) for suffix in ("yml", "yaml")]
    layers = [read_yaml(sources, name) for name in _convert_to_list(base.get("metadata-files")) + files]
    config = reduce(_merge_configs, layers, base)
    listed = get_section(config, "book")
    chapters = _select_chapters(listed.get("chapters", []), config.get("parts"), omitted_pages)
    config["book"] = listed | {"chapters": chapters}
    pages = {name: _decode_source(sources, name) for name in _list_pages(config["book"])}
    for name in pages:
        if not (directory / name).is_file():
            raise InputError(f"The book lists {name}, which is not among its files. Correct the name.")
        if name != (normalized := Path(os.path.relpath(directory / name, directory)).as_posix()):
            raise InputError(f"The book lists {name}, which breaks Quarto's references. Write {normalized}.")
    return Book(directory, sources, profiles, config, pages, is_abridged=config["book"] != listed)


def read_sources(directory: Path) -> dict[str, bytes]:
    entries = [entry for entry in sorted(directory.iterdir()) if entry.name not in _NOT_SOURCES]
    paths = [path for entry in entries for path in _list_sources(entry)]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def copy_book(directory: Path) -> None:
    files = {name: data for name, data in read_sources(BOOK_SOURCE).items() if name.startswith(_SHIPPED)}
    files |= {name: (BOOK_SOURCE / name).read_bytes() for name in (".gitignore", "data/README.md")}
    if existing := [directory / name for name in files if os.path.lexists(directory / name)]:
        raise InputError(f"{existing[0]} exists, and init overwrites nothing. Choose a new directory.")
    write_files(files, directory)


def write_chapter_list(project: Path, abridged: Book | None) -> None:
    """Give Quarto the chapters of `abridged` or, if that is None, restore the full list.

    Quarto only appends to a list, so one layer of settings clears `book` and the next sets it again.
    """
    clearing = {"book": None, "validate-yaml": False} if abridged else {}
    setting = abridged and {"book": abridged.config["book"], "validate-yaml": True}
    for name, layer in ((GENERATED_CONFIG, setting), (EDITION_CONFIG, clearing)):
        content, path = json.dumps(layer, default=str).encode(), project / name
        if layer is None:
            path.unlink(missing_ok=True)
        elif not path.exists() or path.read_bytes() != content:  # any write restarts a preview
            write_files({name: content}, project)


def check_formats(book: Book, *requested: str) -> None:
    for name in (*book.config.get("format", []), *requested):
        if name not in ("html", "typst", "all", "default"):
            raise InputError(
                f"The format {name} is not supported: it would lose the book's tables and blocks. "
                "Use html for the website, or typst for the PDF."
            )


def read_yaml(sources: dict[str, bytes], name: str) -> dict[str, Any]:
    try:
        return yaml.safe_load(_decode_source(sources, name)) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not valid YAML: {error}") from None


def get_section(config: dict[str, Any], key: str) -> dict[str, Any]:
    return config[key] if isinstance(config.get(key), dict) else {}


def _list_sources(path: Path) -> Iterator[Path]:
    page = path.with_name(f"{path.stem.removesuffix('_files')}.qmd")
    is_intermediate = path.name.endswith("_files") or path.suffix.startswith(_INTERMEDIATE_SUFFIXES)
    if path.name.startswith((".", "__pycache__", "usdata.", "usfirms.")) or (
        is_intermediate and page.exists()
    ):
        return
    if path.is_file():
        yield path
    elif path.is_dir() and not any(any(path.glob(marker)) for marker in _MARKER_FILES):
        for entry in sorted(path.iterdir()):
            yield from _list_sources(entry)


def _decode_source(sources: dict[str, bytes], name: str) -> str:
    try:
        return sources.get(posixpath.normpath(name), b"").decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None


def _parse_profiles(profile: str | None, sources: dict[str, bytes], base: dict[str, Any]) -> list[str]:
    """Quarto ignores an unknown profile, so a misspelled `students` would publish the answers."""
    names = re.findall(r"[^ ,]+", profile or os.environ.get("QUARTO_PROFILE", ""))
    known = re.findall(r"^_quarto-(.+)\.ya?ml$", "\n".join(sources), re.MULTILINE)
    declared = re.findall(r"[\w.-]+", str(base.get("profile", "")))
    if unknown := [name for name in names if name not in known + declared]:
        raise InputError(f"There is no profile {unknown[0]}. This book has: {', '.join(known)}.")
    return [name for name in names if name != "generated"]


def _select_chapters(chapters: list[Any], part_count: int | None, omitted: Collection[str]) -> list[Any]:
    """The first `part_count` parts, or all if that is None, without the `omitted` pages or an empty part."""
    selected = []
    for entry in chapters:
        if isinstance(entry, dict) and "chapters" in entry:
            if nested := _select_chapters(entry["chapters"], None, omitted):
                selected.append(entry | {"chapters": nested})
            if part_count is not None and (part_count := part_count - 1) == 0:
                break
        elif not any(page in omitted for page in _list_pages(entry)):
            selected.append(entry)
    return selected


def _list_pages(node: Any) -> Iterator[str]:
    if isinstance(node, str) and re.search(r"\.(qmd|md|Rmd|ipynb|py)$", node):
        yield node
    elif isinstance(node, list):
        for item in node:
            yield from _list_pages(item)
    elif isinstance(node, dict):
        for key in ("part", "href", "file", "chapters", "references", "appendices"):
            yield from _list_pages(node.get(key))


def _merge_configs(old: Any, new: Any) -> Any:
    """As Quarto does: mappings key by key, and lists by concatenation."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merge_configs(old.get(key), value) for key, value in new.items()}
    return _convert_to_list(old) + _convert_to_list(new) if list in (type(old), type(new)) else new


def _convert_to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
