"""These tests cover the advice, and extending a tokenizer without a model."""

import pytest
from transformers import AutoTokenizer

import subwordlab
from tests.support import bases
from tests.support.texts import HOSTILE, INPUTS, molecules, sentences


@pytest.fixture
def base(tmp_path):
    (folder := tmp_path / "base").mkdir()
    bases.byte_level().save(str(folder / "tokenizer.json"))
    return folder


def test_a_dry_run_charts_the_savings_ends_in_advice_and_writes_nothing(cli, base, greek, tmp_path):
    command = "extend", base, greek, "--dry-run", "--out", tmp_path / "out"
    result, text = cli(*command, "--json").json, cli(*command).out
    domain, general = result["results"]
    assert (domain["domain"], general["domain"]) == ("greek.csv", "builtin:python-docs")
    assert (result["advice"], result["added"]) == ("extend", result["learnable"])
    assert (domain["bits_per_byte_before"], domain["bits_per_byte_after"]) == (None, None)
    tokens = {point["added"]: point["tokens"] for point in result["curve"]}
    assert tokens[result["added"]] == domain["tokens_after"]
    assert [domain["tokens_before"], *tokens.values()] == sorted(
        {domain["tokens_before"], *tokens.values()}, reverse=True
    )
    assert "█" in text and "Fresh" in text and "Advice: extend" in text.split("\n\n")[-1]
    assert not (tmp_path / "out").exists()


def test_the_advice_follows_the_text(base, general, gpt2, hub_tokenizer):
    def advise(base, texts):
        return subwordlab.extend(base, texts, general=general, tokenizer_only=True, dry_run=True)

    assert advise(base, sentences(600, 1)).advice == "keep"
    replace = advise(gpt2, molecules(1500))
    assert (replace.advice, "pre-tokenizer" in replace.reason) == ("replace", True)
    lossy = advise(hub_tokenizer("google-t5/t5-small"), bases.greek(300))
    assert (lossy.advice, "loses text" in lossy.reason) == ("extend", True)
    assert (lossy.results[0].unknown_before > 50, lossy.results[0].unknown_after) == (True, 0)


@pytest.mark.parametrize(
    "name",
    [
        "openai-community/gpt2",
        "google-bert/bert-base-uncased",
        "google-t5/t5-small",
        pytest.param("FacebookAI/xlm-roberta-base", marks=pytest.mark.slow),
    ],
)
def test_stock_transformers_loads_it_with_the_bases_settings(
    cli, greek, general, tmp_path, hub_tokenizer, name
):
    options = "--tokenizer-only", "--add", 60, "--general", general, "--out", tmp_path, "--json"
    result = cli("extend", hub_tokenizer(name), greek, *options).json
    before, after = map(AutoTokenizer.from_pretrained, (name, tmp_path))
    assert (result["added"], len(after)) == (60, len(before) + 60 + (before.pad_token is None))
    assert before.special_tokens_map.items() <= after.special_tokens_map.items()
    assert {*before.all_special_ids} | {after.pad_token_id} == {*after.all_special_ids}
    assert after.model_max_length == before.model_max_length
    assert after("Hello, world!", "Again") == before("Hello, world!", "Again")
    assert max(after(bases.greek(1)[0]).input_ids) >= len(before)
    card = (tmp_path / "README.md").read_text()
    assert f"base_model: {name}" in card and "license: " in card


def test_a_widened_pre_tokenizer_is_reported_and_saved(cli, base, general, tmp_path):
    hindi, out = INPUTS / "hindi.txt", tmp_path / "out"
    options = "--format", "lines", "--general", general, "--add", 200, "--out", out
    assert "combining marks" in " ".join(cli("extend", base, hindi, *options).out.split())
    assert len(AutoTokenizer.from_pretrained(out).tokenize(" किताब")) == 1


def test_the_result_is_reused_pushed_and_kept_out_of_later_scores(cli, base, greek, tmp_path):
    command = "extend", base, greek, "--add", 30, "--out", (out := tmp_path / "out"), "--json"
    first, again = cli(*command), cli(*command)
    assert (again.json, "already extended" in again.err) == (first.json, True)
    assert "--add (30 there, 31 now)" in cli(*command[:4], 31, *command[5:]).error
    card = (out / "README.md").read_text()
    (out / "README.md").unlink()
    pushed = cli("push", out, "me/it", "--dry-run", "--with-report", "--json").json
    assert (pushed["kind"], "report.html" in str(pushed["files"])) == ("tokenizer", True)
    assert card.partition("## Use")[0] in pushed["card"]
    assert cli("compare", greek, "-t", out, "--json").json["domains"][0]["split"] == "validation"


def test_general_text_that_was_trained_on_is_not_measured(base, greek):
    domain, general = subwordlab.extend(base, greek, general=greek, dry_run=True).results
    assert (general.split, general.bytes) == ("test", domain.bytes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--add", "0"], "--add takes auto or a whole number"),
        (["--add", "many"], "--add takes auto or a whole number"),
        (["--minutes", "-1"], "--minutes must be 0 or more"),
        (["--minutes", "1", "--steps", "3"], "Give one of them"),
        (["--holdout", "0"], "measures on held-out text"),
        (["--layers", "3"], "Unknown option: --layers"),
    ],
)
def test_bad_options(cli, base, greek, tmp_path, options, message):
    assert message in cli("extend", base, greek, "--out", tmp_path / "out", *options).error
    assert not (tmp_path / "out").exists()


def test_the_base_is_never_the_output_and_an_empty_extension_is_refused(cli, base, greek, write):
    for argument in (base, base / "tokenizer.json"):
        error = cli("extend", argument, greek, "--out", base, "--overwrite").error
        assert "never changed" in error
    assert "Give --out" in cli("extend", base, greek).error
    few = write("few.csv", "text\n" + "\n".join(sentences(40)))
    assert "nothing to add" in cli("extend", base, few, "--out", few.parent / "out").error


def test_the_report_shows_corpus_text_as_text_on_a_phone(browser, base, general, tmp_path):
    corpus = {HOSTILE: [f"{row} <b><img>" for row in bases.greek(300)]}
    result = subwordlab.extend(base, corpus, general=general, dry_run=True)
    subwordlab.write_report(result, tmp_path / "report.html")
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator(".verdict").inner_text().startswith(f"Advice: {result.advice}")
    assert "<script>" in page.title() and page.locator("img").count() == 0
    assert page.locator(".tokens span").count() == len(result.useful_tokens) > 5
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
