import shutil

import pytest
from editions import (
    OLD_YEAR,
    get_panel,
    pick_delisted_firms,
    publish_edition,
    restate_revenues,
    write_edition,
)


@pytest.fixture(scope="session")
def first_edition(tmp_path_factory):
    """A data directory that ends in OLD_YEAR and has one snapshot, and its study."""
    directory = write_edition(tmp_path_factory.mktemp("first") / "data", get_panel(OLD_YEAR))
    return directory, publish_edition(directory)[0]


@pytest.fixture
def directory(first_edition, tmp_path):
    return shutil.copytree(first_edition[0], tmp_path / "data")


@pytest.fixture(scope="session")
def full_update(first_edition, tmp_path_factory):
    """The same directory after three new years, 207 restated revenues and 20 dropped delisted firms."""
    directory = shutil.copytree(first_edition[0], tmp_path_factory.mktemp("update") / "data")
    panel = get_panel()
    write_edition(directory, restate_revenues(panel[~panel["firm"].isin(pick_delisted_firms(20))], 207))
    return directory, publish_edition(directory)[0]
