"""These tests check the report as Chromium shows it: on a phone, in the dark and in print."""

import re

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import subwordlab
from tests.support.pages import contrast, open_report
from tests.support.texts import molecules, sentences

HOSTILE = "<script>document.title='ran'</script><img src=x onerror=alert(1)>"
HEBREW = "שלום עולם יפה"


def unknown_only():
    """Return a tokenizer for which every word is unknown, so that it seems to compress well."""
    tokenizer = Tokenizer(models.WordLevel({"[UNKNOWN]": 0, "unused": 1}, "[UNKNOWN]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer


@pytest.fixture(scope="module")
def compared(small_run):
    domains = {HOSTILE: [f"{HOSTILE} {row}" for row in sentences(200, 7)], "smiles": molecules(200)}
    return subwordlab.compare(domains, tokenizers={"own": small_run, "<i>bytes": "bytes"})


@pytest.fixture(scope="module")
def languages(small_run, tmp_path_factory):
    """Return a comparison of 9 languages and 8 tokenizers, one of which loses the text."""
    folder = tmp_path_factory.mktemp("languages")
    for index in range(9):
        lines = (f"{row} {HEBREW * (index % 3)} {'你好' * index}" for row in sentences(40, 3))
        (folder / f"{index}.txt").write_text("\n".join(lines), "utf-8")
    tokenizers = {"own": small_run, **{f"bytes-{n}": "bytes" for n in range(4)}}
    return subwordlab.compare(
        *sorted(folder.iterdir()),
        tokenizers=tokenizers | {"unknown": unknown_only()},
        reading=subwordlab.ReadOptions(parallel=True),
    )


@pytest.fixture(scope="module")
def languages_page(browser, languages, tmp_path_factory):
    with open_report(browser, languages, tmp_path_factory.mktemp("report")) as page:
        yield page


@pytest.fixture
def page(browser, compared, tmp_path):
    with open_report(browser, compared, tmp_path) as page:
        yield page


def table_under(page, heading):
    return page.locator(f"h3:has-text('{heading}') ~ .table table").first


def test_corpus_text_stays_text_and_nothing_is_fetched(page):
    assert (page.title(), page.events) == ("Tokenizers compared · subwordlab", ["request"])
    assert HOSTILE in page.locator(".verdict b").first.inner_text()
    assert page.locator("img").count() == 0
    assert page.locator(".legend bdi").last.inner_text() == "<i>bytes"


def test_the_first_screen_has_the_answer_and_lines_that_load_it(browser, small_run, rows, tmp_path):
    result = subwordlab.compare(rows, tokenizers=[small_run, "bytes"])
    with open_report(browser, result, tmp_path) as page:
        name, code = result.domains[0].recommended, page.locator(".usage pre")
        assert page.locator(".verdict b").inner_text() == f"Use {name} for rows.csv."
        assert code.bounding_box()["y"] + code.bounding_box()["height"] < 844
        exec(code.inner_text(), variables := {})
    assert variables["tokenizer"].name_or_path == str(small_run / "tokenizers" / name)


def test_each_metric_links_to_its_definition_and_says_what_is_better(page):
    headers = table_under(page, "Fidelity").locator("th")
    assert headers.count() > 5
    for header in headers.all()[1:]:
        definition = page.locator(header.locator("a").get_attribute("href"))
        assert definition.inner_text().split() == header.inner_text().split()
        assert re.search("(higher|lower) is better$", header.inner_text())
    targets = page.locator("a").evaluate_all("links => links.map(link => link.hash)")
    assert {page.locator(target).count() for target in set(targets)} == {1}


def test_a_lossy_tokenizer_shows_its_loss_and_is_never_the_best(browser, tmp_path):
    tokenizers = {"unknown": unknown_only(), "bytes": "bytes"}
    result = subwordlab.compare({"zh": ["你 好 世 界"] * 50}, tokenizers=tokenizers, split="all")
    lossy, lossless = result.results
    assert lossy.bytes_per_token > lossless.bytes_per_token
    assert (lossy.lost_rate, lossless.lost_rate) == (pytest.approx(4 / 7), 0)
    with open_report(browser, result, tmp_path) as page:
        best, last = page.locator("table").first.locator("tbody tr").all()
        assert (best.get_attribute("class"), best.inner_text().split()[0]) == ("best", "bytes")
        assert "3.750\nloses 57.1% of the text" in last.inner_text()
        assert "never counts as the best" in page.locator(".caveat").inner_text()
        assert "flatters" in page.locator("#term-lossy + dd").inner_text()
        assert page.locator(".legend bdi").all_inner_texts() == ["bytes"]
        assert "unknown is not drawn" in page.locator("figcaption").first.inner_text()
        assert lossy.character_error_rate > 1
        assert page.get_by_text("Character errors pass 100% where").is_visible()


def test_hebrew_runs_from_the_right_and_bytes_are_joined_into_characters(browser, tmp_path):
    shown = subwordlab.show(f"{HEBREW}\n你 ab", tokenizers="bytes")
    with open_report(browser, shown, tmp_path) as page:
        hebrew, chinese = (line.locator("span") for line in page.locator(".tokens").all())
        lefts = [token.bounding_box()["x"] for token in hebrew.all()]
        assert (lefts, len(lefts)) == (sorted(lefts, reverse=True), len(HEBREW) + 1)
        assert chinese.all_inner_texts() == ["你", "·", "a", "b"]
        assert chinese.first.get_attribute("data-tokens") == "3"
        assert chinese.first.bounding_box()["x"] < chinese.last.bounding_box()["x"]
        assert page.get_by_text("A box marked ×3 is three tokens").is_visible()


def test_a_worst_split_shows_its_source_text(languages_page, languages):
    section = languages_page.locator("details").last
    row = section.locator("h3:text-is('Worst splits') ~ .columns > div").nth(3).locator("tr").nth(1)
    worst = languages.rows_of(languages.domains[-1])[3].worst_splits[0]
    assert worst.tokens[0].startswith("<")
    assert row.locator("td").all_text_contents() == [worst.text, worst.text, str(worst.count)]


def test_every_domain_has_its_chart_and_no_two_series_share_a_colour(languages_page):
    assert languages_page.locator("details:has(svg)").count() == 9
    marks = languages_page.locator(".legend").first.locator("i")
    colours = marks.evaluate_all("marks => marks.map(mark => mark.style.color)")
    assert len(set(colours)) == len(colours) >= 7


@pytest.mark.parametrize(("width", "media"), [(390, "screen"), (1280, "screen"), (718, "print")])
def test_no_column_is_hidden(languages_page, languages, width, media):
    page = languages_page
    page.set_viewport_size({"width": width, "height": 844})
    page.emulate_media(media=media)
    page.evaluate("document.querySelectorAll('details').forEach(section => section.open = true)")
    overflows = page.locator(".table, html").evaluate_all(
        "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth + 1).length"
    )
    page.reload()
    page.emulate_media(media="screen")
    assert overflows == 0
    headers = page.locator(".heat-map th:not(:first-child)").all_inner_texts()
    assert [h.strip() for h in headers] == 3 * [t.tokenizer for t in languages.tokenizers]


def test_a_stronger_colour_is_better_in_every_heat_map(languages_page):
    for heading, sign in (("Parity", -1), ("Bytes per token", 1), ("Bigram bits per byte", -1)):
        cells = table_under(languages_page, heading).locator("tbody tr").last.locator(".heat")
        shades = cells.evaluate_all(
            "cells => cells.map(c => [+c.dataset.value, getComputedStyle(c).backgroundColor])"
        )
        strengths = [float(colour.strip(")").split()[-1]) for _, colour in sorted(shades)[::sign]]
        assert strengths == sorted(strengths) and strengths[0] < strengths[-1], heading


def test_a_header_sorts_by_value_and_leaves_blanks_last(page, compared):
    table = table_under(page, "Learnability")
    names = table.locator("tbody td:first-child")
    rows = sorted(compared.results[:4], key=lambda row: row.bigram_bits_per_byte)
    for order in (rows, rows[::-1]):
        table.get_by_role("button", name="Bigram bits per byte").click()
        assert names.all_inner_texts() == [row.tokenizer for row in order]
    for direction in ("ascending", "descending"):
        table.get_by_role("button", name="Place").press("Enter")
        assert names.last.inner_text() == "<i>bytes"
        assert table.locator(f"th[aria-sort={direction}]").count() == 1
    table.get_by_role("button", name="Behind the leader").click()
    first = table.locator("tbody tr").first
    assert ("leader" in first.inner_text(), first.get_attribute("class")) == (True, "best")


def test_the_gini_row_stays_last(languages_page):
    table = table_under(languages_page, "Parity")
    for _ in range(2):
        for button in table.get_by_role("button").all()[:2]:
            button.click()
            assert table.locator("tr").last.inner_text().startswith("Gini")


def test_print_has_closed_sections_headers_and_token_boundaries(languages_page):
    page = languages_page
    page.reload()
    section = page.locator("details").last
    header, token = section.locator("th").first, section.locator(".tokens span").first
    assert not header.evaluate("header => header.checkVisibility()")
    page.emulate_media(media="print", color_scheme="dark")
    try:
        assert (
            header.evaluate("header => header.checkVisibility() && header.innerText") == "Tokenizer"
        )
        assert token.evaluate("token => getComputedStyle(token).borderInlineEndWidth") == "1px"
        assert page.evaluate("getComputedStyle(document.body).color") == "rgb(29, 36, 48)"
    finally:
        page.emulate_media(media="screen", color_scheme="light")


def test_both_themes_are_legible(page):
    backgrounds = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        for selector in (".verdict p", ".aside", "td.heat", "td small", ".tokens span", "svg text"):
            assert contrast(page.locator(selector)) >= 4.5, (scheme, selector)
    assert backgrounds == ["rgb(255, 255, 255)", "rgb(20, 24, 31)"]
