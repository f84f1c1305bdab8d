"""Run Quarto, and read and write its `_freeze` directory. No other module knows that directory's layout."""

import hashlib
import json
import os
import posixpath
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil
lazy from jupyter_client.provisioning.local_provisioner import LocalProvisioner

from peerbeat.errors import BuildError
from peerbeat.paths import read_files, write_files
from peerbeat.rendering.cache import create_scratch_directory
from peerbeat.terminal import print_text

# A page's Markdown and figures after its code has run, by file name.
type ExecutedPage = dict[str, bytes]
MARKDOWN = "page.md"

_VERSION = "1.9.38"
_INSTALL_HINT = (
    f"peerbeat is tested with Quarto {_VERSION}: https://github.com/quarto-dev/quarto-cli/releases/tag/"
    f"v{_VERSION}, `pip install quarto-cli=={_VERSION}` or `conda install -c conda-forge quarto={_VERSION}`. "
    "Conda's Quarto starts only in an activated environment. `peerbeat results` and `export` need no Quarto."
)
# Goes first on Jupyter's path, so that no kernel of the user's can replace this Python.
_KERNEL_SPEC = {
    "argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
    "language": "python",
    "display_name": "peerbeat",
    "metadata": {"supported_encryption": ["curve"], "kernel_provisioner": {"provisioner_name": "peerbeat"}},
}
# A warning of Quarto, Pandoc, Typst or Python, with its indented lines. Tornado logs an error at shutdown.
_WARNING = re.compile(r"(?m)^.*(?:\bWARN|\bERROR(?!:tornado)|[Ww]arning:|\([WE]\) ).*(?:\n(?: |\d+ │).*)*")


def create_provisioner(parent: Any, **options: Any) -> LocalProvisioner:
    """A Jupyter entry point that encrypts a kernel's sockets, for which Quarto has no setting."""
    parent.transport_encryption = "auto"
    return LocalProvisioner(parent=parent, **options)


@cache
def find_quarto() -> tuple[str, str]:
    """Its path and version. The Quarto that runs the hook comes first, and one that pip installed last."""
    directories = (os.environ.get("QUARTO_BIN_PATH"), os.environ.get("PATH"), sysconfig.get_path("scripts"))
    path = shutil.which("quarto", path=os.pathsep.join(filter(None, directories)))
    version = path and subprocess.run([path, "--version"], capture_output=True, text=True).stdout.strip()
    if not path or not version:
        raise BuildError(f"Rendering needs Quarto, which was not found or does not start. {_INSTALL_HINT}")
    return path, version


@contextmanager
def run_quarto(title: str, project: Path, *arguments: str, **variables: str) -> Iterator[None]:
    """Run `quarto render` concurrently with the `with` block, wait for it, and print its warnings."""
    quarto, version = find_quarto()
    with create_scratch_directory() as scratch, (scratch / "log").open("wb") as log:
        write_files({"kernels/python3/kernel.json": json.dumps(_KERNEL_SPEC).encode()}, scratch)
        # Inside a hook, the outer Quarto's project and profile must not be inherited.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("QUARTO_PRO")}
        environment |= {"QUARTO_PYTHON": sys.executable, "TMPDIR": str(scratch), **variables}
        environment.setdefault("GHCRTS", "-O256m")  # less garbage collection makes Pandoc a tenth faster
        environment["JUPYTER_PATH"] = f"{scratch}{os.pathsep}{os.environ.get('JUPYTER_PATH', scratch)}"
        command, null = [quarto, "render", *arguments], subprocess.DEVNULL
        process = psutil.Popen(command, cwd=project, env=environment, stdin=null, stdout=log, stderr=log)
        try:
            yield
            status = process.wait()
        finally:
            if process.poll() is None:
                for member in (process, *process.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
                process.wait()
        output = re.sub(r"\x1b\[[0-9;]*m", "", (scratch / "log").read_text("utf-8", "replace")).strip()
    if status:
        hint = "" if version == _VERSION else f"\nThis is Quarto {version}. {_INSTALL_HINT}"
        raise BuildError(f"Quarto failed on {title}:\n{output}{hint}")
    for warning in _WARNING.findall(output):
        print_text(warning, to_stderr=True)


def get_figure_prefix(page: str) -> str:
    """The directory of the page's figures, as its executed Markdown refers to it."""
    return f"{Path(page).stem}_files/figure-html/"


def read_frozen_page(project: Path, page: str) -> ExecutedPage:
    directory = project / "_freeze" / posixpath.splitext(page)[0]
    result = json.loads((directory / "execute-results/html.json").read_bytes())["result"]
    # Cell IDs and execution counts differ from run to run.
    markdown = re.sub(r"(?m)^([ \t]*::: \{)#[0-9a-f]{8} (?=\.cell\b)", r"\1", result["markdown"])
    markdown = re.sub(r"(?m)^([ \t]*::: \{.*) execution_count=\d+", r"\1", markdown)
    return read_files(directory / "figure-html") | {MARKDOWN: markdown.encode()}


def write_frozen_page(project: Path, page: str, source: bytes, executed: ExecutedPage) -> None:
    """Make Quarto use `executed` as the page's result in both formats."""
    markdown = executed[MARKDOWN].decode().replace("\r\n", "\n")
    source_hash = hashlib.md5(source.replace(b"\r\n", b"\n"), usedforsecurity=False).hexdigest()
    # Quarto deletes the PDF's supporting files afterward, so the shared figures count as the website's.
    pdf = {"engine": "jupyter", "markdown": markdown, "supporting": [], "filters": []}
    web = pdf | {"supporting": [f"{Path(page).stem}_files"], "includes": {}}
    files = {f"figure-html/{name}": content for name, content in executed.items() if name != MARKDOWN}
    for name, result in (("html", web), ("typ", pdf)):
        files[f"execute-results/{name}.json"] = json.dumps({"hash": source_hash, "result": result}).encode()
    write_files(files, project / "_freeze" / posixpath.splitext(page)[0])


def delete_frozen_page(project: Path, page: str) -> None:
    stem = posixpath.splitext(page)[0]
    for name in (f"_freeze/{stem}", f".quarto/_freeze/{stem}", f"{stem}_files"):
        with suppress(FileNotFoundError):
            shutil.rmtree(project / name)
