"""Every choice that the study makes, in one frozen value."""

from dataclasses import dataclass

# A price that grows this many times in a year is more often a data error than a return.
SUSPECT_GROWTH = 10.0
# A last year with less than this share of the previous year's prices is still being collected.
FULL_YEAR_SHARE = 0.8
# The audit leaves out a year in which less than this share of its firms have a known return.
OBSERVED_SHARE = 0.5
# The audit trains on at least this many years, and gives no verdict on fewer test years.
MIN_YEARS = 5
# The column of the label: 1 if a firm beats its industry's median in the holding year.
TARGET = "beat_ind_next"
# The study's own columns, which no signal may be named after.
RESERVED = frozenset(
    {"firm", "year", "industry", "status", "marketvalue", "intercept", "outcome", "score"}
    | {"priced", "is_delisted", "exit_return", "part_year", "probability", "quintile", "weight"}
    | {"stockreturn", "stockreturn_next", "ind_median_ret", "beat_ind", "beat_ind_next", "adjprice"}
    | {"imputed", "verdict", "data", "has_unit_change", "rank", "return"}
)


@dataclass(frozen=True)
class Signal:
    name: str  # of its winsorized values, in every result
    formula: str
    label: str
    # The course fixes these for its own pair. Any other signal takes them from its distribution.
    step: float | None = None  # the rise that the odds ratio is given for
    examples: tuple[float, float] | None = None  # the values of firms A and B
    fitted_through: int | None = None  # the last year of accounts that a ready-made score was fitted on
    point_in_time: bool = False  # the author's statement that each value was known at its year's end


COURSE_SIGNALS = (
    Signal("oepspw", "ebit / marketvalue", "Earnings yield", step=0.10, examples=(-0.20, 0.10)),
    Signal("bmrw", "bookvalue / marketvalue", "Book-to-market", examples=(0.5, 0.5)),
)


@dataclass(frozen=True)
class Settings:
    """The defaults are Part I. Each step of the audit changes one field."""

    # From study.yml
    last_training_year: int = 2016
    winsorize: tuple[float, float] = (0.01, 0.99)
    threshold: float = 0.5
    extra_signals: tuple[str, ...] = ()
    active_statuses: tuple[str, ...] = ("active", "activo")
    failed_statuses: tuple[str, ...] = ("bankrupt", "failed", "liquidated")
    failure_return: float = -0.30
    smallest_share_dropped: float = 0.2
    min_industry_size: int = 5
    cost: float = 0.0025
    signals: tuple[Signal, ...] = COURSE_SIGNALS
    record: bool = True
    universe: str | None = None  # the condition that selects the firms that may be bought
    includes_delisted_firms: bool = False  # the author's statement that the panel is free of survivorship

    # The steps of the audit
    simple_returns: bool = False
    keep_leavers: bool = False
    wait_for_accounts: bool = False
    investable: bool = False
    within_industry: bool = False
    walk_forward: bool = False
    all_years: bool = False
    after_costs: bool = False

    # Benchmark models and other specifications
    inputs: tuple[str, ...] = ()  # the model's columns, if they are not the signals
    fit_model: bool = True  # if not, firms are sorted on the signals as they are
    value_weights: bool = False
    drop_negative_book: bool = False
    drop_suspect_returns: bool = False
    delisting_return: float | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(signal.name for signal in self.signals)

    @property
    def labels(self) -> dict[str, str]:
        return {signal.name: signal.label for signal in self.signals}

    @property
    def fitted_through(self) -> int:
        """The last year that any signal was fitted on, or 0. Only later years are tested."""
        return max(signal.fitted_through or 0 for signal in self.signals)

    @property
    def has_score_only(self) -> bool:
        """Whether the only signal is a ready-made score, which the audit sorts on with no fit."""
        return len(self.signals) == 1 and self.fitted_through > 0

    @property
    def has_course_signals(self) -> bool:
        """Whether the book may speak of cheapness."""
        return self.signals == COURSE_SIGNALS
