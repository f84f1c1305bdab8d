import pytest

from peerbeat.paths import write_files
from peerbeat.simulation import write_market
from rendering.books import KERNEL_SPY, write_small_book


@pytest.fixture(scope="session")
def markets(tmp_path_factory):
    """Two small data directories, by their number of firms. A render saves a snapshot, so it takes a copy."""
    directories = {firms: tmp_path_factory.mktemp("market") for firms in (200, 240)}
    for firms, directory in directories.items():
        write_market(directory, firms=firms, seed=firms, premium=0.05)
    return directories


@pytest.fixture(scope="package", autouse=True)
def kernel_spy(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ipython")
    write_files({"profile_default/startup/spy.py": KERNEL_SPY.encode()}, directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(directory))
        yield


@pytest.fixture
def book(tmp_path):
    return write_small_book(tmp_path / "a book")
