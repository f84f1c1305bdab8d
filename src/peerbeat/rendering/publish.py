"""Move finished files into the output directory, and say what changed.

A manifest there lists the files that peerbeat wrote. No other file is modified.
"""

import html
import json
import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from filelock import FileLock

from peerbeat.errors import InputError
from peerbeat.paths import add_to_gitignore, hash_file, list_files
from peerbeat.rendering.project import MANIFEST
from peerbeat.terminal import print_text

REPORT_FILES = ("index.html", "handout.pdf")
_STAGING = ".peerbeat-new"


def check_output_directory(output: Path, inputs: Iterable[Path], main_files: Sequence[str]) -> None:
    """Raise before the work any error that publish_files would raise after it."""
    if any(output.resolve() == directory.resolve() for directory in inputs):
        raise InputError(f"{output} holds the data or the book. Give --out a directory of its own.")
    existing = next(path for path in (output, *output.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{existing} is not a writable directory. Give --out another.")
    if (listed := _read_manifest(output)[1]) and not listed.keys() & main_files:
        raise InputError(f"A report and an export would replace each other in {output}. Give --out another.")
    _reject_unlisted_files(output, (*main_files, "results.json"))


def is_up_to_date(output: Path, key: str) -> bool:
    """Whether `output` holds the report for `key`, with no file missing, altered or left in staging."""
    written_key, hashes = _read_manifest(output)
    is_clean = (output / ".gitignore").exists() and not (output / _STAGING).exists()
    return written_key == key and is_clean and all(hash_file(output / x) == hashes[x] for x in hashes)


def publish_report(site: Path, output: Path, key: str | None = None) -> str:
    old, new = read_results(output), read_results(site)
    publish_files(site, output, key)
    warn_of_faults(new)
    written = [str(output / name) for name in REPORT_FILES if (site / name).exists()]
    return "\n".join([f"Wrote {' and '.join(written)}.", *describe_changes(old, new)])


def publish_files(source: Path, output: Path, key: str | None = None) -> None:
    files = list_files(source)
    try:
        output.mkdir(parents=True, exist_ok=True)
        with FileLock(output / ".peerbeat.lock"):
            _reject_unlisted_files(output, files)
            add_to_gitignore(output, [*files, ".peerbeat*"])
            try:
                _replace_files(files, output, key)
            finally:
                shutil.rmtree(output / _STAGING, ignore_errors=True)
    except OSError as error:
        raise InputError(f"{output} cannot be written: {error}.") from None


def delete_unused_figures(site: Path) -> None:
    """Quarto also copies the figures of blocks that this edition hides."""
    text = unquote(html.unescape("".join(x.read_text("utf-8", "replace") for x in site.rglob("*.html"))))
    for figure in list(site.glob("**/*_files/figure-*/*")):
        if figure.is_file() and "/".join(figure.parts[-3:]) not in text:
            figure.unlink()


def read_results(directory: Path) -> Any:
    with suppress(OSError, ValueError):
        return json.loads((directory / "results.json").read_bytes())


def warn_of_faults(results: Any) -> None:
    for fault in results["audit"].get("faults", []):
        print_text(f"peerbeat: the verdict is withheld. {fault}", to_stderr=True)
    for caution in results["audit"].get("cautions", []):
        print_text(f"peerbeat: caution. {caution}", to_stderr=True)


def describe_changes(old_results: Any, new_results: Any) -> list[str]:
    if old_results in (None, new_results):
        return []
    old, new = _format_headlines(old_results), _format_headlines(new_results)
    was, now = old.pop("Verdict").replace("_", " "), new.pop("Verdict").replace("_", " ")
    pairs = {name: (old.get(name, "absent"), new.get(name, "absent")) for name in new | old}
    changes = [f"  {name}: {before} -> {after}" for name, (before, after) in pairs.items() if before != after]
    verdict = f"The verdict is unchanged: {now}." if was == now else f"The verdict changed: {was} -> {now}."
    return ["Since the last render:" if changes else "No headline number moved.", *changes, verdict]


def _format_headlines(results: Any) -> dict[str, str]:
    data, baseline, audit = (results.get(key, {}) for key in ("data", "baseline", "audit"))
    points = {key: x * 100 for key, x in (audit.get("spread") or {}).items() if isinstance(x, float)}
    headlines = {
        "Rows": (data.get("rows"), ","),
        "Firms": (data.get("firms"), ","),
        "Last year": (data.get("last_year"), ""),
        "Firm-years in the sample": (baseline.get("n"), ","),
        **{f"Coefficient of {name}": (value, "z.3f") for name, value in baseline.get("coef", {}).items()},
        "Test AUC": (baseline.get("auc"), ".3f"),
        "Test accuracy": (baseline.get("accuracy"), ".1%"),
        "Audited Q5 - Q1, points a year": (points.get("mean"), "+z.1f"),
        "Its confidence interval's low end": (points.get("low"), "+z.1f"),
        "Its confidence interval's high end": (points.get("high"), "+z.1f"),
        "Verdict": (audit.get("verdict"), ""),
    }
    return {name: "undefined" if x is None else format(x, spec) for name, (x, spec) in headlines.items()}


def _replace_files(files: dict[str, Path], output: Path, key: str | None) -> None:
    _, old = _read_manifest(output)
    new = {name: hash_file(path) for name, path in files.items()}
    changed = [name for name in files if hash_file(output / name) != new[name]]
    # The PDF goes first: a viewer on Windows may hold it open, and then nothing should change.
    changed.sort(key=lambda name: not name.endswith(".pdf"))
    (staging := output / _STAGING).mkdir(exist_ok=True)
    for index, name in enumerate(changed):
        shutil.copyfile(files[name], staging / str(index))
    # Only renames follow. If they are interrupted, the next render may replace both sets of files.
    _write_manifest(output, None, old | new)
    for index, name in enumerate(changed):
        (output / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / str(index)).replace(output / name)
    for name in old.keys() - new.keys():
        (output / name).unlink(missing_ok=True)
        with suppress(OSError):
            os.removedirs((output / name).parent)  # stops at the first directory that is not empty
    _write_manifest(output, key, new)


def _reject_unlisted_files(output: Path, names: Iterable[str]) -> None:
    existing = [name for name in names if os.path.lexists(output / name)]
    _, listed = _read_manifest(output)  # second, since a concurrent render lists a file before it moves it
    if unlisted := [name for name in existing if name not in listed]:
        raise InputError(
            f"{output / unlisted[0]} was not written by peerbeat, and would be overwritten. "
            "Move it, or give --out another directory."
        )


def _read_manifest(output: Path) -> tuple[str | None, dict[str, str | None]]:
    try:
        manifest = json.loads((output / MANIFEST).read_bytes())
        key, hashes = manifest["key"], manifest["files"].items()
    except OSError, ValueError, KeyError, TypeError:
        return None, {}
    root = output.resolve()
    return key, {name: value for name, value in hashes if (output / name).resolve().is_relative_to(root)}


def _write_manifest(output: Path, key: str | None, hashes: dict[str, str | None]) -> None:
    (output / _STAGING / MANIFEST).write_text(json.dumps({"key": key, "files": hashes}, indent=1))
    (output / _STAGING / MANIFEST).replace(output / MANIFEST)
