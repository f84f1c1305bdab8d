"""The examples of docs/data.md run, and each recipe reads a mock of its files."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from inputs.helpers import load_panel
from inputs.markets import (
    ACCOUNTS,
    ANNUAL,
    IS_LAST_MONTH,
    LISTED,
    MONTHS,
    PANEL,
    QUOTES,
    build_files,
    encode_csv,
    encode_workbook,
    encode_zip,
    write_files,
)

import peerbeat
from peerbeat.config import Audit, Config
from peerbeat.settings import COURSE_SIGNALS, Settings
from peerbeat.stats.returns import compute_yearly_returns, drop_empty_rows
from peerbeat.stats.signals import compute_raw_signals


def read_examples(name):
    return re.findall(
        r"```yaml\n(.*?)```", (Path(__file__).parents[2] / "docs" / name).read_text("utf-8"), re.DOTALL
    )


EVERY_KEY, SIGNALS, DATED = read_examples("data.md")
CRSP, LEGACY, COMPUSTAT, DATASTREAM, SIMFIN, QUARTERLY, DAILY, YFINANCE, LINKED = read_examples("recipes.md")
MARKET_VALUE = MONTHS["originalprice"] * MONTHS["sharesoutstanding"]
# The flagged month cannot be bought, so these mocks add one after each delisted firm's last.
EXITS = MONTHS[IS_LAST_MONTH].assign(
    date=MONTHS["date"] + pd.offsets.MonthEnd(), is_exit=True, **{"return": -0.2}
)
FUND = MONTHS[MONTHS["firm"] == "10002"].assign(firm="99999")
CRSP_MONTHS = pd.concat([MONTHS, EXITS, FUND], ignore_index=True).eval(
    "cap = originalprice * sharesoutstanding"
)
IS_EXIT, IS_COMMON = (
    CRSP_MONTHS["is_exit"].notna(),
    CRSP_MONTHS["is_exit"].isna() & (CRSP_MONTHS["firm"] != "99999"),
)
IS_UNKNOWN = CRSP_MONTHS["firm"].astype(int) % 8 == 1  # the delisting return of half of the delisted firms


def test_the_example_shows_every_key_with_its_default(tmp_path):
    shown = yaml.safe_load(EVERY_KEY)
    assert (set(shown), set(shown["audit"])) == (set(Config.model_fields), set(Audit.model_fields))
    panel = PANEL.rename(columns={"revenue": "sales"}).assign(cogs=-PANEL["cogs"])
    loaded = peerbeat.load(write_files(tmp_path, build_files(panel, study=EVERY_KEY)))
    assert loaded.settings == Settings(extra_signals=("totalassets",))
    assert loaded.provenance.findings == ()


def test_the_example_signals_are_read(tmp_path):
    loaded = peerbeat.load(write_files(tmp_path, build_files(PANEL.assign(prediction=0.5), study=SIGNALS)))
    assert [signal.name for signal in loaded.settings.signals] == ["gp", "growth", "loss", "mine"]
    assert loaded.settings.signals[3].fitted_through == 2010


def build_compustat():
    """In millions. Some rows repeat in another format or currency, and one year has two year ends."""
    rows = ANNUAL[["firm", "year"]].set_axis(["LPERMNO", "fyear"], axis=1)
    rows = rows.assign(
        gvkey="0" + ANNUAL["firm"],
        datadate=ANNUAL["year"] * 10_000 + 1231,
        indfmt="INDL",
        datafmt="STD",
        consol="C",
        LINKPRIM="P",
        fyr=12,
        curcd="USD",
        gsector=ANNUAL["industry"].str[1] + "5",
        costat=np.where(ANNUAL["firm"].isin(MONTHS["firm"][IS_LAST_MONTH]), "I", "A"),
        oiadp=ANNUAL["ebit"],
        at=ANNUAL["totalassets"],
        ceq=ANNUAL["totalassets"] - ANNUAL["totalliabilities"],
        csho=ANNUAL["sharesoutstanding"],
        prcc_f=ANNUAL["originalprice"],
        ajex=ANNUAL["originalprice"] / ANNUAL["adjprice"] * 1.03 ** (ANNUAL["year"] - 2008),
        dvpsx_f=0.03 * ANNUAL["originalprice"],
    )
    financial, foreign = rows[:50].assign(indfmt="FS", oiadp=1.0), rows[:50].assign(curcd="CAD", oiadp=1.0)
    return pd.concat([rows, financial, foreign, rows[:1].assign(datadate=20080331, fyr=3, oiadp=1e6)])


def build_merged_accounts():
    rows = build_compustat()
    return pd.concat([rows, rows[rows["LPERMNO"] == "10002"].assign(LPERMNO="99999")])


def build_current_crsp():
    common = {
        "ShareType": "NS",
        "SecurityType": "EQTY",
        "SecuritySubType": "COM",
        "USIncFlg": "Y",
        "IssuerType": "CORP",
    }
    monthly = CRSP_MONTHS[["firm", "date", "return"]].set_axis(["PERMNO", "MthCalDt", "MthRet"], axis=1)
    monthly = monthly.assign(**{name: np.where(IS_COMMON, value, "N/A") for name, value in common.items()})
    monthly = monthly.assign(
        MthCap=1000 * CRSP_MONTHS["cap"], MthDelFlg=np.where(IS_EXIT, np.where(IS_UNKNOWN, "M", "P"), "N")
    )
    return {"ccm.csv": build_merged_accounts(), "monthly.csv": monthly, "study.yml": CRSP}


def build_legacy_crsp():
    is_current = CRSP_MONTHS["date"] == "2020-12-31"
    monthly = {
        "PERMNO": CRSP_MONTHS["firm"],
        "date": CRSP_MONTHS["date"].dt.strftime("%Y%m%d"),
        "SHRCD": np.where(IS_COMMON, "11", ""),
        "RET": CRSP_MONTHS["return"].astype(object).fillna("C"),
        "DLSTCD": np.select([IS_EXIT, is_current], ["574.0", "100.0"], ""),
        "DLRET": np.select([IS_EXIT & IS_UNKNOWN, IS_EXIT, is_current], ["-55", "-0.6", "A"], ""),
        "PRC": CRSP_MONTHS["originalprice"] * np.where(CRSP_MONTHS.index % 5, 1, -1),
        "SHROUT": CRSP_MONTHS["sharesoutstanding"] * 1000,
    }
    study = yaml.safe_dump(yaml.safe_load(CRSP) | yaml.safe_load(LEGACY))
    return {"ccm.csv": build_merged_accounts(), "monthly.csv": pd.DataFrame(monthly), "study.yml": study}


def encode_time_series(rows, key, items):
    """Datastream's layout: three header rows, and a dead firm's last values repeated."""
    wide = rows.pivot(index=key, columns="firm", values=list(items))
    wide = wide.ffill() if key == "date" else wide
    codes = [f"{firm}({items[item]})~U$" for item, firm in wide.columns]
    header = [
        ["Name", *(f"A FIRM - {item}" for item, _ in wide.columns)],
        ["Code", *codes],
        ["CURRENCY", *["U$"] * len(codes)],
    ]
    return encode_workbook(
        {"Sheet1": pd.DataFrame([*header, *wide.reset_index().to_numpy().tolist()])}, header=False
    )


def build_datastream():
    items = {"ebit": "WC18191", "totalassets": "WC02999", "totalliabilities": "WC03351"}
    return {
        "yearly.xlsx": encode_time_series(ANNUAL, "year", items),
        "monthly.xlsx": encode_time_series(
            MONTHS.assign(cap=MARKET_VALUE / 1000), "date", {"adjprice": "RI", "cap": "MV"}
        ),
        "static.xlsx": encode_workbook(
            {"Sheet1": LISTED.set_axis(["Type", "ICBIN"], axis=1).assign(NAME="A firm")}
        ),
        "study.yml": DATASTREAM,
    }


def build_simfin():
    keys = {
        "Ticker": "T" + ANNUAL["firm"],
        "SimFinId": ANNUAL["firm"],
        "Currency": "USD",
        "Report Date": ANNUAL["year"].astype(str) + "-12-31",
    }
    industries = 101_001 + 1000 * LISTED["naics1"].str[1].astype(int) + LISTED.index % 7
    tables = {
        "us-income-annual": keys | {"Revenue": 1, "Operating Income (Loss)": ANNUAL["ebit"]},
        "us-balance-annual": keys
        | {"Total Assets": ANNUAL["totalassets"], "Total Liabilities": ANNUAL["totalliabilities"]},
        "us-companies": {"SimFinId": LISTED["empresa"], "Company Name": "A firm", "IndustryId": industries},
        "us-shareprices-daily": {
            "SimFinId": MONTHS["firm"],
            "Date": MONTHS["date"],
            "Close": MONTHS["originalprice"],
            "Adj. Close": MONTHS["adjprice"],
            "Dividend": 1,
            "Shares Outstanding": MONTHS["sharesoutstanding"],
        },
    }
    files = {
        f"{name}.zip": encode_zip({f"{name}.csv": encode_csv(pd.DataFrame(x), sep=";")})
        for name, x in tables.items()
    }
    return files | {"study.yml": SIMFIN}


def build_yfinance():
    closes = MONTHS.pivot(index="date", columns="firm", values="adjprice").rename_axis(
        index="Date", columns="Ticker"
    )
    text = pd.concat({"Close": closes, "Open": 0.99 * closes}, axis=1, names=["Price"]).to_csv()
    return build_daily_prices() | {"daily.csv": None, "prices.csv": text, "study.yml": YFINANCE}


def build_course_quarterly():
    """Income adds up over the fiscal year, which ends in June for firms with odd numbers."""
    rows = MONTHS.loc[MONTHS["date"].dt.month % 3 == 0, ["firm", "year", "date", *QUOTES]]
    rows = ACCOUNTS.merge(pd.DataFrame({"month": [3, 6, 9, 12]}), "cross").merge(
        rows.assign(month=rows.pop("date").dt.month), "outer"
    )
    fiscal = (rows["month"] + 6 * (rows["firm"].astype(int) % 2) - 1) % 12 + 1
    ebit = rows.pop("ebit") * fiscal / 12
    rows = rows.assign(fiscalmonth=fiscal, revenue=ebit + 50 * fiscal, cogs=30 * fiscal, sgae=20 * fiscal)
    rows["q"] = rows.pop("year").astype(str) + "q" + (rows.pop("month") // 3).astype(str)
    firms = ANNUAL[["firm", "industry"]].drop_duplicates().set_axis(["empresa", "naics1"], axis=1)
    return build_files(rows.drop(columns="industry"), firms, QUARTERLY)


def build_daily_prices():
    closes = pd.DataFrame({"Date": MONTHS["date"], "Ticker": MONTHS["firm"], "Adj Close": MONTHS["adjprice"]})
    earlier = closes.assign(Date=closes["Date"] - pd.Timedelta(days=9), **{"Adj Close": 1.0})
    return {
        "usdata.csv": ACCOUNTS.assign(marketvalue=ANNUAL["originalprice"] * ANNUAL["sharesoutstanding"]),
        "daily.csv": pd.concat([closes, earlier]).sample(frac=1, random_state=0),
        "study.yml": DAILY,
    }


def build_linked_extract():
    extract = build_compustat()[: len(ANNUAL)][["oiadp", "at", "costat"]].assign(
        PERMNO=ANNUAL["firm"],
        year=ANNUAL["year"],
        lt=ANNUAL["totalliabilities"],
        PRC=ANNUAL["originalprice"].mask(ANNUAL.index % 4 == 0, -ANNUAL["originalprice"]),
        SHROUT=ANNUAL["sharesoutstanding"] * 1000,
        RET=ANNUAL.groupby("firm")["adjprice"].pct_change(),
        DLRET=np.where(~ANNUAL.duplicated("firm", keep="last") & (ANNUAL["year"] < 2019), -0.6, np.nan),
        sector=ANNUAL["industry"],
    )
    return {"ccm.csv": extract, "study.yml": LINKED}


def build_compustat_alone():
    return {"funda.csv": build_compustat(), "study.yml": COMPUSTAT}


def summarize_panel(panel):
    """What the study uses of each firm-year, whatever the units and the names of the industries."""
    panel = drop_empty_rows(panel)
    rows = compute_raw_signals(panel, COURSE_SIGNALS).assign(
        year=panel["year"],
        industry=panel["industry"].cat.codes,
        growth=compute_yearly_returns(panel, "adjprice"),
    )
    return rows.dropna(subset="oepspw").to_numpy()


@pytest.mark.parametrize(
    ("build_mock", "delisting_returns"),
    [
        (build_current_crsp, {0: 52}),
        (build_legacy_crsp, {-0.6: 7, -0.3: 8}),
        (
            build_linked_extract,
            {-0.6: (~ANNUAL.duplicated("firm", keep="last") & (ANNUAL["year"] < 2019)).sum()},
        ),
        *(
            (mock, {})
            for mock in (
                build_compustat_alone,
                build_datastream,
                build_simfin,
                build_course_quarterly,
                build_daily_prices,
                build_yfinance,
            )
        ),
    ],
)
def test_a_recipe_gives_the_signals_and_returns_of_the_clean_file(build_mock, delisting_returns, tmp_path):
    expected = summarize_panel(load_panel(write_files(tmp_path / "clean", {"usdata.csv": ANNUAL})))
    dataset = peerbeat.load(write_files(tmp_path / "mock", build_mock()))
    np.testing.assert_allclose(summarize_panel(dataset.panel), expected)
    assert dataset.provenance.findings == ()
    assert dataset.panel.get("delisting_return", pd.Series()).value_counts().to_dict() == delisting_returns


def test_the_example_prices_are_read(tmp_path):
    files = build_current_crsp()
    monthly = files["monthly.csv"].assign(shrcd=10, marketvalue=1)
    panel = load_panel(
        write_files(tmp_path, {"usdata.csv": ACCOUNTS, "monthly.csv": monthly, "study.yml": DATED})
    )
    np.testing.assert_allclose(panel["return"], ANNUAL.groupby("firm")["adjprice"].pct_change())
