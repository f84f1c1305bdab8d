"""The columns that peerbeat reads. The command line's help imports this, so it imports no library."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from peerbeat.formulas import Formula

COURSE_URL = "https://www.apradie.com/datos/"
COURSE_FILES = ("usdata.csv", "usfirms.csv")


@dataclass(frozen=True)
class Column:
    name: str
    meaning: str
    kind: Literal["text", "date", "number"] = "number"
    required: bool = False
    replaces: tuple[str, ...] = ()  # a total, such as `ebit`, may be given or be derived from these parts
    aliases: tuple[str, ...] = ()  # the headers to try after `name`, unless study.yml maps the column
    is_advisory: bool = False  # it enters no result, so a fault in it is no error


PRICES = ("originalprice", "adjprice", "adjprice_lagged", "marketvalue")
RETURNS = ("return", "delisting_return")
YEAR_END = ("originalprice", "sharesoutstanding", "marketvalue", "adjprice")  # missing unless above zero
OMITTED_IF_BLANK = ("adjprice_lagged", "delisting_return")
# Columns that reading the files adds to the panel; see `Dataset`.
BOOKKEEPING = ("part_year", "part_year_lagged", "complete_lagged", "return_sum", "from_prices")
# The formula of each total.
RECIPES = {
    "ebit": "revenue - cogs - sgae - depreciation",
    "marketvalue": "originalprice * sharesoutstanding",
    "bookvalue": "totalassets - totalliabilities",
}
_PARTS = {name: Formula(text).names for name, text in RECIPES.items()}
_NAME_HEADERS = ("Nombre", "conm", "comnam", "Company Name", "Firm Name", "Company")

_PANEL = (
    Column("firm", "the firm's identifier", "text", required=True),
    Column("year", "the year of the accounts, or the date on which their fiscal year ends", "date", True),
    Column("revenue", "sales"),
    Column("cogs", "cost of goods sold, as a positive amount"),
    Column("sgae", "selling, general and administrative expenses, as a positive amount"),
    Column("depreciation", "depreciation and amortization, as a positive amount"),
    Column("originalprice", "the share price as quoted at the year's end"),
    Column("sharesoutstanding", "the share count, in the same unit as the amounts"),
    Column("adjprice", "the price adjusted for splits and dividends"),
    Column("totalassets", "total assets"),
    Column("totalliabilities", "total liabilities"),
    Column("ebit", "operating earnings", replaces=_PARTS["ebit"]),
    Column("bookvalue", "book equity", replaces=_PARTS["bookvalue"]),
    Column("marketvalue", "the market value of equity", required=True, replaces=_PARTS["marketvalue"]),
    Column("return", "the period's simple return, as a fraction", required=True, replaces=("adjprice",)),
    Column("dividend", "cash paid on a share during the period, on the split basis of `adjprice`"),
    Column("adjprice_lagged", "the adjusted price six months after the year's end"),
    Column("delisting_return", "the return on delisting, on the firm's last row"),
    Column("industry", "the industry, here or in a firm list named usfirms.csv", "text"),
    Column("status", "whether the firm is active, failed or otherwise delisted", "text"),
    Column("name", "the firm's name", "text", aliases=_NAME_HEADERS, is_advisory=True),
    Column("currency", "the currency of the amounts", "text", aliases=("curcd",), is_advisory=True),
    Column("simulated_premium", "marks the data as simulated, with this premium"),
)
PANEL = {column.name: column for column in _PANEL}

FIRM_LIST = (
    Column("empresa", "the firm's identifier, as in the panel", "text", True, aliases=("firm",)),
    Column("naics1", "the industry", "text", required=True, aliases=("industry",)),
    *(PANEL[name] for name in ("status", "name", "currency")),
)

PRICE_TABLE = (
    PANEL["firm"],
    Column("date", "the day, month or quarter", "date", required=True),
    *(PANEL[name] for name in ("return", "delisting_return", "dividend", "currency")),
    Column("marketvalue", PANEL["marketvalue"].meaning, replaces=_PARTS["marketvalue"]),
    Column("delisting_flag", "CRSP's delisting code", "text", aliases=("mthdelflg", "dlydelflg", "dlstcd")),
)


@lru_cache(maxsize=4096)
def normalize_column_name(name: str) -> str:
    """`Total Assets`, `total_assets` and R's `Total.Assets` are one name."""
    return re.sub(r"[\s_.\ufeff]", "", name).casefold()


def get_canonical_name(spelling: str) -> str:
    """The panel's column that a formula means by `spelling`, or else `spelling` itself."""
    names = {normalize_column_name(name): name for name in PANEL}
    return names.get(normalize_column_name(spelling), spelling)
