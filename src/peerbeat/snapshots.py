"""Snapshots: the stored reports of a data directory, in the format that docs/updates.md specifies.

A render with nothing to do validates them, so the data libraries are imported lazily.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock
from pydantic import AwareDatetime, BaseModel, TypeAdapter
lazy import pandas as pd

from peerbeat.config import SETTINGS_KEYS, read_config
from peerbeat.errors import InputError
from peerbeat.inputs.files import DataFiles
from peerbeat.messages import suggest_name
from peerbeat.paths import add_to_gitignore, hash_file, write_files
from peerbeat.terminal import print_text
lazy from peerbeat.checks.coverage import check_removed_delistings, is_comparable
lazy from peerbeat.dataset import Dataset, History, Provenance
lazy from peerbeat.stats.returns import find_last_outcome_year

FORMAT_VERSION = 1
MANIFEST, PANEL = "snapshot.json", "usdata.parquet"
REPORT_FILES = ("results.json", "scores.csv", "handout.pdf")
_FILES = (PANEL, "study.yml", "provenance.json", *REPORT_FILES)


class NewerFormatError(InputError):
    """The snapshot's `format_version` is above FORMAT_VERSION."""


class Manifest(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    saved_at: AwareDatetime
    data_sha256: str  # of the original data files, without study.yml
    is_full_edition: bool
    ranking_year: int  # 0 with no ranking
    last_outcome_year: int  # the last year of accounts whose holding year had ended in these data
    files: dict[str, str | None]  # the SHA-256 of each, or None for a handout that was not rendered


@dataclass(frozen=True)
class Snapshot:
    name: str
    manifest: Manifest
    path: Path = field(repr=False)

    def read_results(self) -> dict[str, Any]:
        return json.loads((self.path / "results.json").read_bytes())


@dataclass(frozen=True)
class Catalog:
    """The snapshots that a report depends on. Its repr, which has no paths, is part of a cache key."""

    earlier: tuple[Snapshot, ...] = ()  # of other data files, the oldest first
    previous: Snapshot | None = None  # the one to compare with
    problems: tuple[str, ...] = ()
    data_sha256: str | None = None  # None if a render saves no snapshot
    source: Snapshot | None = None  # the data directory itself, if it is a snapshot

    @property
    def has_changes(self) -> bool:
        return bool(self.previous or (self.source and "changes" in self.source.read_results()))


def read_catalog(files: DataFiles, file_hashes: Mapping[str, str]) -> Catalog:
    """The snapshot of the current data is left out, so that saving it does not change the report."""
    if is_snapshot(files.directory):
        return Catalog(source=open_snapshot(files.directory))
    if not files.panel or not (config := read_config(files.study)).snapshots:
        return Catalog()
    study_label = files.study and files.get_label(files.study)
    hashes = sorted(value for label, value in file_hashes.items() if label != study_label)
    data_hash = hashlib.sha256("".join(hashes).encode()).hexdigest()
    paths, problems = _list_paths(files.directory / "snapshots"), []

    def open_or_skip(path: Path, verify_panel: bool) -> Snapshot | None:
        try:
            return open_snapshot(path, verify_panel)
        except InputError as error:
            problems.append(_warn_once(path, f"{error} It is skipped."))
            return None

    if config.compare_with and config.compare_with not in paths:
        advice = suggest_name(config.compare_with, list(paths)) if paths else "None has been saved yet."
        raise InputError(f"`compare_with` in study.yml names no snapshot in {files.directory}. {advice}")
    previous = open_snapshot(paths[config.compare_with]) if config.compare_with else None
    found = [open_or_skip(path, False) for name, path in paths.items() if not name.endswith(data_hash[:8])]
    earlier = sorted(filter(None, found), key=lambda snapshot: snapshot.manifest.saved_at)
    # Only the panel that is compared is read, so only that one is hashed.
    while earlier and not (previous := previous or open_or_skip(earlier[-1].path, True)):
        earlier.pop()
    return Catalog(tuple(earlier), previous, tuple(problems), data_hash)


def is_snapshot(directory: Path) -> bool:
    """One that has lost a file is still a snapshot: its panel alone would be read with other results."""
    names = (MANIFEST, "provenance.json", PANEL, "results.json", "scores.csv")
    exists = [(directory / name).exists() for name in names]
    return all(exists[:2]) or sum(exists) >= len(names) - 1


def open_snapshot(path: Path, verify_panel: bool = True) -> Snapshot:
    name = path.resolve().name.removeprefix(".")
    try:
        values = json.loads((path / MANIFEST).read_bytes())
        if values["format_version"] > FORMAT_VERSION:
            raise NewerFormatError(f"The snapshot {name} has a newer format. Upgrade peerbeat to open it.")
        manifest = Manifest.model_validate(values)
    except OSError, ValueError, LookupError, TypeError:
        raise InputError(f"The snapshot {name} is damaged: {MANIFEST} is missing or invalid.") from None
    for file in _FILES if verify_panel else _FILES[1:]:
        if hash_file(path / file) != manifest.files.get(file):
            raise InputError(f"The snapshot {name} is damaged: {file} is missing or was changed.")
    return Snapshot(name, manifest, path)


def load_snapshot(snapshot: Snapshot) -> Dataset:
    """The dataset as it was first read, with the findings that only the original files could show."""
    panel = pd.read_parquet(snapshot.path / PANEL)
    empty = [name for name in panel.select_dtypes(exclude="number") if panel[name].isna().all()]
    panel[empty] = panel[empty].astype("str").astype("category")  # Parquet loses their type
    provenance = TypeAdapter(Provenance).validate_json((snapshot.path / "provenance.json").read_bytes())
    history = History(stored_results=snapshot.read_results())
    return Dataset(panel, read_config(snapshot.path / "study.yml").build_settings(), provenance, history)


def add_history(dataset: Dataset, catalog: Catalog) -> Dataset:
    """Add the earlier rankings, the dataset to compare with, and the notes and findings on them."""
    notes, findings = catalog.problems, dataset.provenance.findings
    history = History(
        rankings={
            each.name: pd.read_csv(each.path / "scores.csv", dtype="str", keep_default_na=False)
            for each in catalog.earlier
            if each.manifest.ranking_year > each.manifest.last_outcome_year
        }
    )
    if catalog.previous:
        name, previous = catalog.previous.name, load_snapshot(catalog.previous)
        if is_comparable(previous.panel, dataset.panel):
            absent_firms, new_findings = check_removed_delistings(previous, dataset.panel)
            history = replace(history, since=name, previous=previous, absent_delisted_firms=absent_firms)
            findings += tuple(new_findings)
        else:
            notes += (f"The snapshot {name} is not compared: it shares too few firm-years with these data.",)
    provenance = replace(dataset.provenance, notes=dataset.provenance.notes + notes, findings=findings)
    return replace(dataset, provenance=provenance, history=history)


def save_snapshot(
    directory: Path, catalog: Catalog, site: Path, is_full_edition: bool, get_dataset: Callable[[], Dataset]
) -> str | None:
    """Store the report in `site` under the data `directory`. Return a line for the terminal, if any."""
    if not catalog.data_sha256:
        return None
    root, now, suffix = directory / "snapshots", datetime.now().astimezone(), catalog.data_sha256[:8]
    fields = {"saved_at": now, "data_sha256": catalog.data_sha256, "is_full_edition": is_full_edition}
    try:
        root.mkdir(exist_ok=True)
        with FileLock(root / ".lock"):
            add_to_gitignore(root, ["*"])
            paths = _list_paths(root)
            name = next((name for name in paths if name.endswith(suffix)), f"{now:%Y-%m-%d}-{suffix}")
            try:
                stored = open_snapshot(paths[name]).manifest if name in paths else None
            except NewerFormatError as error:
                return f"No snapshot was saved. {error}"
            except InputError as error:
                stored, _ = None, _warn_once(paths[name], f"{error} It is replaced.")
            if stored and all(hash_file(site / file) == stored.files.get(file) for file in REPORT_FILES):
                return None
            if stored and (reason := _find_reason_to_keep(name, stored, catalog, is_full_edition)):
                return f"Kept the snapshot {name} as it was, since {reason}."
            with _replace_directory(root / name) as staging:
                _write_snapshot(staging, get_dataset(), site, fields)
    except OSError as error:
        return f"No snapshot was saved, since {root} cannot be written: {error.strerror or error}."
    return f"Saved the snapshot {root / name}."


def _find_reason_to_keep(name: str, stored: Manifest, catalog: Catalog, is_full_edition: bool) -> str | None:
    if catalog.previous and catalog.previous.name == name:
        return "`compare_with` names it"
    later = [each.manifest for each in catalog.earlier if each.manifest.saved_at > stored.saved_at]
    if any(each.ranking_year > stored.ranking_year > 0 for each in later):
        return "later years have been rendered, and its ranking must not change with hindsight"
    return "it holds the full edition" if stored.is_full_edition and not is_full_edition else None


def _write_snapshot(directory: Path, dataset: Dataset, site: Path, fields: dict[str, Any]) -> None:
    files = {name: (site / name).read_bytes() for name in REPORT_FILES if (site / name).exists()}
    results = json.loads(files["results.json"])
    settings = {key: value for key, value in results["settings"].items() if key in SETTINGS_KEYS}
    files["study.yml"] = yaml.safe_dump(settings, sort_keys=False, encoding="utf-8", allow_unicode=True)
    files["provenance.json"] = TypeAdapter(Provenance).dump_json(dataset.provenance, indent=1)
    write_files(files, directory)
    dataset.panel.to_parquet(directory / PANEL, index=False)
    manifest = Manifest(
        ranking_year=results["ranking"]["year"] if results["ranking"] else 0,
        last_outcome_year=find_last_outcome_year(dataset.panel),
        files={name: hash_file(directory / name) for name in _FILES},
        **fields,
    )
    (directory / MANIFEST).write_text(manifest.model_dump_json(indent=1))


@contextmanager
def _replace_directory(target: Path) -> Iterator[Path]:
    """Yield a directory to fill, which then becomes `target`. The caller holds the lock.

    A directory cannot be renamed over another, so the old one first moves to a hidden name, where
    _list_paths finds it if the process is killed.
    """
    staging, backup = target.with_name(".new"), target.with_name(f".{target.name}")
    shutil.rmtree(staging, ignore_errors=True)
    try:
        yield staging
        for path in staging.iterdir():
            with path.open("r+b") as file:
                os.fsync(file)
        if target.exists():
            shutil.rmtree(backup, ignore_errors=True)
            target.rename(backup)
        staging.rename(target)
        shutil.rmtree(backup, ignore_errors=True)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _list_paths(root: Path) -> dict[str, Path]:
    """By name. A hidden backup sorts first, so it counts only where its snapshot is missing."""
    return {path.name.removeprefix("."): path for path in sorted(root.glob("*[0-9]-??-??-????????/"))}


@cache
def _warn_once(path: Path, message: str) -> str:
    print_text(f"peerbeat: {message}", to_stderr=True)
    return message
