"""The firm finder on the ranking page, in Chromium."""

import json

import pandas as pd
from playwright.sync_api import expect

PAGE = "chapters/13-ranking.html"


def find_firm(page, query):
    page.locator("#firm-finder input").fill(query)
    return page.locator("#firm-finder li")


def test_a_firm_is_found_by_identifier_or_name_in_a_site_opened_from_disk(page, site):
    scores = pd.read_csv(site / "scores.csv")
    firm = scores.iloc[len(scores) // 2]
    peers = scores[scores["industry"] == firm["industry"]]
    position = f"Number {(peers['rank'] > firm['rank']).sum() + 1:,} of {len(peers):,} in {firm['industry']}"
    page.goto((site / PAGE).as_uri())
    for query in (firm["firm"].lower(), firm["name"]):
        expect(find_firm(page, query).first).to_contain_text(position)
    expect(page.locator("#firm-finder")).to_contain_text("simulated firm")
    expect(find_firm(page, "_old").first).to_contain_text("Not ranked: the data have nothing on it")
    assert firm["firm"] not in (site / "search.json").read_text("utf-8")


def test_a_name_stays_text(page, site):
    name = "<img src=x> Société & Co"
    script = (site / "ranking-data.js").read_text() + f"window.rankingData.names[0] = {json.dumps(name)};"
    page.route("**/ranking-data.js", lambda route: route.fulfill(body=script, content_type="text/javascript"))
    page.goto(PAGE)
    expect(find_firm(page, "societe")).to_contain_text(name)


def test_the_sites_search_leads_to_the_finder(page):
    page.goto("index.html")
    page.locator("#quarto-search input").fill("SIM00042")
    page.locator(".aa-Panel a[href$='#firm-finder']").click()
    expect(page.locator("#firm-finder li")).to_contain_text("Simulated firm 00042")
