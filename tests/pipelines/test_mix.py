"""These tests take `--mix` through each command that trains."""

import json

import pytest
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer

import subwordlab
from tests.support import texts

SHARES = [0.2, 0.3, 0.5]
NAMES = ["text", "code", "<i>cjk"]
MODEL = "--size", "nano", "--steps", 3


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    folder, arguments = tmp_path_factory.mktemp("mix"), []
    documents = texts.sentences(900), texts.modules(200), texts.clauses(60)
    for number, (name, rows) in enumerate(zip(NAMES, documents, strict=True)):
        path = folder / f"{number}.jsonl"
        path.write_text("\n".join(json.dumps({"text": row}) for row in rows))
        arguments.append(f"{name}={path}")
    return arguments


def weighted(values):
    return pytest.approx(sum(share * value for share, value in zip(SHARES, values, strict=True)))


@pytest.mark.parametrize(
    ("mix", "message"),
    [
        ("60,40", "2 shares, but there are 3 corpora: text, code and <i>cjk"),
        ("100", "needs two or more corpora"),
        ("-1,2,3", "must be above 0, not -1"),
        ("1,0,3", "must be above 0, not 0"),
        ("1,nan,3", "takes a number for each corpus, as in --mix 60,30,10, not 'nan'"),
        ("1,inf,3", "not 'inf'"),
        ("60/30/10", "not '60/30/10'"),
        ("1,,3", "not ''"),
        ("", "not ''"),
        ("50%,0.3,0.2", "% on only some"),
        ("1,1,1e-9", "under a millionth"),
    ],
)
def test_bad_shares_are_refused_before_reading(cli, corpora, tmp_path, mix, message):
    outcome = cli("train-tokenizers", *corpora, "--mix", mix, "--out", tmp_path / "out")
    assert message in outcome.error
    assert "Read " not in outcome.err and not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", [["pretrain", "-t", "bytes"], ["rank", "-t", "bytes"], ["run"]])
def test_every_command_checks_the_shares(cli, corpora, tmp_path, command):
    outcome = cli(*command, corpora[0], "--mix", "1,1", "--out", tmp_path / "out")
    assert "2 shares, but there is only one corpus: text" in outcome.error


@pytest.fixture(scope="module")
def run(corpora, tmp_path_factory):
    folder, notes = tmp_path_factory.mktemp("mixed") / "run", []
    result = subwordlab.run(
        *corpora,
        out=folder,
        mix=[2, 3, 5],
        options=subwordlab.TokenizerOptions(algorithm="bpe", vocab_size=[400]),
        model=subwordlab.ModelOptions(size="nano"),
        budget=subwordlab.Budget(steps=3),
        progress=notes.append,
    )
    return folder, result, str(notes)


def test_a_run_measures_each_corpus_and_its_headlines_follow_the_shares(run):
    _, result, notes = run
    times = 0.5 * result.corpus.train_bytes / result.tokenizers[0].mix[2].train_bytes
    assert f"<i>cjk is repeated {times:.0f} times to fill its share" in notes
    whole, *rows = result.comparison.results
    assert [row.domain for row in rows] == NAMES
    assert 1 / whole.bytes_per_token == weighted(1 / row.bytes_per_token for row in rows)
    assert [c.bytes_per_token for c in result.tokenizers[0].mix] == [
        row.bytes_per_token for row in rows
    ]
    model = result.pretraining
    assert model.validation_bits_per_byte == weighted(c.bits_per_byte for c in model.mix)
    assert model.epochs == pytest.approx(
        sum(c.trained_bytes for c in model.mix) / model.corpus.train_bytes, rel=0.02
    )
    whole, *scores = result.score.results
    assert whole.bits_per_byte == weighted(score.bits_per_byte for score in scores)


def test_score_agrees_with_the_run_on_one_of_its_corpora(run, corpora):
    folder, result, _ = run
    (score,) = subwordlab.score(folder, corpora[1]).results
    assert (score.split, score.left_out_passages) == ("test", 0)
    assert score.bits_per_byte == pytest.approx(result.score.results[2].bits_per_byte, rel=1e-5)


def test_the_mix_is_in_the_cards_and_the_report(run, tmp_path):
    folder, result, _ = run
    subwordlab.write_report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Training mix of the model" in page and "repeated 1" in page and "<i>cjk" not in page
    for card in ("model", "tokenizers/bpe-400"):
        assert r"| \<i\>cjk | 50.0% |" in (folder / card / "README.md").read_text()


def test_a_share_buys_tokens_and_another_mix_is_not_reused(cli, run, corpora, write, tmp_path):
    def chinese_tokens(folder):
        tokenizer = Tokenizer.from_file(str(folder / "bpe-400/tokenizer.json"))
        return len(tokenizer.encode("".join(texts.clauses(60))).ids)

    folder = run[0] / "tokenizers"
    command = "train-tokenizers", *corpora, "--algorithm", "bpe", "--vocab-size", 400, "--out"
    for config in ("mix: 20,30,50", "mix: [0.2, 0.3, 0.5]"):
        again = cli(*command, folder, "--config", write("config.yaml", config))
        assert "Already trained" in again.err and "50.0%  repeated 1" in again.out
    assert "there, not given now" in cli(*command, folder).error
    assert "differs in --mix" in cli(*command, folder, "--mix", "1,1,1").error
    assert cli(*command, tmp_path / "plain").status == 0
    assert "mix" not in json.loads((tmp_path / "plain/provenance.json").read_text())["settings"]
    assert chinese_tokens(folder) < 0.8 * chinese_tokens(tmp_path / "plain")


def test_the_saved_plan_repeats_the_mix(cli, run, corpora):
    model = run[0] / "model"
    command = "pretrain", *corpora, "-t", model, "--config", model / "plan.yaml", "--dry-run"
    planned = cli(*command, "--steps", 500, "--json").json
    assert [corpus["share"] for corpus in planned["mix"]] == SHARES
    assert "the model may memorize it" in planned["warnings"][-1]


def test_a_ranking_follows_the_shares(cli, corpora, tmp_path):
    options = "-t", "bytes", "--seeds", 1, "--processes", 1, "--out", tmp_path / "ranking"
    (row,) = cli("rank", *corpora, "--mix", "2,3,5", *MODEL, *options, "--json").json["results"]
    assert row["bits_per_byte"] == weighted(corpus["bits_per_byte"] for corpus in row["mix"])
    shares = [corpus["trained_bytes"] / row["trained_bytes"] for corpus in row["mix"]]
    assert shares == pytest.approx(SHARES, abs=0.02)
    assert "on each corpus" in (tmp_path / "ranking/report.html").read_text()
    assert "differs in --mix" in cli("rank", *corpora, *MODEL, *options).error


def test_a_separate_validation_corpus_is_not_weighted(cli, corpora, write, tmp_path):
    other = "--validation", write("other.txt", texts.book(10, seed=5))
    options = "-t", "bytes", "--mix", "2,3,5", "--out", tmp_path / "model"
    outcome = cli("pretrain", *corpora, *other, *MODEL, *options)
    assert "of validation text: " in outcome.out and "Training mix" in outcome.out
    assert "each corpus" not in outcome.out


def test_a_mixed_chat_tokenizer_and_its_model_work_in_stock_transformers(cli, corpora, tmp_path):
    mix, trained, pretrained = ("--mix", "60,30,10"), tmp_path / "bpe-500", tmp_path / "model"
    options = "--algorithm", "bpe", "--vocab-size", 500, "--chat-template", "chatml"
    assert cli("train-tokenizers", *corpora, *mix, *options, "--out", tmp_path).status == 0
    assert cli("pretrain", *corpora, *mix, *MODEL, "-t", trained, "--out", pretrained).status == 0
    model = AutoModelForCausalLM.from_pretrained(pretrained)
    chats = [
        [{"role": "user", "content": text}] for text in ("天下", "def add(a, b): return a + b")
    ]
    for folder in (trained, pretrained):
        tokenizer = AutoTokenizer.from_pretrained(folder)
        batch = tokenizer.apply_chat_template(chats, padding=True, return_tensors="pt")
        short, long = map(tokenizer.convert_ids_to_tokens, batch["input_ids"].tolist())
        assert [short[0], short[-1]] == ["<|im_start|>", "<|pad|>"]
        assert [long[0], long[-2]] == ["<|im_start|>", "<|im_end|>"]
        assert model.config.pad_token_id == tokenizer.pad_token_id
        assert model(**batch).logits.shape == (2, len(long), len(tokenizer))
