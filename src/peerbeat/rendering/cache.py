"""The user's cache of studies and executed pages: a directory for each key, validated by a checksum.

A key is a hash of the content of all inputs. No modification time or absolute path is part of it.
"""

import hashlib
import json
import os
import pickle
import platform
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import platformdirs
import psutil
from filelock import FileLock

from peerbeat.errors import BuildError, InputError
from peerbeat.paths import PACKAGE, RECORD, SMARKET, find_data, list_files
from peerbeat.terminal import print_stage
lazy from peerbeat.analysis.results import Study
lazy from peerbeat.analysis.study import run_study
lazy from peerbeat.config import read_config
lazy from peerbeat.inputs.files import find_files, hash_files
lazy from peerbeat.loading import load_directory
lazy from peerbeat.report.downloads import write_downloads
lazy from peerbeat.report.facts import describe_edition
lazy from peerbeat.simulation import is_simulator_output
lazy from peerbeat.snapshots import Catalog, read_catalog

CHECKSUM_FILE = "checksum.txt"
# Gives a kernel the key of its study, and the ID of the process that is computing it.
STUDY_VARIABLE = "PEERBEAT_STUDY"
# The pages that only some editions have, by the `when-meta` flag that is set where the page is present.
OPTIONAL_PAGES = frozendict(
    {"has-record": "chapters/12-record.qmd", "has-changes-page": "chapters/14-changes.qmd"}
)
# How many entries of each kind are kept for more than an hour after their last use.
_RETAINED_COUNTS = frozendict(studies=4, data=2, pages=160)
# Beyond this length only a file's size is checked, so that a large panel slows no page down.
_CHECKED_BYTES = 4_000_000


@dataclass(frozen=True)
class StudyInputs:
    directory: Path
    simulate_if_empty: bool
    file_hashes: dict[str, str]
    is_simulator_output: bool
    code_hash: str
    unread_files: tuple[str, ...]  # the data appendix names them
    omitted_pages: tuple[str, ...]  # those of OPTIONAL_PAGES that these data leave out
    catalog: Catalog

    @property
    def key(self) -> str:
        return compute_key(vars(self) | {"directory": None})


class _LazyFrames(dict[str, Any]):
    """A study's frames, each read from the cache on first access."""

    def __init__(self, entry: Path) -> None:
        self.entry = entry

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, pickle.loads((self.entry / f"{name}.pickle").read_bytes()))


def read_study_inputs(data_directory: Path | None) -> StudyInputs:
    directory, may_simulate = find_data(data_directory)
    files = find_files(directory)
    hashes, is_default = hash_files(files), may_simulate and not files.panel
    catalog = read_catalog(files, hashes)
    flags = {"has-record": read_config(files.study).record, "has-changes-page": catalog.has_changes}
    omitted_pages = tuple(page for flag, page in OPTIONAL_PAGES.items() if not flags[flag])
    unread = tuple(map(files.get_label, files.unread))
    is_verified = is_simulator_output(directory, hashes)
    return StudyInputs(
        directory, is_default, hashes, is_verified, hash_code(), unread, omitted_pages, catalog
    )


def ensure_study(inputs: StudyInputs) -> Path:
    """The entry that holds the study, its frames, edition.json and downloads/."""

    def write_study(entry: Path) -> None:
        print_stage("Reading the data and computing the study")
        dataset = load_directory(inputs.directory, inputs.simulate_if_empty)
        if hash_files(find_files(inputs.directory)) != inputs.file_hashes:
            raise InputError(f"The files in {inputs.directory} changed while they were read. Render again.")
        study = run_study(dataset)
        for name, value in {"study": replace(study, frames={}), **study.frames}.items():
            with (entry / f"{name}.pickle").open("wb") as file:
                pickle.dump(value, file)
        (entry / "edition.json").write_text(json.dumps(describe_edition(study)))
        (entry / "downloads").mkdir()
        write_downloads(study, entry / "downloads")

    return ensure_entry("studies", inputs.key, write_study)


def find_current_study() -> Path:
    """In a kernel: wait for the entry that STUDY_VARIABLE names, or else use the book's data."""
    if STUDY_VARIABLE not in os.environ:
        return ensure_study(read_study_inputs(None))
    key, render_pid = os.environ[STUDY_VARIABLE].split()
    while not has_valid_checksum(entry := get_cache_directory("studies") / key, key):
        if not psutil.pid_exists(int(render_pid)):
            raise BuildError("The render stopped before its study was ready.")
        time.sleep(0.05)
    return entry


def load_study(entry: Path) -> Study:
    return replace(pickle.loads((entry / "study.pickle").read_bytes()), frames=_LazyFrames(entry))


def compute_key(*parts: object) -> str:
    def serialize_value(value: object) -> str:
        if isinstance(value, bytes):  # git may check text out with either line ending
            return hashlib.sha256(value.replace(b"\r\n", b"\n")).hexdigest()
        return str(value)

    text = json.dumps(parts, sort_keys=True, default=serialize_value)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def list_code_files() -> dict[str, Path]:
    """The package and its public data."""
    files = list_files(PACKAGE) | list_files(RECORD) | {SMARKET.name: SMARKET}
    excluded = re.compile(r"^book_source/|__pycache__/|(^|/)\.|~$")
    return {name: path for name, path in files.items() if not excluded.search(name)}


def hash_code() -> str:
    requirements = [line for line in metadata.requires("peerbeat") or [] if "extra ==" not in line]
    versions = [metadata.version(re.split(r"[^\w.-]", line)[0]) for line in requirements]
    files = {name: path.read_bytes() for name, path in list_code_files().items()}
    return compute_key(files, versions, platform.python_version())


def get_cache_directory(kind: str) -> Path:
    root = Path(os.environ.get("PEERBEAT_CACHE") or platformdirs.user_cache_dir("peerbeat")).absolute()
    try:
        # Private: entries derive from licensed data, and loading a pickle runs its code.
        (root / kind).mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The cache {root} cannot be made: {error.strerror}. Set PEERBEAT_CACHE.") from None
    return root / kind


def lock_cache(kind: str, timeout: float = -1) -> FileLock:
    return FileLock(get_cache_directory(kind) / ".lock", timeout=timeout)


def has_valid_checksum(entry: Path, key: str) -> bool:
    with suppress(OSError):
        os.utime(entry)  # records the use for prune_cache
        return (entry / CHECKSUM_FILE).read_bytes().strip() == _compute_checksum(entry, key)
    return False


def store_entry(entry: Path, key: str, write: Callable[[Path], object]) -> Path:
    """Call `write` on the emptied `entry`, unless its checksum is valid. The caller holds the lock."""
    if not has_valid_checksum(entry, key):
        shutil.rmtree(entry, ignore_errors=True)
        entry.mkdir(parents=True)
        write(entry)
        (entry / CHECKSUM_FILE).write_bytes(_compute_checksum(entry, key) + b"\n")
    return entry


def ensure_entry(kind: str, key: str, write: Callable[[Path], object]) -> Path:
    with lock_cache(kind):
        return store_entry(get_cache_directory(kind) / key, key, write)


@contextmanager
def create_scratch_directory() -> Iterator[Path]:
    """A private temporary directory. Its lock tells prune_cache that its owner is alive."""
    with (
        tempfile.TemporaryDirectory(prefix="peerbeat-", ignore_cleanup_errors=True) as directory,
        FileLock(Path(directory, "lock")),
    ):
        Path(directory, "peerbeat-scratch").touch()
        yield Path(directory).resolve()


def prune_cache() -> None:
    """Remove old entries, and what a killed render or a full disk left: it may hold firm-level results."""
    for marker in Path(tempfile.gettempdir()).glob("peerbeat-*/peerbeat-scratch"):
        with suppress(OSError), FileLock(marker.with_name("lock"), timeout=0):
            shutil.rmtree(marker.parent)
    for kind, retained_count in _RETAINED_COUNTS.items():
        with suppress(OSError), lock_cache(kind, timeout=0):
            # Only keys, in case PEERBEAT_CACHE names a directory with other content.
            entries = get_cache_directory(kind).glob("[0-9a-f]" * 32)
            for index, entry in enumerate(sorted(entries, key=os.path.getmtime, reverse=True)):
                is_expired = index >= retained_count and time.time() - entry.stat().st_mtime > 3600
                if is_expired or not (entry / CHECKSUM_FILE).exists():
                    shutil.rmtree(entry)


def _compute_checksum(entry: Path, key: str) -> bytes:
    contents = {}
    for name, path in list_files(entry).items():
        with path.open("rb") as file:
            contents[name] = file.read(_CHECKED_BYTES), max(path.stat().st_size, _CHECKED_BYTES)
    contents.pop(CHECKSUM_FILE, None)
    return compute_key(key, contents).encode()
