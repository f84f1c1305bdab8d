"""However a file was saved, it reads as the clean one does."""

from unicodedata import normalize

import pandas as pd
import pytest
from inputs.helpers import (
    compute_results,
    read_error,
)
from inputs.markets import (
    FIRMS,
    PANEL,
    build_files,
    capture_bytes,
    encode_csv,
    format_numbers,
    write_files,
)

import peerbeat


def encode_both(**options):
    return build_files(encode_csv(PANEL, **options), encode_csv(FIRMS, **options))


def transform_both(change, **options):
    return build_files(encode_csv(change(PANEL), **options), encode_csv(change(FIRMS), **options))


def format_years(pattern):
    return build_files(PANEL.assign(year=PANEL["year"].map(pattern.format)))


def encode_numbers(format_number, **options):
    return build_files(encode_csv(format_numbers(PANEL, format_number), **options))


def format_european(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


def format_accounting(number):
    return f" $({-number:,.2f})" if number < 0 else f" ${number:,.2f} "


def build_workbook(frame, **options):
    def write_sheets(buffer):
        with pd.ExcelWriter(buffer) as book:
            pd.DataFrame({"About": ["An export"]}).to_excel(book, sheet_name="Notes")
            frame.to_excel(book, sheet_name="Data", **options)

    return capture_bytes(write_sheets)


def convert_like_excel(names):
    return names.astype(object).replace({"TRUE": True, "7": 7})


def encode_without_index_header(frame):
    return encode_csv(frame, sep="\t", index=True, index_label=False)


YEAR_ENDS = pd.to_datetime(PANEL["year"].astype(str) + "-12-31")
EBIT = PANEL["revenue"] - PANEL["cogs"] - PANEL["sgae"] - PANEL["depreciation"]
MARKET_VALUE = PANEL["originalprice"] * PANEL["sharesoutstanding"]
MERGED = PANEL.merge(FIRMS, left_on="firm", right_on="empresa").rename(columns={"naics1": "industry"})

FORMS = {
    "semicolons": lambda: encode_both(sep=";"),
    "tabs": lambda: encode_both(sep="\t"),
    "bars": lambda: encode_both(sep="|"),
    "all quoted": lambda: encode_both(quoting=1),
    "decimal commas": lambda: encode_both(sep=";", decimal=","),
    "quoted decimal commas": lambda: encode_both(decimal=","),
    "thousands commas": lambda: encode_numbers("{:,.10g}".format),
    "thousands points": lambda: encode_numbers(format_european, sep=";"),
    "thousands points, whole": lambda: encode_numbers(
        lambda x: format_european(x).removesuffix(",00"), sep="\t"
    ),
    "thousands spaces": lambda: encode_numbers(lambda x: format_european(x).replace(".", "\u202f"), sep=";"),
    "parentheses and currency": lambda: encode_numbers(format_accounting),
    "true minus": lambda: encode_numbers(lambda x: str(x).replace("-", "−")),
    "exponents": lambda: encode_numbers("{:.8E}".format),
    "utf-8 with a BOM": lambda: encode_both(encoding="utf-8-sig"),
    "windows-1252": lambda: encode_both(encoding="cp1252"),
    "two encodings": lambda: build_files(encode_csv(PANEL, "cp1252"), encode_csv(FIRMS, "utf-16")),
    "utf-16": lambda: encode_both(encoding="utf-16", sep="\t", lineterminator="\r\n"),
    "accents as two characters": lambda: build_files(firms=normalize("NFD", encode_csv(FIRMS).decode())),
    "CRLF": lambda: encode_both(lineterminator="\r\n"),
    "CR": lambda: encode_both(lineterminator="\r"),
    "no last line end": lambda: build_files(encode_csv(PANEL)[:-1], encode_csv(FIRMS)[:-1]),
    "header case and spaces": lambda: transform_both(
        lambda frame: frame.rename(columns=lambda n: f" {n.upper()} ")
    ),
    "header in words": lambda: build_files(PANEL.rename(columns={"totalassets": "Total Assets"})),
    "padded identifiers": lambda: build_files(PANEL.assign(firm=PANEL["firm"] + " ")),
    "index column": lambda: encode_both(index=True),
    "index column with no header cell": lambda: build_files(
        encode_without_index_header(PANEL), encode_without_index_header(FIRMS)
    ),
    "separator after each row": lambda: build_files(encode_csv(PANEL.assign(end="")).replace(b",end", b"")),
    "extra columns": lambda: transform_both(
        lambda frame: frame.assign(note='a "b",\nc', ebit=1).iloc[:, ::-1]
    ),
    "row order": lambda: transform_both(lambda frame: frame[::-1]),
    "blank lines": lambda: encode_both(lineterminator="\n\n", above="\n", below="  \n"),
    "empty rows": lambda: transform_both(lambda frame: frame.reindex([-1, *frame.index, -2])),
    "title and footnote": lambda: encode_both(
        above="Firms, by year; in US$\n\n", below="\nSource: a vendor\n"
    ),
    "title, semicolons": lambda: encode_both(above="Firms, by year, in US$\n", sep=";", decimal=","),
    "more commas than tabs": lambda: build_files(
        firms=encode_csv(FIRMS.assign(Nombre="A, B, C, D, E, Inc."), above="Firms, by name\n", sep="\t")
    ),
    "Excel's sep line": lambda: encode_both(above="sep=;\n", sep=";"),
    "repeated rows": lambda: transform_both(
        lambda frame: pd.concat([frame, frame[::3]], ignore_index=True), index=True
    ),
    **{f"missing as {t}": lambda t=t: encode_both(na_rep=t) for t in ("NA", "NaN", "-", ".", "#N/A")},
    "missing as . beside decimal commas": lambda: encode_both(na_rep=".", sep=";", decimal=","),
    **{
        f"year as {pattern}": lambda pattern=pattern: format_years(pattern)
        for pattern in ("{}.0", "{}-12-31", "31/12/{}", "12/30/{} 0:00", "31dec{}", "31-dic-{}", "{}1231")
    },
    "year as 31-Dec-16": lambda: build_files(PANEL.assign(year=YEAR_ENDS.dt.strftime("31-Dec-%y"))),
    "status in capitals": lambda: build_files(firms=FIRMS.assign(status=FIRMS["status"].str.upper())),
    "ebit and marketvalue": lambda: build_files(
        PANEL.drop(columns=["cogs", "originalprice"]).assign(ebit=EBIT, marketvalue=MARKET_VALUE)
    ),
    "industry and status in the panel": lambda: build_files(MERGED, firms=None),
    "other names": lambda: build_files(
        PANEL.rename(columns={"firm": "tic", "revenue": "sale"}).assign(revenue=0),
        FIRMS.rename(columns={"empresa": "tic", "naics1": "sector"}),
        "columns: {firm: tic, revenue: sale, empresa: tic, naics1: sector}",
    ),
    "named files": lambda: {"a.csv": PANEL, "b.csv": FIRMS, "study.yml": "panel: a.csv\nfirms: b.csv"},
    "names in capitals, lock file": lambda: {"USDATA.CSV": PANEL, "UsFirms.csv": FIRMS, "~$usdata.xlsx": "x"},
    "xlsx": lambda: {
        "usdata.xlsx": build_workbook(
            PANEL.assign(firm=convert_like_excel(PANEL["firm"]), year=YEAR_ENDS), startrow=2
        ),
        "usfirms.csv": FIRMS,
    },
    "xlsx with empty columns first": lambda: (
        build_files(None) | {"usdata.xlsx": build_workbook(PANEL, startcol=3, startrow=4)}
    ),
    "xlsx with numbers as text": lambda: {
        "usdata.xlsx": build_workbook(
            format_numbers(PANEL, lambda x: format_european(x) if x > 3000 else x), na_rep="-"
        ),
        "usfirms.xlsx": build_workbook(FIRMS.assign(empresa=convert_like_excel(FIRMS["empresa"]))),
    },
    "parquet": lambda: {
        "usdata.parquet": capture_bytes(PANEL.assign(year=YEAR_ENDS).set_index(["firm", "year"]).to_parquet),
        "usfirms.parquet": capture_bytes(FIRMS.astype("category").to_parquet),
    },
    "dta with value labels and a yearly date": lambda: {
        "usdata.dta": capture_bytes(
            PANEL.assign(year=YEAR_ENDS).astype({"firm": "category"}).to_stata,
            convert_dates={"year": "ty"},
            version=118,
        ),
        "usfirms.dta": capture_bytes(FIRMS.astype({"naics1": "category"}).to_stata, version=118),
    },
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("clean"), build_files())


@pytest.fixture(scope="module")
def clean_results(clean):
    return compute_results(clean)


def test_the_clean_files_are_read_as_written(clean):
    panel = peerbeat.load(clean).panel
    book = PANEL["totalassets"] - PANEL["totalliabilities"]
    expected = MERGED.assign(ebit=EBIT, marketvalue=MARKET_VALUE, bookvalue=book).sort_values(
        ["firm", "year"]
    )
    assert list(panel.select_dtypes("category")) == ["firm", "industry", "status"]
    assert panel.astype(object).equals(expected[panel.columns].reset_index(drop=True).astype(object))
    assert {"NA", "TRUE", "007", "7"} < set(panel["firm"])


@pytest.mark.parametrize("ending", [b"\n", b""])
def test_lines_inside_a_cell_are_never_rows_however_long_the_file(ending, clean, tmp_path, monkeypatch):
    # A block ends inside a note whose last line looks like a row.
    monkeypatch.setattr("peerbeat.inputs.readers.BLOCK_BYTES", 2**20)
    pasted = encode_csv(PANEL[:1].assign(firm="pasted", note="x"), header=False).decode().strip()
    notes = [""] * (len(PANEL) - 2) + ["x" * 900_000 + "\n" + "y" * 200_000 + pasted, ""]
    write_files(tmp_path, build_files(encode_csv(PANEL.assign(note=notes)).rstrip() + ending))
    pd.testing.assert_frame_equal(peerbeat.load(tmp_path).panel, peerbeat.load(clean).panel)


@pytest.mark.parametrize("ending", [b"\n", b""])
def test_an_inch_mark_is_no_open_quote_but_a_file_cut_inside_a_cell_has_one(ending, clean, tmp_path):
    notes = encode_csv(PANEL.assign(note=["inch", "two\nlines"] + [""] * (len(PANEL) - 2)))
    write_files(tmp_path, build_files(notes.replace(b"inch", b'12" pizza').rstrip() + ending))
    pd.testing.assert_frame_equal(peerbeat.load(tmp_path).panel, peerbeat.load(clean).panel)
    write_files(tmp_path, build_files(encode_csv(PANEL, quoting=1)[:-4] + ending))
    assert "never closes it" in read_error(tmp_path)


@pytest.mark.parametrize("form", FORMS)
def test_a_form_reads_as_the_clean_file(form, clean, tmp_path):
    write_files(tmp_path, FORMS[form]())
    found, expected = peerbeat.load(tmp_path), peerbeat.load(clean)
    assert found.provenance.findings == ()
    items = (
        expected.panel.columns if form != "ebit and marketvalue" else ["firm", "year", "ebit", "marketvalue"]
    )
    pd.testing.assert_frame_equal(found.panel[items], expected.panel[items], check_exact=True)


def test_many_forms_at_once_give_the_clean_results(clean_results, tmp_path):
    panel = format_numbers(PANEL.assign(year=YEAR_ENDS), format_european)[::-1].rename(columns=str.title)
    write_files(
        tmp_path,
        build_files(encode_csv(panel, "cp1252", above="Export\r\n", sep=";", na_rep="#N/A"), firms=None),
    )
    write_files(tmp_path, {"usfirms.xlsx": build_workbook(FIRMS)})
    assert compute_results(tmp_path) == clean_results


def test_status_in_spanish_gives_the_clean_results(clean_results, tmp_path):
    status = FIRMS["status"].map({"active": "Activo", "delisted": "Cancelado"})
    write_files(tmp_path, build_files(firms=FIRMS.assign(status=status)))
    assert compute_results(tmp_path) == clean_results


def test_returns_in_place_of_prices_give_the_clean_baseline(clean_results, tmp_path):
    returns = PANEL.groupby("firm")["adjprice"].pct_change()
    write_files(tmp_path, build_files(PANEL.drop(columns="adjprice").assign(**{"return": returns})))
    found = {path: value for path, value in compute_results(tmp_path).items() if path.startswith("/baseline")}
    assert len(found) > 10
    assert found == pytest.approx({path: clean_results[path] for path in found})
