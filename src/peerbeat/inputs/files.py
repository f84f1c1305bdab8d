"""Find, hash and download a data directory's files. An unchanged render runs this: no data library here."""

import glob
import re
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePath
lazy import http.client
lazy import tempfile
lazy from urllib.error import HTTPError
lazy from urllib.request import Request, urlopen

from peerbeat.config import read_config
from peerbeat.errors import InputError
from peerbeat.messages import format_examples
from peerbeat.paths import add_to_gitignore, hash_file
from peerbeat.schema import COURSE_FILES
from peerbeat.terminal import print_stage

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet", ".dta")
SUFFIXES = (*TABLE_SUFFIXES, ".gz", ".zip")
_DATA_SUFFIXES = {*SUFFIXES, ".xls", ".ods", ".rds", ".sav", ".sas7bdat", ".7z", ".bz2", ".xz"} - {".txt"}
MAX_BYTES = 2**30  # of a download, and of a file that must be unpacked into memory
TIMEOUT_SECONDS = 30.0
# What the course's own code sends. Common firewalls reject a request with less.
_REQUEST_HEADERS = {
    "User-Agent": "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/120.0.0.0 Safari/537.36",
    "Accept": "*/*",
}


@dataclass(frozen=True)
class DataFiles:
    directory: Path
    study: Path | None = None
    panel: tuple[Path, ...] = ()
    firms: tuple[Path, ...] = ()
    prices: tuple[Path, ...] = ()
    unread: tuple[Path, ...] = ()  # the other files that look like data

    @property
    def paths(self) -> list[Path]:
        """Every file that a load reads."""
        return list(dict.fromkeys(filter(None, [*self.panel, *self.firms, *self.prices, self.study])))

    def get_label(self, path: Path) -> str:
        """The file's published name: its relative path or, outside `directory`, its name and its role."""
        label, roles = path.name, {"panel": self.panel, "firms": self.firms, "prices": self.prices}
        if path.is_relative_to(self.directory) and ".." not in path.relative_to(self.directory).parts:
            label = path.relative_to(self.directory).as_posix()
        elif role := next((role for role, paths in roles.items() if path in paths), None):
            label += f" ({role}{f' {roles[role].index(path) + 1}' * (len(roles[role]) > 1)})"
        return label.encode(errors="backslashreplace").decode()  # a file's name need not be UTF-8


def find_files(directory: Path) -> DataFiles:
    """`panel` is empty only if the directory holds nothing that looks like data."""
    if not directory.exists():
        return DataFiles(directory)
    entries = _list_entries(directory)
    # Notepad may add .txt, and Windows hides it.
    studies = [path for path in entries if re.fullmatch(r"study\.ya?ml(\.txt)?", path.name.lower())]
    if len(studies) > 1:
        raise InputError(f"{studies[0].name} and {studies[1].name} both hold settings. Keep one.")
    study = next(iter(studies), None)
    config = read_config(study)
    prices = _expand_patterns(directory, config.prices.file if config.prices else (), "file", studies)
    firms = _expand_patterns(directory, config.firms, "firms", [*studies, *prices])
    default_lists = [path for path in entries if path.name.lower().startswith("usfirms.")]
    panel = _expand_patterns(directory, config.panel, "panel", [*studies, *prices, *(firms or default_lists)])
    panel = panel or _find_default(entries, "usdata", "panel")
    firms = firms or _find_default([path for path in entries if path not in panel], "usfirms", "firms")
    used = {*panel, *firms, *prices}
    for path in used:
        if not path.is_file():
            raise InputError(f"{path.name} is not a file, or links to one that is gone.")
    parents = {parent for path in used for parent in path.parents if ".." not in parent.parts}
    nested = [path for parent in parents if directory in parent.parents for path in _list_entries(parent)]
    unread = [path for path in {*entries, *nested} - used - parents if path.suffix.lower() in _DATA_SUFFIXES]
    unread = sorted(path for path in unread if path.name != "scores.csv")  # a snapshot holds the report's
    if not panel and (names := format_examples([path.name for path in (*unread, *firms, *prices)])):
        raise InputError(f"{directory} holds {names} but no panel. {_describe_naming('usdata', 'panel')}")
    return DataFiles(directory, study, panel, firms, prices, tuple(unread))


def hash_files(files: DataFiles) -> dict[str, str]:
    """The SHA-256 of each file that a load reads, by its label."""
    hashes = {}
    for path in files.paths:
        if not (digest := hash_file(path)):
            raise InputError(f"{path.name} cannot be read. Check its permissions, and close it elsewhere.")
        hashes[files.get_label(path)] = digest
    return hashes


def is_table_file(path: PurePath, suffixes: tuple[str, ...] = SUFFIXES) -> bool:
    """Excel's lock files start with a tilde, and those of LibreOffice, macOS and Spark with a dot."""
    return path.suffix.lower() in suffixes and not path.name.startswith(("~", "."))


def _list_entries(directory: Path) -> list[Path]:
    try:
        entries = sorted(path for path in directory.iterdir() if not path.name.startswith(("~", ".")))
    except OSError as error:
        raise InputError(f"{directory} cannot be read as a data directory: {error.strerror}.") from None
    return [path for path in entries if path.suffix.lower() == ".parquet" or not path.is_dir()]


def _expand_directory(path: Path) -> list[Path]:
    return sorted(filter(is_table_file, path.rglob("*"))) if path.is_dir() else [path]


def _expand_patterns(
    directory: Path, patterns: tuple[str, ...], key: str, taken: list[Path]
) -> tuple[Path, ...]:
    """A wildcard matches no snapshot, and none of the files that are `taken` for another role."""
    paths: list[Path] = []
    for pattern in patterns:
        if (path := directory / pattern).is_file():
            if path.suffix.lower() not in SUFFIXES:
                raise InputError(f"{path.name} is in a format that is not read. Use {', '.join(SUFFIXES)}.")
            matches = [path]
        else:
            names = [pattern] if path.is_dir() else glob.glob(pattern, root_dir=directory, recursive=True)  # noqa: PTH207
            found = {file for name in names for file in _expand_directory(directory / name)} - set(taken)
            matches = [
                file for file in found if is_table_file(file) and directory / "snapshots" not in file.parents
            ]
        if not matches:
            raise InputError(f"study.yml says `{key}: {pattern}`, but {directory} has no such file.")
        paths += sorted(matches)
    return tuple(dict.fromkeys(paths))


def _find_default(entries: list[Path], stem: str, key: str) -> tuple[Path, ...]:
    similar = [path for path in entries if path.name.lower().startswith(stem)]
    # A browser saves this year's download as "usdata (1).csv", beside last year's.
    pattern = rf"{stem}( ?\(\d+\))?(({'|'.join(map(re.escape, TABLE_SUFFIXES))})(\.gz|\.zip)?|\.zip)"
    candidates = [path for path in similar if re.fullmatch(pattern, path.name.lower())]
    # An archive is often left beside the file that was extracted from it.
    plain = [path for path in candidates if path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir()]
    if len(candidates := plain or candidates) > 1:
        raise InputError(
            f"{' and '.join(path.name for path in candidates)} could each be the file to read. "
            f"Keep one, or choose in study.yml with `{key}: {candidates[0].name}`."
        )
    if candidates and "(" not in candidates[0].name and (paths := _expand_directory(candidates[0])):
        return tuple(paths)
    if similar:
        raise InputError(f"{similar[0].name} is not read under that name. {_describe_naming(stem, key)}")
    return ()


def _describe_naming(stem: str, key: str) -> str:
    return (
        f"Save the file as {stem} with one of {', '.join(SUFFIXES)}, or name it under `{key}:` in study.yml."
    )


def fetch_course_files(directory: Path, base_url: str, overwrite: bool) -> list[Path]:
    """Save both files, or neither."""
    if not base_url.lower().startswith(("http://", "https://")):
        raise InputError(f"{base_url} is not a web address. Give one that starts with https://.")
    targets = [directory / name for name in COURSE_FILES]
    if not overwrite and (existing := [str(path) for path in targets if path.exists()]):
        raise InputError(f"Fetching would replace {' and '.join(existing)}. Add --force to allow that.")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        # Inside the directory, so that each move is a rename.
        with tempfile.TemporaryDirectory(prefix=".fetch-", dir=directory) as staging, ExitStack() as rollback:
            downloads = [Path(staging, name) for name in COURSE_FILES]
            for download, key in zip(downloads, ("firm", "empresa"), strict=True):
                _download_file(f"{base_url.rstrip('/')}/{download.name}", download, key)
            add_to_gitignore(directory, COURSE_FILES)
            for download, target in zip(downloads, targets, strict=True):
                if target.is_file():
                    rollback.callback(target.replace(download.with_suffix(".old")).replace, target)
                rollback.callback(download.replace(target).unlink)
            rollback.pop_all()
    except OSError as error:
        raise InputError(f"The files cannot be written to {directory}: {error.strerror}.") from None
    return targets


def _download_file(url: str, path: Path, key: str) -> None:
    """`key` is a column that the header must have. A flaw in the values is for `peerbeat check` to name."""
    try:
        request = Request(url, headers=_REQUEST_HEADERS)
        print_stage(f"Downloading {path.name}")
        with urlopen(request, timeout=TIMEOUT_SECONDS) as response:
            content = b"".join(islice(iter(lambda: response.read(2**20), b""), MAX_BYTES // 2**20))
            if response.length or len(content) == MAX_BYTES:
                raise ValueError("the connection closed before the end of the file, or it is over 1 GiB")
        if content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
            raise ValueError("the server sent a web page instead")
        if not re.search(rf'(?im)(^|[,;\t"\xbf]){key}[,;\t"]'.encode(), content[:10_000]):
            raise ValueError(f"the server did not send the course data: there is no column `{key}`")
    except (OSError, http.client.HTTPException, ValueError) as error:
        if isinstance(error, HTTPError):
            error.close()
        raise InputError(
            f"{url} could not be downloaded ({error}). Nothing was saved. Try again, or download "
            f"{' and '.join(COURSE_FILES)} in a browser and put them in the data directory."
        ) from None
    path.write_bytes(content)
