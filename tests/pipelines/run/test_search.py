import json
import shutil
from dataclasses import replace

import pytest
from tokenizers import Tokenizer

import subwordlab
from pipelines.choosing import choose
from tests.support import texts
from tokenizer_training.analysis import prediction

NANO = subwordlab.ModelOptions(size="nano")
GENES = [texts.letters("ACGT", 400, seed) for seed in range(300)]


def run(corpus, out, steps=20, progress=lambda _: None, **options):
    return subwordlab.run(
        corpus,
        out=out,
        options=subwordlab.TokenizerOptions(**options),
        model=NANO,
        budget=subwordlab.Budget(steps=steps),
        progress=progress,
    )


def tried(result, field):
    return {getattr(candidate, field) for candidate in result.search.candidates}


@pytest.fixture(scope="module")
def genome(tmp_path_factory):
    folder = tmp_path_factory.mktemp("genome") / "run"
    return folder, run(GENES, folder)


def test_random_dna_gets_k_mers_in_place_of_the_default(genome):
    _, result = genome
    assert tried(result, "algorithm") == {"bpe", "wordpiece", "unigram", "kmer"}
    assert {258, 320, 384, 512, 1024, 2048, 4096} <= tried(result, "vocab_size")
    assert (result.chosen_by, result.ranking) == ("ngram", None)
    assert "of the 200 steps needed" in result.chosen_because
    rows = {row.tokenizer: row for row in result.search.candidates}
    chosen, default = rows[result.chosen_tokenizer], rows[result.search.default]
    # K-mers waste nothing on random bases, whose entropy is 2 bits. BPE's uneven tokens do.
    assert (chosen.algorithm, chosen.behind, default.tokenizer) == ("kmer", 0, "bpe-1024")
    assert 2 < chosen.bits_per_byte < 2.05 < default.bits_per_byte
    assert sum(result.search.gains.values()) == pytest.approx(1 - 1 / (1 + default.behind))


def test_the_winner_joins_the_three_usual_folders(genome):
    folder, result = genome
    names = ["bpe-1024", "wordpiece-1024", "unigram-1024", result.chosen_tokenizer]
    assert [tokenizer.tokenizer for tokenizer in result.tokenizers] == names
    assert [row.tokenizer for row in result.comparison.results] == names
    assert {path.parent.name for path in folder.glob("tokenizers/*/tokenizer.json")} == {*names}
    saved, used = (
        Tokenizer.from_file(str(folder / name / "tokenizer.json"))
        for name in (f"tokenizers/{names[-1]}", "model")
    )
    assert saved.encode(GENES[0]).ids == used.encode(GENES[0]).ids
    assert "What the alternatives cost" in (folder / "model/README.md").read_text()


def test_the_choice_is_confirmed_on_text_that_did_not_select_it(genome):
    _, result = genome
    rows = {row.tokenizer: row for row in result.search.candidates}
    _, with_default = confirmations = result.search.confirmations
    assert (with_default.rival, with_default.interval.low > 0) == ("bpe-1024", True)
    for confirmation in confirmations:
        assert confirmation.interval.low < confirmation.behind < confirmation.interval.high
        assert confirmation.behind != rows[confirmation.rival].behind
    # That interval is only the text's, and would understate how far a real model can differ.
    assert "±" not in " ".join([*result.search.answer, result.chosen_because])


def test_the_winner_does_not_replace_a_tokenizer_of_the_users(genome, tmp_path):
    folder = shutil.copytree(genome[0], tmp_path / "run")
    (folder / "provenance.json").replace(folder / ".work/provenance.json")  # It is unfinished.
    shutil.rmtree(mine := folder / "tokenizers" / genome[1].chosen_tokenizer)
    size = genome[1].tokenizers[-1].requested_vocab_size
    options = subwordlab.TokenizerOptions(algorithm="kmer", vocab_size=size, pad_token="<|mine|>")
    subwordlab.train_tokenizers(GENES, out=mine.parent, options=options)
    with pytest.raises(subwordlab.UserError, match="differs in `pad_token`"):
        run(GENES, folder)
    assert "<|mine|>" in (mine / "tokenizer.json").read_text()


def test_the_report_opens_with_three_sentences_and_a_chart(genome, tmp_path):
    _, result = genome
    which, how_much, what_mattered = result.search.answer
    assert which.startswith(f"Use {result.chosen_tokenizer}: k-mer with")
    assert "fewer bits per byte" in how_much and "than bpe-1024, the usual default" in how_much
    assert "% to " in how_much and "mattered most" in what_mattered
    assert "for a model of 54.2k parameters that trains on" in which
    subwordlab.write_report(result, tmp_path / "report.html")
    first_screen = (tmp_path / "report.html").read_text().split("<h2>")[0]
    assert all(part in first_screen for part in [*result.search.answer, "<svg", "within 1%"])


@pytest.mark.slow
def test_an_axis_that_is_given_is_not_searched(tmp_path):
    given = {"algorithm": "bpe,wordpiece,unigram", "vocab_size": [450, 500], "profile": "smiles"}
    result = run(texts.molecules(1500), tmp_path, 2, **given)
    assert tried(result, "tokenizer") == {tokenizer.tokenizer for tokenizer in result.tokenizers}
    assert len(result.tokenizers) == 6


@pytest.mark.slow
def test_molecules_also_get_atoms_and_the_chemistry_profile(tmp_path):
    result = run(texts.molecules(1500), tmp_path, 2, vocab_size=[450])
    assert "atom" in tried(result, "algorithm")
    assert tried(result, "pre_tokenizer") == {"smiles", "chemistry"}


def test_numbers_get_the_digit_rules_and_special_tokens_keep_their_room(tmp_path):
    lines = [f"{s} {7919 * n % 10**6}" for n, s in enumerate(texts.sentences(600))]
    result = run(lines, tmp_path, 2, algorithm="bpe", chat_template="chatml")
    with_rules = {f"text, digits {rule}" for rule in ("single", "pairs", "groups")}
    assert tried(result, "pre_tokenizer") == {"text", *with_rules}
    assert min(tried(result, "vocab_size")) == 256 + len(result.tokenizers[0].special_tokens)
    assert (tmp_path / "model/chat_template.jinja").is_file()


@pytest.mark.slow
def test_an_interrupted_search_goes_on_and_ends_as_an_unbroken_one(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(choose, "MIN_TRIAL_STEPS", 2)
    monkeypatch.setattr("pipelines.training.hardware.worker_environments", lambda *_: [{}])
    unbroken = run(rows, tmp_path / "unbroken", 150, vocab_size=[600])

    def interrupt(event):
        if isinstance(event, subwordlab.Step) and event.detail == "4 of 6 models done":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(rows, tmp_path / "broken", 150, interrupt, vocab_size=[600])
    events = []
    resumed = run(rows, tmp_path / "broken", 150, events.append, vocab_size=[600])
    assert subwordlab.Note("Already trained: 3 of the 3 models.") in events
    assert subwordlab.Note("Already trained: 4 of the 6 models.") in events
    assert (resumed.search, resumed.score) == (unbroken.search, unbroken.score)

    first = json.loads((tmp_path / "broken/.work/search/finalists/results.json").read_bytes())
    assert {run["seed"] for row in first["results"] for run in row["runs"]} == {0}
    ranking = resumed.ranking
    assert [[run.seed for run in row.runs] for row in ranking.results] == [[1000, 1001, 1002]] * 2
    assert (resumed.chosen_by, resumed.chosen_tokenizer) == ("rank", ranking.recommended)
    assert tried(resumed, "measured_by") == {"rank", None}  # SuperBPE has no score.
    (confirmation,) = resumed.search.confirmations
    gaps = {row.tokenizer: row.behind for row in resumed.search.candidates}
    assert gaps[confirmation.rival] == pytest.approx(confirmation.behind)
    flops = sum(row["flops"] for row in first["results"]) + 3 * sum(
        r.flops for r in ranking.results
    )
    assert 0 < flops <= 0.45 * resumed.pretraining.flops


def test_baselines_are_in_the_answer_and_change_nothing_else(cli, small_run, rows, gpt2, tmp_path):
    before = json.loads((small_run / "results.json").read_bytes())["search"]
    folder = shutil.copytree(small_run, tmp_path / "run")
    settings = "--vocab-size", 600, "--steps", 80, "--size", "nano"
    more = "--baseline", "bytes", "--baseline", "spacy:en", "--baseline", gpt2
    alone = cli("run", rows, "--out", folder, *settings, *more[:2], "--json").json["search"]
    printed = " ".join(cli("run", rows, "--out", folder, *settings, *more).out.split())
    result = json.loads((folder / "results.json").read_bytes())
    assert result["search"]["candidates"] == before["candidates"]
    by_bytes, by_spacy, _ = result["search"]["baselines"]
    assert alone["baselines"] == [by_bytes]
    assert (by_bytes["behind"] > 0.05, by_spacy["behind"]) == (True, None)
    assert "fewer tokens than bytes, and about" in result["search"]["answer"][1]
    assert all(sentence in printed for sentence in result["search"]["answer"])
    assert by_bytes["behind_range"]["low"] < by_bytes["behind"] < by_bytes["behind_range"]["high"]


def test_every_table_counts_the_same_tokens(genome):
    _, result = genome
    searched = {row.tokenizer: row.bytes_per_token for row in result.search.candidates}
    compared = {row.tokenizer: row.bytes_per_token for row in result.comparison.results}
    assert compared == pytest.approx({name: searched[name] for name in compared})


def lower_unigrams_score(monkeypatch, lead):
    """Make the n-grams put Unigram ahead of every other candidate, by this share."""

    def predict(scores, *arguments):
        predicted = predict_each(scores, *arguments)
        best = min(
            (e for name, e in predicted.items() if "unigram" not in name), key=lambda e: e.value
        )
        ahead = replace(best, value=best.value * (1 - lead), resampled=best.resampled * (1 - lead))
        return {name: ahead if "unigram" in name else e for name, e in predicted.items()}

    predict_each = prediction.predict_each
    monkeypatch.setattr(prediction, "predict_each", predict)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lead", "plan_for", "chosen"),
    [(0.011, None, "bpe-600"), (0.03, None, "unigram-600"), (0.03, "1B", "bpe-600")],
)
def test_n_grams_alone_leave_bpe_only_for_a_wide_lead_and_a_small_model(
    rows, tmp_path, monkeypatch, lead, plan_for, chosen
):
    lower_unigrams_score(monkeypatch, lead)
    result = subwordlab.run(rows, out=tmp_path, vocab_size=600, steps=2, plan_for=plan_for)
    assert result.chosen_tokenizer == chosen
    assert ("BPE stays" in result.chosen_because) == (chosen == "bpe-600")


@pytest.mark.slow
def test_a_repeated_run_keeps_the_tokenizer_of_its_model(rows, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        lower_unigrams_score(patch, 0.03)
        assert run(rows, tmp_path, 2, vocab_size=[600]).chosen_tokenizer == "unigram-600"
    lower_unigrams_score(monkeypatch, -0.03)
    assert run(rows, tmp_path, 2, vocab_size=[600]).chosen_tokenizer == "unigram-600"
    again = subwordlab.run(rows, out=tmp_path, vocab_size=600, steps=2, overwrite=True)
    assert again.chosen_tokenizer != "unigram-600"


def test_choose_by_bigram_searches_nothing(cli, rows, tmp_path):
    options = "--algorithm", "bpe", "--vocab-size", "300,600", "--steps", 2, "--json"
    result = cli("run", rows, "--out", tmp_path, "--choose-by", "bigram", *options).json
    assert (result["chosen_by"], result["chosen_tokenizer"]) == ("bigram", "bpe-600")
    assert [
        (row["bits_per_byte"], row["measured_by"]) for row in result["search"]["candidates"]
    ] == [(row["bigram_bits_per_byte"], "bigram") for row in result["comparison"]["results"]]
    # The bigram score favours the larger size, so it gives no estimate for the smaller.
    assert [row["behind"] for row in result["search"]["candidates"]] == [None, 0]


@pytest.mark.slow
def test_a_default_that_the_ranking_excludes_still_gets_a_report(cli, tmp_path, write):
    words = " ".join(texts.letters("abcdefgh", 7, seed % 9000) for seed in range(20_000))
    options = "--algorithm", "bpe", "--vocab-size", "300,400,16000", "--choose-by", "rank"
    outcome = cli("run", write("a.txt", words), "--out", tmp_path / "o", *options, "--steps", 2)
    report = (tmp_path / "o/report.html").read_text()
    assert "Too large for the budget" in report and "No other choice did clearly" in outcome.out
    assert "<svg" in report.split("<h2>")[0]


def test_a_pre_tokenizer_that_clashes_with_a_special_token_is_skipped(tmp_path):
    lines = [*(f"{s} <mol>" for s in texts.sentences(300)), *texts.molecules(300)]
    events = []
    result = run(lines, tmp_path, 2, events.append, vocab_size=[450], special_token="<mol>")
    assert tried(result, "pre_tokenizer") == {"text"}
    assert any("No other pre-tokenizer" in getattr(event, "text", "") for event in events)
