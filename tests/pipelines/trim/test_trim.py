import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import subwordlab as lab
from pipelines.deriving.measuring import _with_vectors
from pipelines.deriving.result import BeforeAfter
from pipelines.trim import inputs
from pipelines.trim.result import SizePoint
from pipelines.trim.sizes import search_sizes, size_point
from pipelines.trim.view import verdict
from tests.support import bases, families
from tests.support.pushing import MODEL_FILES
from tests.support.texts import sentences


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return bases.save_base("gpt2", tmp_path_factory.mktemp("trim") / "base")


@pytest.fixture(scope="module")
def bilingual(tmp_path_factory):
    out = tmp_path_factory.mktemp("trim") / "bilingual"
    text = [*sentences(800, 3), *bases.greek(800, 4)]
    lab.train_tokenizers(text, algorithm=["bpe"], vocab_size=1200, out=out)
    return out / "bpe-1200"


def test_the_command_gives_the_answer_first_and_is_reused(cli, base, rows, tmp_path):
    arguments = "trim", base, rows, "--keep", 330, "--out", (out := tmp_path / "out")
    shown = " ".join(cli(*arguments).out.split())
    assert shown.startswith(
        "With 330 of its 403 tokens, the model is 6% smaller. That is too little"
    )
    card, report = ((out / name).read_text() for name in ("README.md", "report.html"))
    for row in ("Parameters", "Bytes on disk", "Tokens", "Bits per byte", "Bytes generated/s"):
        assert row in shown and row in card and row in report
    assert "license_name: tiny-1.0" in card and "rows.csv" not in card
    assert "rows.csv" not in (out / "provenance.json").read_text()
    again = cli(*arguments, "--json")
    result = json.loads(again.out)
    assert "already trimmed" in again.err
    assert (result["vocab_size_before"], result["vocab_size_after"]) == (403, 330)
    assert result["parameters_before"] - result["parameters_after"] == 73 * 32
    files = [out / "model.safetensors", out / "tokenizer.json"]
    assert result["disk_bytes_after"] == sum(path.stat().st_size for path in files)
    assert "differs in --keep (330 there, 320 now)" in cli(*arguments[:4], 320, "--out", out).error
    sent = {file.name for file in lab.push(out, "user/trimmed", dry_run=True).files}
    assert sent == {*MODEL_FILES, "id_map.json", "LICENSE"}


def test_a_dry_run_charts_the_sizes_and_advises_against_a_small_saving(cli, base, rows, tmp_path):
    report = tmp_path / "dry.html"
    outcome = cli("trim", base, f"<img src>={rows}", "--dry-run", "--report", report)
    assert outcome.out.startswith("Advice: keep it as it is.")
    assert "Size against quality" in outcome.out and "<svg" in report.read_text()
    assert "<img src>" not in report.read_text() and [*tmp_path.iterdir()] == [report]


def test_auto_removes_the_other_language_unless_general_protects_it(trim, bilingual, tmp_path):
    english, greek = sentences(1500, 5), bases.greek(1500, 6)
    alone = trim(bilingual, english, keep="auto")
    both = trim(bilingual, english, keep="auto", general=greek, dry_run=True)
    assert alone.vocab_size_after < 850 < 1100 < both.vocab_size_after
    assert [text.token_change < 0.01 for text in (*alone.results, *both.results)] == [True] * 3
    tokenizer = alone.load_tokenizer()
    assert tokenizer.decode(ids := tokenizer(greek[0]).input_ids) == greek[0]
    assert len(ids) > 2 * len(lab.show(greek[0], tokenizers=bilingual).results[0].ids)


def test_each_of_several_corpora_is_measured(trim, bilingual):
    corpora = {"large": sentences(3000, 5)}, {"small": bases.greek(400, 6)}
    result = trim(bilingual, *corpora, keep=700, dry_run=True)
    assert [text.domain for text in result.results] == ["large", "small"]
    assert [0 < text.token_change < 0.25 for text in result.results] == [True, True]


def test_a_sample_is_mentioned_only_if_one_was_taken(trim, bilingual, monkeypatch):
    def is_mentioned():
        trim(bilingual, keep=700, dry_run=True, progress=(events := []).append)
        return any("a random" in getattr(event, "text", "") for event in events)

    assert not is_mentioned()
    monkeypatch.setattr(inputs, "_SAMPLE_BYTES", 5000)
    assert is_mentioned()


def test_held_out_text_does_not_choose_tokens(trim, bilingual, write):
    other = write("greek.csv", "\n".join(["text", *bases.greek(50, 6)]))
    result = trim(bilingual, keep=700, validation=str(other), dry_run=True)
    assert result.results[0].token_change > 1
    with pytest.raises(lab.UserError, match="No smaller size"):
        trim(bilingual, keep="auto", validation=str(other))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keep": 100}, r"keep=100` is too few. 259 tokens of base must stay"),
        ({"keep": 403}, "has only 403 tokens"),
        ({"keep": "half"}, "takes auto or a number"),
        ({"keep": -5}, "takes auto or a number"),
        ({"minutes": -1}, "must be 0 or more"),
        ({"minutes": 1, "tokenizer_only": True}, "repairs a model"),
        ({"holdout": 0}, "measures on held-out text"),
        ({"out": None}, "the folder for the result"),
        ({"general": sentences(12)}, "too small to judge by"),
    ],
)
def test_bad_input_is_refused_before_the_weights_are_loaded(
    trim, base, tmp_path, settings, message
):
    steps = []
    with pytest.raises(lab.UserError, match=message):
        trim(base, progress=steps.append, **settings)
    assert lab.Step("Loading the model") not in steps and not (tmp_path / "out").exists()


def test_a_small_corpus_the_base_itself_and_a_bare_alphabet_are_refused(trim, base):
    with pytest.raises(lab.UserError, match="too small to judge by: it has"):
        trim(base, sentences(30))
    with pytest.raises(lab.UserError, match="holds the base"):
        trim(base, out=base, overwrite=True)
    with pytest.raises(lab.UserError, match="nothing to trim"):
        trim("bytes", keep="auto")


def test_a_validation_corpus_must_be_large_enough_too(trim, base, write):
    with pytest.raises(lab.UserError, match=r"one\.txt is too small to judge by"):
        trim(base, validation=str(write("one.txt", "Hello")))
    with pytest.raises(lab.UserError, match="too small to judge by"):
        trim(base, ["Hello"], validation=str(write("many.txt", "\n".join(sentences(99)))))


def test_the_advice_is_for_a_size_that_keeps_the_quality(cli, bilingual, rows):
    shown = " ".join(cli("trim", bilingual, rows, "--keep", 300, "--dry-run").out.split())
    assert 500 < int(shown.removeprefix("Advice: trim it to ").split()[0]) < 850
    assert "That loses over 1% in quality. Keep more." in shown


def test_a_word_tokenizer_says_that_it_loses_words(trim, tmp_path):
    lab.train_tokenizers(sentences(900), algorithm=["word"], out=tmp_path / "word")
    result = trim(tmp_path / "word", keep=100, dry_run=True)
    said, (text,) = " ".join(verdict(result)), result.results
    assert "Every removed word becomes the unknown token" in said and "unknown tokens rise" in said
    assert text.quality_loss > 0.1 and text.token_change == 0


def test_a_causal_model_that_loses_text_cannot_be_repaired(trim, base, tmp_path):
    lossy = shutil.copytree(base, tmp_path / "lossy")
    content = json.loads((lossy / "tokenizer.json").read_text())
    (lossy / "tokenizer.json").write_text(
        json.dumps(content | {"normalizer": {"type": "Lowercase"}})
    )
    with pytest.raises(lab.UserError, match="no repair could be measured"):
        trim(lossy, minutes=1)
    assert "--minutes" not in " ".join(verdict(trim(lossy, keep=270, dry_run=True)))


@pytest.mark.parametrize(
    ("tokens", "bits", "passes"), [(1020, 1.002, True), (1020, 1.003, False), (1030, 0.9, False)]
)
def test_validation_text_may_use_a_quarter_of_each_bound(tokens, bits, passes):
    counts = {"bytes": 1, "tokens_before": 1000, "unknown_before": 0, "unknown_after": 0}
    same = BeforeAfter(domain="a", split="validation", tokens_after=1000, **counts)
    other = replace(same, tokens_after=tokens, bits_per_byte_before=1, bits_per_byte_after=bits)
    assert size_point(10, None, [same, other]).is_within_bound == passes


def test_a_model_that_reads_no_text_cannot_be_repaired(trim, tmp_path):
    base = families.save_family("WhisperForConditionalGeneration", tmp_path / "base")
    with pytest.raises(lab.UserError, match="cannot be repaired"):
        trim(base, minutes=1)


@pytest.mark.parametrize("needed", [300, 5000, 21_000, 70_000, 99_999])
def test_the_search_ends_a_little_above_the_smallest_size_that_passes(needed):
    def measure(size):
        facts = {"parameters": None, "token_change": 0, "quality_loss": 0, "cosine": None}
        return SizePoint(vocab_size=size, is_within_bound=size >= needed, **facts)

    points, size = search_sizes(measure, 300, 100_000, to_the_end=False)
    assert needed <= size < 1.1 * needed
    assert min(point.vocab_size for point in points) >= max(300, needed / 2.1)


def test_the_cosine_and_the_neighbours_of_known_vectors():
    def on_circle(degrees):
        return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], 1)

    counts = dict.fromkeys(("bytes", "tokens_before", "tokens_after"), 1)
    counted = BeforeAfter(domain="a", split="test", unknown_before=0, unknown_after=0, **counts)
    before = on_circle([0, 10, 120, 130, 240, 250])
    turned = _with_vectors(counted, before, on_circle([60, 70, 180, 190, 300, 310]))
    assert (turned.cosine, turned.neighbours_kept) == (pytest.approx(0.5), 1)
    assert turned.quality_loss == pytest.approx(0.5 / (1 + 6 / 30))
    swapped = _with_vectors(counted, before, on_circle([0, 120, 10, 130, 240, 250]))
    assert swapped.neighbours_kept == pytest.approx(1 / 3)
