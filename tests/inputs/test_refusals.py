"""Bad input raises an InputError that says where it is and what to do."""

import gzip
from types import SimpleNamespace

import pandas as pd
import pytest
from inputs.helpers import (
    read_error,
    run_command,
)
from inputs.markets import (
    FIRMS,
    PANEL,
    build_files,
    capture_bytes,
    encode_csv,
    format_numbers,
    set_cells,
    write_files,
)

from peerbeat.inputs import readers, tables

WHOLE = format_numbers(PANEL, lambda number: f"{number:.0f}")
QUARTERS = pd.concat([PANEL.assign(revenue=PANEL["revenue"] + quarter) for quarter in range(4)])
RETURNS = PANEL.drop(columns="adjprice").assign(**{"return": 0.1})


def build_with_cell(**values):
    return build_files(set_cells(PANEL, "F5", 2014, **values))


def build_with_settings(text):
    return build_files(study=text)


def build_with_panel_file(name, content):
    return build_files(panel=None) | {name: content}


# Each case: the directory's files, then what the message must say.
CASES = {
    "missing column": (
        build_files(PANEL.rename(columns={"revenue": "revenues"})),
        "usdata.csv has no column `revenue`",
        "nearest name is `revenues`",
        "`ebit` may replace it",
        "columns: {revenue: revenues}",
    ),
    "missing list column": (
        build_files(firms=FIRMS.drop(columns="naics1")),
        "usfirms.csv has no column `naics1`",
    ),
    "missing mapped column": (build_with_settings("columns: {ebit: oiadp}"), "no column `oiadp`"),
    "missing extra signal": (build_with_settings("extra_signals: [accruals]"), "`accruals`", "extra_signals"),
    "no industries": (build_files(firms=None), "no column `industry`", "usfirms.csv"),
    "no header": (
        build_files(encode_csv(PANEL, header=False)),
        "no column `firm`",
        "usdata.csv reads 'NA', '2011'",
    ),
    "repeated header": (build_files(PANEL.assign(COGS=1)), "more than one column named `cogs`"),
    "empty column": (build_files(PANEL.assign(sgae=None)), "`sgae` has no values"),
    "two rows for a year": (
        build_files(pd.concat([PANEL, PANEL[3:4].assign(cogs=1)])),
        "usdata.csv: column `cogs` has two values in 1 row: NA 2014 ('1 and ",
        "Keep one row for each firm and year, in the files or with `where`",
    ),
    "quarterly rows": (build_files(QUARTERS), "`revenue` has two values", "and 1,104 more", "quarterly"),
    "no such quarter": (build_with_cell(year="2014Q5"), "F5 ('2014Q5')", "2016q4"),
    "serial date": (build_with_cell(year=42004), "`year`", "F5 ('42004')"),
    "fractional year": (build_with_cell(year="2014.5"), "F5 ('2014.5')"),
    "year or day first": (build_with_cell(year="14/12/31"), "F5 ('14/12/31')"),
    "no year": (build_with_cell(year=""), "`year` has no year in 1 row: F5"),
    "no firm": (build_with_cell(firm=""), "`firm` has no firm in 1 row: 2014"),
    "two industries": (
        build_files(firms=pd.concat([FIRMS, FIRMS[1:2].assign(naics1="Banks")])),
        "usfirms.csv: column `naics1` has two values",
        "TRUE ('Retail and Banks')",
    ),
    "two statuses": (
        build_files(firms=pd.concat([FIRMS, FIRMS[1:2].assign(status="failed")])),
        "`status` has two values",
    ),
    "text": (
        build_with_cell(cogs="12 approx"),
        "usdata.csv: column `cogs`",
        "F5 2014 ('12 approx')",
        "leave it empty",
    ),
    "two decimal marks": (build_with_cell(cogs="12,5"), "F5 2014 ('12,5')", "decimal point"),
    "two signs": (build_with_cell(cogs="(-12)"), "F5 2014 ('(-12)')"),
    "1,234": (
        build_files(set_cells(WHOLE, "F5", 2014, cogs="1,234")),
        "two ways",
        "F5 2014",
        "`decimal: comma`",
    ),
    "1.234": (
        build_files(encode_csv(set_cells(WHOLE, "F5", 2014, cogs="(1.234)"), sep=";")),
        "two ways",
        "`cogs`",
    ),
    "wrong decimal setting": (build_with_settings("decimal: comma"), "`revenue`", "decimal comma"),
    "percent returns": (
        build_files(set_cells(RETURNS, "F5", 2014, **{"return": -12.0})),
        "F5 2014 ('-12')",
        "scale: {return: 0.01}",
    ),
    "two premiums": (
        build_files(PANEL.assign(simulated_premium=PANEL["year"])),
        "`simulated_premium` varies",
    ),
    "cut short": (build_files(encode_csv(PANEL)[:-30]), "the header has 11 cells", "'F44,2019,", "cut short"),
    "unquoted thousands": (
        build_files(encode_csv(set_cells(PANEL, "F5", 2014, cogs="@")).replace(b"@", b"1,234")),
        "has 12",
    ),
    "rows with another separator": (
        build_files(encode_csv(PANEL[:-2]) + encode_csv(PANEL[-2:], sep=";", header=False)),
        "'F44;2018;",
    ),
    "open quote": (
        build_files(encode_csv(set_cells(PANEL.assign(note=""), "F5", 2014, note="@")).replace(b"@", b'"a')),
        "quotation mark",
    ),
    "other firms": (
        build_files(firms=FIRMS.assign(empresa=FIRMS["empresa"] + ".N")),
        "usfirms.csv matches 0 of the panel's 45 firms",
        "NA.N",
    ),
    "empty file": (build_files(""), "usdata.csv is empty"),
    "blank file": (build_files("\ufeff\n \n"), "usdata.csv is empty"),
    "header only": (build_files(PANEL[:0]), "usdata.csv is empty"),
    "empty list": (build_files(firms=FIRMS[:0]), "usfirms.csv is empty"),
    "empty sheet": (
        build_with_panel_file("usdata.xlsx", capture_bytes(pd.DataFrame().to_excel)),
        "usdata.xlsx is empty",
    ),
    "empty parquet": (
        build_with_panel_file("usdata.parquet", capture_bytes(PANEL[:0].to_parquet)),
        "usdata.parquet is empty",
    ),
    "workbook named csv": (build_files(capture_bytes(PANEL[:5].to_excel)), "usdata.csv is not text"),
    **{
        f"damaged {name}": (build_with_panel_file(name, PANEL), f"{name} cannot be read")
        for name in ("usdata.xlsx", "usdata.parquet", "usdata.dta")
    },
    "dta cut short": (
        build_with_panel_file("usdata.dta", capture_bytes(PANEL.to_stata)[:-999]),
        "usdata.dta cannot be read",
    ),
    "two panels": (build_files() | {"usdata.dta": "x"}, "usdata.csv and usdata.dta", "`panel: usdata.csv`"),
    "a second download": (build_files() | {"usdata (1).csv": "x"}, "usdata (1).csv and usdata.csv"),
    "only a second download": ({"usdata (1).csv": PANEL}, "usdata (1).csv is not read"),
    "old Excel": ({"usdata.xls": "x"}, "usdata.xls is not read", ".xlsx"),
    "only a list": (build_files(panel=None), "usfirms.csv but no panel"),
    "another name": ({"export.csv": PANEL}, "export.csv but no panel", "`panel:`"),
    "named file absent": (build_with_settings("firms: list.csv"), "`firms: list.csv`", "no such file"),
    "unknown key": (
        build_with_settings("treshold: 0.4"),
        "study.yml: `treshold`",
        "Did you mean `threshold`?",
    ),
    "unknown audit key": (build_with_settings("audit: {costs: 0}"), "Did you mean `cost`?"),
    "unknown key with no value": (build_with_settings("colums:\n"), "Did you mean `columns`?"),
    "misplaced key": (build_with_settings("cost: 0"), "belongs under `audit:`"),
    "repeated key": (
        build_with_settings("threshold: 0.4\nthreshold: 0.6"),
        "study.yml, line 2",
        "`threshold` appears twice",
    ),
    "not YAML": (build_with_settings("source: a: b"), "study.yml, line 1"),
    "not UTF-8": (build_with_settings("source: Económica".encode("cp1252")), "UTF-8"),
    "not pairs": (build_with_settings("threshold:0.4"), "`key: value`"),
    "not a list": (build_with_settings("extra_signals: cogs"), "`extra_signals` must be a list"),
    "not a number": (build_with_settings("last_training_year: soon"), "`last_training_year` is 'soon'"),
    "out of range": (build_with_settings("audit: {cost: 25}"), "`cost` is '25'"),
    "limits reversed": (build_with_settings("winsorize: [0.99, 0.01]"), "[0.01, 0.99]"),
    "signal twice": (build_with_settings("extra_signals: [cogs, COGS]"), "each signal once"),
    "columns reversed": (build_with_settings("columns: {earnings: ebit}"), "Our name comes first"),
    "exclude no row": (
        build_with_settings("exclude: [{firm: 07, year: 2014, column: cogs}]"),
        "07 in 2014",
        "no such row",
    ),
    "exclude no column": (
        build_with_settings("exclude: [{firm: F5, year: 2014, column: cog}]"),
        "Did you mean `cogs`?",
    ),
    "exclude incomplete": (
        build_with_settings("exclude: [{firm: F5, year: 2014}]"),
        "entry 1, `column` needs a value",
    ),
    "unknown name in a formula": (
        build_with_settings("columns: {cogs: cogs + sgae - x}"),
        '"cogs + sgae - x" uses `x`, which usdata.csv lacks',
    ),
    "formula that is no arithmetic": (
        build_with_settings("columns: {cogs: cogs // 2}"),
        "no column `cogs // 2`",
        "not allowed",
    ),
    "formula for a label": (build_with_settings("columns: {year: year + 1}"), "no column `year + 1`"),
    "formula cut at its comma": (build_with_settings("columns: {cogs: fill(cogs, 0)}"), "put quotes around"),
    "scale inside a formula": (
        build_files(PANEL.assign(x=1), study="columns: {cogs: cogs - x}\nscale: {x: 2}"),
        "must name `cogs`",
    ),
    "where keeps nothing": (
        build_with_settings('where: firm == "f5"'),
        'firm == "f5"',
        "keeps no row",
        "'NA', 'TRUE'",
    ),
    "where on no column": (build_with_settings("where: yeer > 1"), "`yeer`", "nearest name is `year`"),
    "unknown name in a signal": (
        build_with_settings("signals: {a: revenu / cogs}"),
        '"revenu / cogs"',
        "nearest name is `revenue`",
    ),
    "signal from the future": (
        build_with_settings("signals: {a: delisting_return}"),
        "looks into the future",
    ),
    "lag into the future": (
        build_with_settings("signals:\n  a: lag(cogs, -1)"),
        "study.yml",
        '"lag(cogs, -1)" looks into the future',
    ),
    "signal of text": (build_with_settings("signals: {a: industry}"), "which is text"),
    "signal of no column": (build_with_settings("signals: {a: 1}"), "uses no column"),
    "signal of prices that are not read": (
        build_files(RETURNS, study="signals: {a: adjprice}"),
        "Use `return`",
    ),
    "signal with a taken name": (build_with_settings("signals: {year: cogs}"), "`year` is a reserved word"),
    "signal named as a column of the holdings": (
        build_with_settings("signals: {imputed: cogs}"),
        "`imputed` is a reserved word",
    ),
    "signal with a space": (build_with_settings("signals: {my signal: cogs}"), "cannot name a signal"),
    "one label twice": (
        build_with_settings("signals: {a: cogs, b: {formula: sgae, label: a}}"),
        "label of its own",
    ),
    "no signals": (build_with_settings("signals: {}"), "1 to 8 signals, not 0"),
    "nine signals": (build_with_settings(f"signals: {dict.fromkeys('abcdefghi', 'cogs')}"), "not 9"),
    "prices file absent": (
        build_with_settings("prices: {file: daily.csv}"),
        "`file: daily.csv`",
        "no such file",
    ),
    "prices with no date": (
        build_with_settings("prices: {file: usdata.csv}"),
        "no column `date`",
        "under `prices`",
    ),
    "prices by year": (
        build_with_settings("prices: {file: usdata.csv, columns: {date: year}}"),
        "other than a date",
    ),
    "a premium on some rows": (
        build_files(set_cells(PANEL, "F5", 2014, simulated_premium=0.0)),
        "only some rows",
    ),
    "universe on no column": (build_with_settings("universe: size > 1"), "`size`, which is not in the panel"),
    "universe on the firm list's key": (build_with_settings('universe: empresa != "F5"'), "Write `firm`"),
    "universe on its industry": (build_with_settings('universe: NAICS1 != "Retail"'), "Write `industry`"),
    "universe from the future": (
        build_with_settings('universe: status == "active"'),
        "looks into the future",
    ),
    "mapped status absent": (build_with_settings("columns: {status: costat}"), "`costat`, which no file has"),
    "dividend beside returns": (build_files(RETURNS, study="columns: {dividend: cogs}"), "must include it"),
    "negative dividends": (build_with_settings("columns: {dividend: -cogs}"), "scale: {dividend: -1}"),
    "scale of zero": (build_with_settings("scale: {cogs: 0}"), "every `cogs` zero"),
}


@pytest.mark.parametrize("case", CASES)
def test_bad_input_is_refused(case, tmp_path):
    content, *phrases = CASES[case]
    message = read_error(write_files(tmp_path, content))
    assert [phrase for phrase in phrases if phrase not in message] == [], message


ALIASES = "".join(f"  - &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]\n" for level in range(1, 10))
OVERSIZED = {
    "deep brackets": ("source: " + "[" * 2000 + "]" * 2000, "limit of 10 levels"),
    "nested aliases": (f"source:\n  - &a0 [x]\n{ALIASES}", "aliases expand"),
    "recursive alias": ("source: &a [*a]", "recursive"),
    "large file": ("source: " + "x" * 500_000, "limit of 500,000 bytes"),
    "long formula": ("where: " + "a > 1 or " * 3000 + "a > 1", "limit is 20,000 characters"),
    "deep formula": ("signals: {a: " + "(" * 3000 + "a" + ")" * 3000 + "}", "cannot be read"),
    "many signs": ("signals: {a: " + "-" * 900 + "a}", "100 nested operations"),
    "many faulty entries": ("exclude: [" + "a, " * 2000 + "]", "entry 1"),
    "long value": ("threshold: " + "x" * 50_000, "`threshold`"),
    "long key": ("? " + "x" * 50_000 + "\n: 1", "not a known key"),
    "long header": ("columns: {cogs: " + "x" * 50_000 + "}", "has no column"),
}


@pytest.mark.parametrize("case", OVERSIZED)
def test_oversized_settings_get_status_2_and_a_short_message(case, tmp_path):
    text, phrase = OVERSIZED[case]
    status, output, error = run_command("check", "--data", write_files(tmp_path, build_with_settings(text)))
    assert (status, output, phrase in error) == (2, "", True), error[:999]
    assert len(error) < 1000


@pytest.mark.parametrize("suffix", ["csv", "parquet", "stata"])
def test_the_row_limit_holds_for_every_format(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", len(PANEL) - 1)
    files = build_with_panel_file(
        f"usdata.{suffix.replace('stata', 'dta')}", capture_bytes(getattr(PANEL, f"to_{suffix}"))
    )
    assert f"more than the limit of {len(PANEL) - 1} rows" in read_error(write_files(tmp_path, files))


def test_packed_files_are_measured_unpacked(tmp_path, monkeypatch):
    workbook, stata = capture_bytes(PANEL.to_excel), gzip.compress(capture_bytes(PANEL.to_stata))
    for name, content in {"usdata.xlsx": workbook, "usdata.dta.gz": stata}.items():
        monkeypatch.setattr(readers, "MAX_BYTES", len(content))
        assert "over the limit" in read_error(
            write_files(tmp_path / name[7:], build_with_panel_file(name, content))
        )


def test_a_line_without_end_is_refused(tmp_path):
    content = gzip.compress(b"a" * 30_000_000, 1)
    assert "line over the limit" in read_error(write_files(tmp_path, {"usdata.csv.gz": content}))


def test_more_firm_years_than_memory_holds_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=1000 * len(PANEL)))
    assert "usdata.csv needs about" in read_error(write_files(tmp_path, build_files()))
