"""Open a data directory, or the simulated market that is the default."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from peerbeat import snapshots
from peerbeat.dataset import Dataset
from peerbeat.errors import InputError
from peerbeat.inputs.files import DataFiles, find_files
from peerbeat.inputs.panel import load_dataset
from peerbeat.paths import find_data
from peerbeat.simulation import is_simulator_output, write_market


def load(folder: str | Path | None = None) -> Dataset:
    """Read a data directory. The default is the book's `data/`, or the simulated market if that is empty."""
    return load_directory(*find_data(folder))


def load_directory(directory: Path, simulate_if_empty: bool) -> Dataset:
    if snapshots.is_snapshot(directory):
        return snapshots.load_snapshot(snapshots.open_snapshot(directory))
    files = find_files(directory)
    if files.panel:
        dataset = _load_files(directory, files)
        catalog = snapshots.read_catalog(files, dataset.provenance.file_hashes)
        return snapshots.add_history(dataset, catalog)
    if not simulate_if_empty:
        raise InputError(
            f"{directory} {'has no panel' if directory.exists() else 'does not exist'}. A data directory "
            "holds usdata.csv or another format of it. `peerbeat fetch` or `peerbeat simulate` writes one."
        )
    # Through files, so that the default takes the same code path as a user's data.
    with TemporaryDirectory() as scratch:
        write_market(Path(scratch))
        return _load_files(Path(scratch), replace(find_files(Path(scratch)), study=files.study))


def _load_files(directory: Path, files: DataFiles) -> Dataset:
    dataset = load_dataset(files)
    is_verified = is_simulator_output(directory, dataset.provenance.file_hashes)
    return replace(dataset, provenance=replace(dataset.provenance, is_simulator_output=is_verified))
