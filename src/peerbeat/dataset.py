"""A data directory once it has been read: what the statistics start from."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from peerbeat.settings import Settings

# An extra signal's column carries this prefix, so that its name cannot collide with ours.
EXTRA_PREFIX = "extra:"


@dataclass(frozen=True)
class Finding:
    """Something that looks wrong in the data."""

    title: str
    text: str  # a sentence or two, with the counts and the fix
    withholds_verdict: bool
    withholds_claim: bool = False  # withholds `skill` and `reversed` only

    @property
    def summary(self) -> str:
        effect = " (withholds a claim)" if self.withholds_claim else ""
        return f"{self.title}{' (withholds the verdict)' if self.withholds_verdict else effect}. {self.text}"


@dataclass(frozen=True)
class Provenance:
    """Where the data came from. A snapshot stores these fields by name, so a new one needs a default."""

    source: str | None  # the credit line in study.yml
    sha256: str  # of the panel file
    file_hashes: dict[str, str]  # by file name, for every file read
    planted_premium: float | None  # None unless the data are simulated
    notes: tuple[str, ...]  # what was read, and what was dropped and why
    paper: str = "a4"  # or "us-letter"
    findings: tuple[Finding, ...] = ()  # those that only the file's own columns show
    study_text: str = ""  # the settings in force, as a study.yml
    unused: dict[str, float] = field(default_factory=dict)  # share filled, by stand-in that was passed over
    dashed_firms: tuple[str, ...] = ()  # whose industry in the firm list is `-`
    nonpositive: int = 0  # year-end prices, share counts and market values read as missing for their sign
    firm_names: dict[str, str] = field(default_factory=dict)  # by identifier, where a file gives them
    is_simulator_output: bool = False  # verified by checksum; only then may a site offer the data

    @property
    def simulated(self) -> bool:
        return self.planted_premium is not None


@dataclass(frozen=True)
class History:
    """What the snapshots add to a dataset."""

    since: str = ""  # the name of the snapshot that `previous` was loaded from
    previous: Dataset | None = None
    absent_delisted_firms: tuple[str, ...] = ()  # that a snapshot had
    rankings: dict[str, pd.DataFrame] = field(
        default_factory=dict
    )  # scores.csv as text, by snapshot, in order
    stored_results: dict[str, Any] = field(default_factory=dict)  # if the dataset itself is a snapshot


@dataclass(frozen=True)
class Dataset:
    """A clean panel with its settings.

    `panel` has a row per firm and year, sorted by both, with a fresh index:

    - `firm`, `industry` and `status` (lower case) are categories, and `year` is int64.
    - `marketvalue`, and `adjprice` or else `return`. If it has both, `return` is derived from `adjprice`.
    - Every item that was read, and `ebit` and `bookvalue` where their parts were.
    - Each column that a signal uses, as its formula spells it, and each extra signal.
    - `adjprice_lagged` and `delisting_return` where the files have values for them.
    - `part_year` and `part_year_lagged`, where known: the return from a firm's last `adjprice` or
      `adjprice_lagged` until its prices stopped, or the known returns of a holding year that lacks some.
    - `complete_lagged`, where `adjprice_lagged` is compounded from returns: 1 if none is missing
      since the year before, else NaN.
    - `return_sum`, where `return` is compounded from dated returns: their plain sum.
    - `from_prices`, with a prices table: 1 on the rows that only that table has, else NaN.

    Numbers are finite floats or NaN. A price, share count or market value of zero or less is NaN.
    """

    panel: pd.DataFrame
    settings: Settings
    provenance: Provenance
    history: History = field(default_factory=History)


@dataclass(frozen=True)
class Extent:
    rows: int
    firms: int
    first_year: int
    last_year: int


@dataclass(frozen=True)
class Diagnostics:
    extent: Extent
    by_year: pd.DataFrame  # firms, priced, with_signals, entered, left
    missing: pd.Series  # share by column, among the rows that hold any value
    suspects: pd.DataFrame  # `firm`, `year`, `column` and the `times` that a share grew
    findings: tuple[Finding, ...]  # those that undermine the verdict come first
    first_complete_year: int | None = None  # set if the years before it hold almost only survivors
