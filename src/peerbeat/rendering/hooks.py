"""The steps before and after plain `quarto render`, `preview` and `publish`, run in the book's directory."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from peerbeat.errors import BuildError
from peerbeat.paths import add_to_gitignore
from peerbeat.rendering import cache, project, publish
from peerbeat.rendering.execute import ensure_pages, prepare_project
from peerbeat.rendering.project import DRAFT
from peerbeat.rendering.render import CALLER_VARIABLE, read_edition, save_snapshot, write_downloads
from peerbeat.terminal import run_command

_OUTPUT = Path("_book")
# The study's key, the profiles, and the ID of the Quarto process that is writing the draft.
_DRAFT_STATE = Path("_freeze/draft.txt")
_DOWNLOADS = ("results.json", "scores.csv", "workshop.ipynb", "Smarket.csv", "Smarket-LICENSE.txt")


def main() -> None:
    # On Windows a Python launcher may be the direct parent.
    quarto = next(parent for parent in psutil.Process().parents() if parent.name()[:2].lower() != "py")
    hook = {"before": _run_pre_render, "after": _run_post_render}[sys.argv[1]]
    sys.exit(run_command(lambda: hook(quarto, Path(os.environ["QUARTO_PROJECT_OUTPUT_DIR"]))))


def parse_quarto_arguments(command_line: list[str]) -> tuple[str, list[str]]:
    """Quarto's subcommand, and the formats given with `--to`."""
    pairs = list(pairwise(part for argument in command_line for part in argument.split("=", 1)))
    words = [word for previous, word in pairs if previous != "--profile"]
    command = next((word for word in words if word in ("render", "preview", "publish")), "render")
    return command, [*value.split(",") for option, value in pairs if option in ("--to", "-t")]


def _run_pre_render(quarto: psutil.Process, draft: Path) -> None:
    """Replace Quarto's frozen results, which it validates by a page's text alone, with current ones."""
    command, formats = parse_quarto_arguments(quarto.cmdline())
    if command == "preview":
        null = subprocess.DEVNULL
        subprocess.Popen(
            [sys.executable, "-m", __name__, str(quarto.pid)], stdin=null, stdout=null, stderr=null
        )
    elif command == "publish":  # which would also upload what another edition left in the draft
        shutil.rmtree(DRAFT, ignore_errors=True)
    book, inputs = read_edition(None, None)
    project.check_formats(book, *formats)
    edition = [inputs.key, ",".join(book.profiles)]
    if not _DRAFT_STATE.exists() or _DRAFT_STATE.read_text().splitlines()[:2] != edition:
        # A preview renders each page on request, but would serve these from another edition.
        for name in ("handout.pdf", "search.json"):
            Path(DRAFT, name).unlink(missing_ok=True)
    _DRAFT_STATE.parent.mkdir(exist_ok=True)
    _DRAFT_STATE.write_text("\n".join([*edition, str(quarto.pid)]))
    # When it renders a single page, Quarto executes it again in any case.
    is_whole_book = "QUARTO_PROJECT_RENDER_ALL" in os.environ or len(_list_project_files("INPUT")) > 1
    prepare_project(Path.cwd(), book, inputs, ensure_pages(book, inputs) if is_whole_book else {})
    write_downloads(book, inputs, draft)
    if draft.resolve() != Path(DRAFT).resolve():
        add_to_gitignore(draft, ["*"])


def _run_post_render(quarto: psutil.Process, draft: Path) -> str | None:
    """Publish the draft, if it is the whole book and this Quarto process wrote it."""
    book, inputs = read_edition(None, None)
    # Quarto copies any file that a page links to, so one in the book's root may have replaced a download.
    collisions = [*Path().glob(pattern) for pattern in (*_DOWNLOADS, "usdata.*", "usfirms.*")]
    if collisions and draft.resolve() != Path.cwd().resolve():
        for path in collisions:
            (draft / path).unlink(missing_ok=True)
        write_downloads(book, inputs, draft)
    if parse_quarto_arguments(quarto.cmdline())[0] == "preview":
        return None
    project.write_chapter_list(Path.cwd(), None)
    key, _, owner_pid = _DRAFT_STATE.read_text().splitlines()
    outputs = [Path(name) for name in _list_project_files("OUTPUT")]
    if owner_pid != str(quarto.pid) or not all(path.exists() for path in outputs):
        raise BuildError(
            f"Another Quarto started in this directory, so this render leaves {_OUTPUT} as it was."
        )
    if key != inputs.key:
        raise BuildError(
            "The data changed during the render. List a script that writes them before the hook."
        )
    publish.delete_unused_figures(draft)
    if CALLER_VARIABLE in os.environ:
        return None
    if draft.resolve() != Path(DRAFT).resolve():
        return (
            save_snapshot(book, inputs, draft).strip() if "QUARTO_PROJECT_RENDER_ALL" in os.environ else None
        )
    unrendered = set(publish.REPORT_FILES) - {path.name for path in outputs}
    if any((_OUTPUT / name).exists() for name in unrendered) or "QUARTO_PROJECT_RENDER_ALL" not in os.environ:
        return f"This part of the book is in {DRAFT}. `quarto render` updates the whole book in {_OUTPUT}."
    return publish.publish_report(draft, _OUTPUT) + save_snapshot(book, inputs, draft)


def _list_project_files(kind: str) -> list[str]:
    if file := os.environ.get(f"QUARTO_USE_FILE_FOR_PROJECT_{kind}_FILES"):
        return Path(file).read_text(encoding="utf-8").splitlines()
    return os.environ.get(f"QUARTO_PROJECT_{kind}_FILES", "").splitlines()


def _watch_inputs(quarto: psutil.Process) -> None:
    """Restart a preview when the data or the code change, since Quarto watches only the book's files."""
    previous = _read_timestamps()
    while quarto.is_running() and quarto.status() != psutil.STATUS_ZOMBIE:
        time.sleep(1)
        if (current := _read_timestamps()) != previous:
            previous = current
            trigger = Path(project.EDITION_CONFIG)  # any write to a settings file restarts it
            trigger.write_bytes(trigger.read_bytes())


def _read_timestamps() -> dict[Path, tuple[int, int]]:
    timestamps = {}
    for path in (*Path("data").rglob("*"), *Path().glob("*.py"), *cache.list_code_files().values()):
        with suppress(OSError):
            timestamps[path] = path.stat().st_mtime_ns, path.stat().st_size
    return timestamps


if __name__ == "__main__":
    # Every page that the preview renders starts a watcher, and only the first one gets the lock.
    with suppress(Timeout, psutil.NoSuchProcess), FileLock("_freeze/preview.lock", timeout=2):
        _watch_inputs(psutil.Process(int(sys.argv[1])))
