"""These tests check the report as Chromium shows it on a phone."""

import pytest

import subwordlab
from tests.support.texts import molecules, sentences

HOSTILE = "<script>document.title='ran'</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def compared(small_run, tmp_path_factory):
    domains = {HOSTILE: [f"{HOSTILE} {row}" for row in sentences(200, 7)], "smiles": molecules(200)}
    result = subwordlab.compare(domains, tokenizers={"own": small_run, "<i>bytes": "bytes"})
    path = tmp_path_factory.mktemp("report") / "report.html"
    subwordlab.write_report(result, path)
    return result, path


@pytest.fixture
def page(browser, compared):
    page = browser.new_context(viewport={"width": 360, "height": 740}, offline=True).new_page()
    page.events = []
    for event_type in ("request", "dialog", "pageerror", "console"):
        page.on(event_type, lambda event, event_type=event_type: page.events.append(event_type))
    page.goto(compared[1].as_uri())
    yield page
    page.context.close()


def test_corpus_text_stays_text_and_nothing_is_fetched(page):
    assert (page.title(), page.events) == ("Tokenizers compared · subwordlab", ["request"])
    assert page.locator(".verdict b").first.inner_text() == f"{HOSTILE}:"
    assert page.locator("img").count() == 0
    assert page.locator(".legend bdi").last.inner_text() == "<i>bytes"


def test_the_verdict_is_first_and_only_tables_scroll_sideways(page):
    assert page.locator(".verdict").bounding_box()["y"] < 100
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_header_sorts_by_value_and_leaves_blanks_last(page, compared):
    table = page.locator("h3:text-is('Learnability') + div table").first
    names = table.locator("tbody td:first-child")
    rows = sorted(compared[0].results[:4], key=lambda row: row.bigram_bits_per_byte)
    for order in (rows, rows[::-1]):
        table.get_by_role("button", name="Bigram bits per byte").click()
        assert names.all_inner_texts() == [row.tokenizer for row in order]
    for direction in ("ascending", "descending"):
        table.get_by_role("button", name="Place").press("Enter")
        assert names.last.inner_text() == "<i>bytes"
        assert table.locator(f"th[aria-sort={direction}]").count() == 1


def test_the_heat_map_differs_in_lightness(page):
    cells = page.locator("h3:text-is('Bytes per token') ~ div table").first.locator("tr >> nth=1")
    shades = cells.locator("td.heat").evaluate_all(
        "cells => cells.map(c => [+c.dataset.value, getComputedStyle(c).backgroundColor])"
    )
    sums = [sum(map(float, colour.strip(")").split()[1:])) for _, colour in sorted(shades)]
    assert len(sums) == 4
    assert sums == sorted(sums, reverse=True)
    assert sums[0] - sums[-1] > 0.3
