import json
import re
import shutil

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

import subwordlab
from tests.support import texts
from tests.support.commands import in_new_process


def card_of(folder):
    return ModelCard((folder / "README.md").read_text())


def train(corpus, out, **options):
    options = subwordlab.TokenizerOptions(**{"algorithm": "bpe", "vocab_size": [600]} | options)
    subwordlab.train_tokenizers(corpus, out=out, options=options, overwrite=True)
    return next(out.glob("*/tokenizer.json")).parent


def test_a_runs_cards_have_its_scores_and_none_of_its_text(small_run):
    results = json.loads((small_run / "results.json").read_text())
    score, model = results["score"]["results"][0], card_of(small_run / "model")
    data = model.data
    assert (data.library_name, data.pipeline_tag) == ("transformers", "text-generation")
    assert (data.license, data.datasets) == (None, None)
    assert {entry.metric_type: entry.metric_value for entry in data.eval_results} == {
        key: round(score[key], 4) for key in ("bits_per_byte", "perplexity")
    }
    assert "80 steps" in model.text and "plausible at best" in model.text
    for card in (model, *map(card_of, small_run.glob("tokenizers/*-600"))):
        assert results["chosen_because"] in card.text and "no understanding" in card.text
        for row in results["comparison"]["results"]:
            mark = " (chosen)" if row["tokenizer"] == results["chosen_tokenizer"] else ""
            assert f"| {row['tokenizer']}{mark} | 600 | {row['bytes_per_token']:.3f} (" in card.text
        assert results["generation"]["prompts"][0]["text"] not in card.text


@pytest.mark.parametrize("folder", ["model", "tokenizers/wordpiece-600"])
def test_the_snippet_runs_in_its_folder(small_run, folder, monkeypatch, capsys):
    monkeypatch.chdir(small_run / folder)
    exec(re.search(r"```python\n(.*?)```", card_of(small_run / folder).text, re.DOTALL)[1], {})
    assert capsys.readouterr().out.endswith("\n")


@pytest.mark.parametrize("holdout", [0, 0.1])
def test_a_model_alone_claims_only_what_was_measured(rows, tmp_path, holdout):
    result = subwordlab.pretrain(
        rows, tokenizer="bytes", out=tmp_path, size="nano", steps=2, holdout=holdout
    )
    card = card_of(tmp_path)
    expected = [round(result.validation_bits_per_byte, 4)] if holdout else []
    assert [entry.metric_value for entry in card.data.eval_results or []] == expected
    assert ("a little optimistic" if holdout else "nothing was measured") in card.text
    assert "No comparison" in card.text


def test_a_data_set_is_named_even_under_a_label(hub, tmp_path):
    hub.repositories["lab/rows"] = {"train.txt": texts.book(200).encode()}
    options = "--out", tmp_path / "t", "--algorithm", "word"
    trained = in_new_process("train-tokenizers", "mine=hf:lab/rows", *options, **hub.environment)
    assert trained.status == 0, trained.err
    card = card_of(tmp_path / "t/word")
    assert card.data.datasets == ["lab/rows"] and "It can lose text" in card.text


def test_names_stay_text(tmp_path):
    name = "<b>*x*</b> [a](b) | `c`\n# d"
    card = card_of(train({name: texts.sentences(500)}, tmp_path, special_token=["<i>"]))
    html = MarkdownIt("commonmark").enable("table").render(card.text)
    assert not re.search("<(b|i|em|a href.*)>", html) and html.count("<h1>") == 1


def test_our_card_follows_the_folder_and_the_users_stays(tmp_path):
    path = train({"one": texts.sentences(500)}, tmp_path) / "README.md"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    train({"two": texts.sentences(600)}, tmp_path)
    assert "for two" in path.read_text()
    path.write_text(edited := path.read_text() + "\nCite our paper.\n")
    train({"three": texts.sentences(700)}, tmp_path)
    assert path.read_text() == edited
    sent = subwordlab.push(tmp_path, "lab/t", dry_run=True).card
    assert "Cite our paper." in sent and 'name = "lab/t"' in sent


@pytest.mark.parametrize("name", ["model", "tokenizers/unigram-600"])
def test_a_deleted_card_is_made_again_and_a_downloaded_one_readdressed(small_run, tmp_path, name):
    folder = shutil.copytree(small_run, tmp_path / "run") / name
    usual, other = (subwordlab.push(folder, to, dry_run=True).card for to in ("lab/a", "old/b"))
    (folder / "README.md").unlink()
    assert subwordlab.push(folder, "lab/a", dry_run=True).card == usual
    (folder / "README.md").write_text(other)
    assert subwordlab.push(folder, "lab/a", dry_run=True).card == usual != other


def test_a_score_on_the_validation_text_is_called_optimistic(rows, write, tmp_path):
    other = write("other.txt", texts.book(60, seed=7))
    subwordlab.run(
        rows,
        out=tmp_path / "run",
        options=subwordlab.TokenizerOptions(algorithm="bpe", vocab_size=[300, 600]),
        validation=str(other),
        choose_by="bigram",
        size="nano",
        steps=2,
    )
    text = card_of(tmp_path / "run/model").text
    assert all(
        s in text for s in ("a little optimistic", "another corpus for validation", "width 768")
    )
