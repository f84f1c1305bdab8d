import gc
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

FROZEN = Path(__file__).parents[1] / "_freeze" / "simulated"

# As the commands do: the libraries make many objects and little garbage.
gc.set_threshold(100_000)
os.environ.setdefault("GHCRTS", "-O256m")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers already use every core


def pytest_collection_modifyitems(items):
    """The slowest directories go first, so that no worker is left with a long file at the end."""
    slowest = ("rendering", "pages", "report", "checks", "updates")
    items.sort(key=lambda item: [item.path.parent.name != name for name in slowest])


@pytest.fixture(scope="session")
def shared_directory(tmp_path_factory):
    """One directory for the whole run, shared by the xdist workers."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(shared_directory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PEERBEAT_CACHE", str(shared_directory / "cache"))
        yield


@pytest.fixture(scope="session")
def site(shared_directory, isolated_cache):
    """The real book, rendered once on the default data from a copy of the checkout's sources."""
    book = shared_directory / "default-book"
    with FileLock(shared_directory / "default-book.lock"):
        if not book.exists():
            subprocess.run(["peerbeat", "init", book], check=True)
            if FROZEN.exists():
                shutil.copytree(FROZEN, book / "_freeze" / "simulated")
            with (shared_directory / "default-book.log").open("wb") as log:
                subprocess.run(["peerbeat", "render"], cwd=book, stderr=log)
    assert (book / "_book" / "index.html").exists(), (shared_directory / "default-book.log").read_text()
    return book / "_book"
