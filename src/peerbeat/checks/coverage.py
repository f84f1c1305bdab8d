"""Findings on which firms, years and columns the panel covers."""

import ast
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.special import bdtr

from peerbeat.dataset import Dataset, Finding
from peerbeat.formulas import Formula
from peerbeat.messages import format_examples, format_quantity
from peerbeat.schema import PANEL, get_canonical_name
from peerbeat.settings import MIN_YEARS, OBSERVED_SHARE, Settings
from peerbeat.stats.returns import (
    drop_empty_rows,
    find_price_horizon,
    get_source_column,
    is_priced,
    list_price_columns,
)

MIN_DELISTING_RATE = 0.005  # several percent of listed firms are delisted in a normal year
MIN_DECLARED_SHARE = 0.01  # of all firms, that must be delisted for `includes_delisted_firms` to count
NOTABLE_BLANK_SHARE, NEAR_TOTAL_BLANK_SHARE = 0.2, 0.9


def flag_filled_rows(panel: pd.DataFrame) -> np.ndarray:
    """Whether a row holds a number other than zero, with which some exports pad a firm's unlisted years."""
    return np.any([panel[name].abs() > 0 for name in panel if panel[name].dtype == float], axis=0)


def compute_listing_spans(panel: pd.DataFrame) -> pd.DataFrame:
    """By firm, the `min`, `max` and `size` of its priced years."""
    priced = panel.loc[is_priced(panel), ["firm", "year"]]
    return priced.groupby("firm")["year"].agg(["min", "max", "size"])


def check_year_gaps(spans: pd.DataFrame) -> Iterator[Finding]:
    gap_lengths = spans["max"] - spans["min"] + 1 - spans["size"]
    if gap_lengths.any():
        text = (
            f"Prices stop and later resume for {format_quantity((gap_lengths > 0).sum(), 'firm')}, which "
            f"leaves out {format_quantity(gap_lengths.sum(), 'firm-year')}. No return spans a gap. If an "
            "identifier was reused, the first firm's exit is missed: give its last row a delisting_return."
        )
        yield Finding("Gaps in years", text, withholds_verdict=False)


def check_industries(rows: pd.DataFrame, settings: Settings) -> Iterator[Finding]:
    if (is_missing := rows["industry"].isna()).any():
        text = (
            f"The industry is missing for {format_quantity(rows['firm'][is_missing].nunique(), 'firm')} "
            f"({format_quantity(is_missing.sum(), 'firm-year')}), and the study leaves those rows out. "
            "Give each firm an industry to bring them in."
        )
        yield Finding("Firms with no industry", text, withholds_verdict=bool(is_missing.mean() > 0.5))
    sizes = rows.loc[is_priced(rows), ["industry", "year"]].groupby(["industry", "year"]).size()
    if len(small := sizes[sizes < settings.min_industry_size]):
        text = (
            f"There are fewer than {settings.min_industry_size} priced firms in "
            f"{format_quantity(len(small), 'industry-year')} ({format_examples([*small.index.unique(0)])}), "
            "and the audit drops those. Broader industries would keep them."
        )
        yield Finding("Thin industries", text, withholds_verdict=bool(small.sum() > 0.5 * sizes.sum()))


def check_price_coverage(panel: pd.DataFrame) -> Iterator[Finding]:
    for column in list_price_columns(panel):
        if (partial_year := find_price_horizon(panel, column)[1]) is not None:
            text = (
                f"In {partial_year}, {get_source_column(panel, column)} has far fewer values than before. "
                "Where the audit uses that column, it leaves out the outcomes that end in that year or later."
            )
            yield Finding("A partly filled last year", text, withholds_verdict=False)
    if "adjprice_lagged" in panel:
        priced = panel[is_priced(panel)]
        # The last year's lagged price may be in the future.
        coverage = priced["adjprice_lagged"].notna().groupby(priced["year"]).mean().iloc[:-1]
        if years := [str(year) for year in coverage.index[coverage < OBSERVED_SHARE]]:
            text = (
                f"Most priced firms have no adjprice_lagged in {format_quantity(len(years), 'year')} "
                f"({format_examples(years)}), and the audit trades only at that price. Fill it in, or remove "
                "the column to audit all years with a one-year wait."
            )
            yield Finding("Lagged prices are sparse", text, len(years) > 0.2 * len(coverage))


def check_survivorship(
    by_year: pd.DataFrame, last_full_year: int, is_declared: bool
) -> tuple[list[Finding], int | None]:
    """The findings, and `Diagnostics.first_complete_year`. `is_declared` is `includes_delisted_firms`."""
    years = by_year.assign(at_risk=by_year["priced"].shift()).query("at_risk > 0 and priced > 0")
    years = years[years.index < last_full_year]  # in the last year a blank price looks like a delisting
    if years.empty:
        return [], None
    why = "Leaving out failed firms flatters the risky ones that survived, so export delisted firms too."
    exit_count, exposure = years["left"].sum(), years["at_risk"].sum()
    can_declare = exit_count >= MIN_DECLARED_SHARE * (years["at_risk"].iloc[0] + by_year["entered"].sum())
    if exit_count <= MIN_DELISTING_RATE * exposure and not (is_declared and can_declare):
        text = f"Before {last_full_year} the panel loses {format_quantity(exit_count, 'firm')}. {why}"
        if can_declare:
            text += " If it has them all, state `audit: {includes_delisted_firms: true}` in study.yml."
        elif is_declared:
            text += (
                f" includes_delisted_firms counts only if {MIN_DECLARED_SHARE:.0%} of the firms are delisted."
            )
        return [Finding("The panel holds only survivors, or nearly so", text, withholds_verdict=True)], None
    first_year = int((years["left"] > MIN_DELISTING_RATE * years["at_risk"]).idxmax()) - 1
    early = years.loc[:first_year]
    # Where delistings are rare, some years have none by chance.
    p_value = bdtr(early["left"].sum(), int(exit_count), early["at_risk"].sum() / exposure)
    if len(early) < MIN_YEARS or (is_declared and p_value > 0.001):
        return [], None
    text = (
        f"Before {first_year + 1} the panel loses {format_quantity(early['left'].sum(), 'firm')}. {why} "
        f"Or start later, with `where: year >= {first_year}` in study.yml."
    )
    # The first years only train the model, so the share of the test years decides.
    is_majority = len(early) - MIN_YEARS > (len(years) - MIN_YEARS) / 2
    return [Finding("Mostly survivors in the early years", text, is_majority)], first_year


def check_removed_delistings(previous: Dataset, panel: pd.DataFrame) -> tuple[tuple[str, ...], list[Finding]]:
    """The delisted firms of a snapshot that `panel` lacks in its own years, and the finding on them."""
    spans, new_spans = compute_listing_spans(previous.panel), compute_listing_spans(panel)
    spans = spans[(spans["max"] >= new_spans["min"].min()) & (spans["min"] <= new_spans["max"].max())]
    status = previous.panel.groupby("firm")["status"].last().loc[spans.index]
    has_stopped = spans["max"] < find_price_horizon(previous.panel, "adjprice")[0]
    is_delisted = ~status.isin(previous.settings.active_statuses) & (has_stopped | status.notna())
    # Those that the snapshot itself had lost count too, or the next update would lift the finding.
    inherited = previous.history.stored_results.get("changes", {}).get("delisted_firms_removed", [])
    delisted, others = {*status.index[is_delisted], *inherited}, set(status.index[~is_delisted])
    present = set(new_spans.index)
    if not (absent := tuple(sorted(delisted - present))):
        return (), []
    text = (
        f"An earlier snapshot had {format_quantity(len(absent), 'delisted firm')} that these data lack "
        f"({format_examples(absent)}), which is survivorship bias. Export delisted firms too. If they do "
        "not belong in the study, move the earlier snapshots out of snapshots/."
    )
    # Dropping an industry or an exchange removes listed and delisted firms alike.
    is_selective = len(absent) / len(delisted) > 0.05 + 2 * len(others - present) / max(len(others), 1)
    return absent, [Finding("Delisted firms were removed", text, withholds_verdict=is_selective)]


def align_panels(*panels: pd.DataFrame) -> list[pd.DataFrame]:
    """Each panel without empty rows, with shared categories, and indexed by one integer for firm and year."""
    aligned = [drop_empty_rows(panel) for panel in panels]
    categories: dict[str, pd.Index] = {}
    for panel in aligned:
        for name, values in panel.select_dtypes("category").items():
            categories[name] = values.cat.categories.union(categories.get(name, []))
    dtypes = {name: pd.CategoricalDtype(values) for name, values in categories.items()}
    aligned = [
        panel.astype({name: dtypes[name] for name in panel.select_dtypes("category")}) for panel in aligned
    ]
    return [panel.set_axis(panel["firm"].cat.codes.astype(int) * 10_000 + panel["year"]) for panel in aligned]


def is_comparable(old: pd.DataFrame, new: pd.DataFrame) -> bool:
    """Whether two panels share at least half of the smaller one's firm-years."""
    old, new = align_panels(old, new)
    return bool(old.index.isin(new.index).sum() >= min(len(old), len(new)) / 2)


def check_statuses(status: pd.Series, settings: Settings) -> Iterator[Finding]:
    if status.notna().any() and not status.isin(settings.active_statuses).any():
        text = (
            f"No firm's status is {' or '.join(settings.active_statuses)}, so the audit takes every firm "
            "whose prices stop as delisted. List your own under `audit: active_statuses` in study.yml."
        )
        yield Finding("No firm is marked active", text, withholds_verdict=False)


def check_signal_dates(settings: Settings) -> Iterator[Finding]:
    """When was the signal known? A formula of accounts has their date, but a ready-made column has none."""
    for signal in settings.signals:
        formula = Formula(signal.formula)
        uses = [x.id for x in ast.walk(formula.tree) if isinstance(x, ast.Name) and x.id in formula.names]
        is_ready_made = len(uses) == 1 and get_canonical_name(uses[0]) not in PANEL
        if is_ready_made and not (signal.fitted_through or signal.point_in_time):
            text = (
                f"The signal {signal.name} is the ready-made column {uses[0]}. A model's predictions have "
                "look-ahead bias in its training years, and in every year after shuffled cross-validation. "
                "Beside the signal's `formula` in study.yml, state `fitted_through: YEAR`, the last year of "
                "accounts that the model saw, or `point_in_time: true` if each value was known in its year."
            )
            yield Finding("A signal has no date", text, withholds_verdict=False, withholds_claim=True)


def flag_required_blanks(rows: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """For each required column of the file, the rows that its blanks exclude from the study."""
    is_blank = {get_source_column(rows, "adjprice"): ~is_priced(rows)}
    for formula in map(Formula, ("marketvalue", *(signal.formula for signal in settings.signals))):
        # A blank that the formula fills excludes nothing. Lags are ignored: every firm has a first year.
        is_undefined = formula.evaluate(rows, lambda values, _: values).isna()
        for name in formula.names:
            parts = PANEL[name].replaces if name in PANEL else ()
            for part in parts if parts and set(parts) <= set(rows) else (name,):
                is_cause = is_undefined & rows[name].isna() & rows[part].isna()
                is_blank[part] = is_blank.get(part, False) | is_cause
    return pd.DataFrame(is_blank)


def check_blank_columns(
    rows: pd.DataFrame, settings: Settings, unused: Mapping[str, float]
) -> Iterator[Finding]:
    """`unused` is `Provenance.unused`."""
    if "from_prices" in rows:  # a year with prices and no accounts is no blank in the file
        rows = rows[rows["from_prices"].isna()]
    rows = rows[rows["year"] > settings.fitted_through]  # a prediction may be blank in its training years
    is_blank = flag_required_blanks(rows, settings)
    is_excluded = is_blank.any(axis=1)
    by_industry = is_excluded.groupby(rows["industry"]).agg(["mean", "size"])
    industries = by_industry.query(f"mean > {NEAR_TOTAL_BLANK_SHARE} and size >= 20").index
    if is_widespread := is_excluded.mean() > NOTABLE_BLANK_SHARE:
        scope, suffix = f"{is_excluded.mean():.0%} of the firm-years", ""
    elif len(industries):
        scope, suffix = f"nearly all of {format_examples(list(industries))}", " of those rows"
        is_blank = is_blank[rows["industry"].isin(industries)]
    else:
        return
    shares = is_blank.mean().sort_values(ascending=False)
    columns = [f"{name} is blank in {share:.0%}" for name, share in shares[shares > shares.max() / 3].items()]
    remedy = f"Fill it in. If a blank means none, write `fill({shares.index[0]}, 0)` for it in study.yml."
    for name, filled in unused.items():
        if shares.index[0] in PANEL[name].replaces and filled > 1 - is_excluded.mean():
            setting = f"`columns: {{{name}: {name}}}`"
            remedy = f"The file's own {name} is {filled:.0%} complete: use it with {setting} in study.yml."
    first_year = (is_excluded.groupby(rows["year"]).mean() < NEAR_TOTAL_BLANK_SHARE).idxmax()
    if is_widespread and is_excluded[rows["year"] >= first_year].mean() < NOTABLE_BLANK_SHARE:
        remedy = f"Leave out the years before it starts, with `where: year >= {first_year}` in study.yml."
    text = f"Blank cells take {scope} out of the study: {format_examples(columns)}{suffix}. {remedy}"
    yield Finding("Blank columns", text, withholds_verdict=bool(is_excluded.mean() > 0.5))
