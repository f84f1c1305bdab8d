"""A small annual market and a monthly one, and ways to write them to a data directory."""

import io
import zipfile

import numpy as np
import pandas as pd

AWKWARD_FIRMS = ["NA", "TRUE", "007", "7", "Nestlé"]
INDUSTRIES = ["Minería, petróleo", "Retail", "Cafés"]
AMOUNTS = ["revenue", "cogs", "sgae", "depreciation", "totalassets", "totalliabilities"]


def make_market(seed=0, size=45):
    """Firms F10 to F17 are delisted, one a year from 2012, and F20 has no sgae in 2013."""
    random = np.random.default_rng(seed)
    names = AWKWARD_FIRMS + [f"F{number}" for number in range(len(AWKWARD_FIRMS), size)]
    last_years = {f"F{number}": 2001 + number for number in range(10, 18)}
    panel = pd.DataFrame(
        [(name, year) for name in names for year in range(2011, last_years.get(name, 2019) + 1)],
        columns=["firm", "year"],
    )
    ranges = {
        "revenue": (4000, 9000),
        "cogs": (2000, 4000),
        "sgae": (500, 1500),
        "depreciation": (-20, 400),
        "originalprice": (5, 60),
        "adjprice": (20, 60),
        "sharesoutstanding": (500, 1500),
        "totalassets": (1e4, 2e4),
        "totalliabilities": (2000, 9000),
    }
    for name, (low, high) in ranges.items():
        panel[name] = random.uniform(low, high, len(panel)).round(0 if name == "totalassets" else 2)
    panel.loc[(panel["firm"] == "F20") & (panel["year"] == 2013), "sgae"] = np.nan
    firms = pd.DataFrame(
        {
            "empresa": names,
            "Nombre": [f"{name}’s, Inc." for name in names],
            "status": ["delisted" if name in last_years else "active" for name in names],
            "naics1": [INDUSTRIES[number % 3] for number in range(size)],
        }
    )
    return panel, firms


def encode_csv(frame, encoding="utf-8", above="", below="", **options):
    options = {"index": False, "lineterminator": "\n"} | options
    return (above + frame.to_csv(**options) + below).encode(encoding)


def capture_bytes(write, **options):
    """The bytes that a method such as `frame.to_excel` writes."""
    buffer = io.BytesIO()
    write(buffer, **options)
    return buffer.getvalue()


def format_numbers(frame, format_number):
    """With every number written out by `format_number`."""
    numbers = frame.select_dtypes("float")
    return frame.assign(**numbers.map(format_number, na_action="ignore"))


def set_cells(frame, firm, year, /, **values):
    frame = frame.astype({name: object for name, value in values.items() if isinstance(value, str)})
    frame.loc[(frame["firm"] == firm) & (frame["year"] == year), list(values)] = list(values.values())
    return frame


def write_files(directory, files):
    """`files` maps each name to a frame, text or bytes. None leaves the file out."""
    directory.mkdir(exist_ok=True)
    for name, content in files.items():
        if isinstance(content, pd.DataFrame):
            content = encode_csv(content)
        if content is not None:
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


PANEL, FIRMS = make_market()


def build_files(panel=PANEL, firms=FIRMS, study=None):
    return {"usdata.csv": panel, "usfirms.csv": firms, "study.yml": study}


def make_months(seed=0, firms=60, years=(2008, 2020)):
    """One firm in four is delisted, in any month. Every share splits in two once."""
    random = np.random.default_rng(seed)
    calendar = pd.date_range(f"{years[0]}-12-31", f"{years[1]}-12-31", freq="ME")
    frames = []
    for number in range(firms):
        dates = calendar[: random.integers(30, len(calendar) - 14)] if number % 4 == 0 else calendar
        price = 20 * random.lognormal(0.005, 0.08, len(dates)).cumprod()
        splits = 1.0 + (np.arange(len(dates)) > random.integers(len(calendar)))
        shares = random.lognormal(4, 0.7) * splits
        value = price / splits * shares
        columns = {
            "firm": str(10001 + number),
            "date": dates,
            "year": dates.year,
            "industry": f"S{number % 3}",
        }
        columns |= {"adjprice": price, "originalprice": price / splits, "sharesoutstanding": shares}
        columns |= {"ebit": value * random.normal(0.06, 0.05, len(dates))}
        columns |= {"totalassets": value * random.uniform(1, 2, len(dates)), "totalliabilities": value / 2}
        frames.append(pd.DataFrame(columns).assign(**{"return": pd.Series(price).pct_change()}))
    return pd.concat(frames, ignore_index=True)


def select_decembers(months):
    return months[months["date"].dt.month == 12].drop(columns=["date", "return"]).reset_index(drop=True)


QUOTES = ["originalprice", "sharesoutstanding", "adjprice"]
MONTHS = make_months()
ANNUAL = select_decembers(MONTHS)
ACCOUNTS = ANNUAL.drop(columns=QUOTES)
PRICES = MONTHS[["firm", "date", *QUOTES]]
RETURNS = MONTHS[["firm", "date", "originalprice", "sharesoutstanding", "return"]]


def build_price_files(prices=PRICES, accounts=ACCOUNTS, study=""):
    return {
        "usdata.csv": accounts,
        "prices.csv": prices,
        "study.yml": f"prices: {{file: prices.csv}}\n{study}",
    }


def flag_month(months, firm, month):
    """Flag one firm's row, given a month such as 2015-03."""
    return (months["firm"] == firm) & (months["date"].dt.strftime("%Y-%m") == month)


IS_LAST_MONTH = ~MONTHS.duplicated("firm", keep="last") & (MONTHS["date"] < "2020")
IS_LAST_YEAR = ~ANNUAL.duplicated("firm", keep="last") & (ANNUAL["year"] < 2020)
LISTED = pd.DataFrame({"empresa": ANNUAL["firm"], "naics1": ANNUAL["industry"]}).drop_duplicates()


def encode_workbook(sheets, **options):
    with pd.ExcelWriter(buffer := io.BytesIO()) as book:
        for name, sheet in sheets.items():
            sheet.to_excel(book, sheet_name=name, **{"index": False} | options)
    return buffer.getvalue()


def encode_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, encode_csv(content) if isinstance(content, pd.DataFrame) else content)
    return buffer.getvalue()
