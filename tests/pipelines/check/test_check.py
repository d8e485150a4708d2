import json
import shutil

import pytest
from tokenizers import Tokenizer, decoders, models

import subwordlab
from tests.pipelines.check.test_checks import CONFIG, edit, train
from tests.support.texts import DOMAINS, HOSTILE, INPUTS, sentences

# Land and Bartolo (2024) verified that GPT-2 cannot repeat these, such as ` TheNitrome`.
PUBLISHED_FOR_GPT2 = {
    *(40241, 30905, 39752, 40240, 30898, 45544, 36173, 30212, 42089, 30897, 30208, 23090, 37574),
    *(31573, 14827, 42066, 9364, 39749, 39142, 39714, 40219, 30899, 13150, 5815, 17629, 39655),
}


def by_name(result):
    return {finding.check: finding for finding in result.findings}


def test_gpt2(gpt2_model):
    result = subwordlab.check(gpt2_model)
    findings = by_name(result)
    assert not result.failures
    assert {findings[name].status for name in ("combining_marks", "padding")} == {"warn"}
    found = {*findings["undertrained_tokens"].token_ids}
    assert found >= PUBLISHED_FOR_GPT2 and len(found) < 2 * len(PUBLISHED_FOR_GPT2)


@pytest.mark.parametrize(
    ("repository", "lost"),
    [("google-bert/bert-base-uncased", "capitals"), ("google-t5/t5-small", "line breaks")],
)
def test_text_that_published_tokenizers_lose(hub_tokenizer, repository, lost):
    skip = "auto_tokenizer", "unreachable_tokens", "padding"
    findings = by_name(subwordlab.check(hub_tokenizer(repository), tokenizer_only=True, skip=skip))
    assert findings["round_trip"].status == "fail" and lost in findings["round_trip"].message
    assert "emoji" in findings["unknown_tokens"].message


@pytest.mark.parametrize("domain", DOMAINS)
def test_our_bpe_fails_nothing_and_reaches_each_token(tmp_path, domain):
    corpus = DOMAINS[domain]()
    result = subwordlab.check(train(tmp_path, corpus), corpus)
    assert (result.failures, by_name(result)["unreachable_tokens"].status) == ([], "pass")


def test_a_run_checks_what_it_makes_and_nothing_fails(small_run):
    stored = json.loads((small_run / "results.json").read_text())["findings"]
    statuses = {finding["check"]: finding["status"] for finding in stored}
    assert (statuses["padding"], statuses["embedding_rows"]) == ("pass", "pass")
    for folder in (small_run, *small_run.glob("tokenizers/*-*")):
        assert subwordlab.check(folder).failures == []


def test_extend_shows_the_warnings_of_what_it_makes(cli, rows, write, tmp_path):
    years = write("years.csv", "text\n" + "".join(f"{n} in 2024 or 1999\n" for n in range(300)))
    options = "--add", 10, "--general", rows, "--out", tmp_path / "out"
    outcome = cli("extend", "bytes", years, *options, "--keep-near-duplicates")
    for page in (outcome.out, (tmp_path / "out/report.html").read_text()):
        assert "Numbers of four digits" in page and "Checks" in page


@pytest.mark.parametrize(("unk_token", "failure"), [(None, "round_trip"), ("?", "unknown_tokens")])
def test_a_tokenizer_that_drops_or_rejects_most_text(tmp_path, unk_token, failure):
    backend = Tokenizer(models.BPE({"A": 0, "C": 1, "AC": 2}, [("A", "C")], unk_token=unk_token))
    backend.decoder = decoders.Fuse()
    backend.save(str(tmp_path / "tokenizer.json"))
    assert [finding.check for finding in subwordlab.check(tmp_path).failures] == [failure]


@pytest.mark.slow
def test_the_classic_style_only_warns_in_what_is_made_of_it(rows, tmp_path):
    base = train(tmp_path / "t", sentences(300, seed=1), style="classic")
    extended = subwordlab.extend(base, rows, add=5, out=tmp_path / "extended")
    assert (by_name(extended)["round_trip"].status, by_name(extended)["padding"].status) == (
        "warn",
        "pass",
    )
    subwordlab.pretrain(rows, tokenizer=base, out=tmp_path / "m", budget=subwordlab.Budget(steps=1))
    assert by_name(subwordlab.check(tmp_path / "m"))["special_ids"].status == "pass"


def test_strict_exits_with_1_only_for_a_failure(cli):
    dropout = INPUTS / "tokenizers/dropout.json"
    lenient, strict = cli("check", dropout), cli("check", dropout, "--strict")
    assert (lenient.status, strict.status, strict.out) == (0, 1, lenient.out)
    assert "1 failure" in strict.out and "To fix it: Set dropout to null" in strict.out
    assert cli("check", dropout, "--strict", "--skip", "deterministic").status == 0
    assert "Did you mean padding?" in cli("check", dropout, "--skip", "pading").error


@pytest.mark.parametrize("name", ["spm", "vocab-txt", "vocab-merges", "tiny.tiktoken"])
def test_any_format_gives_the_documented_keys(cli, name):
    findings = cli("check", INPUTS / "tokenizers" / name, "--json").json["findings"]
    assert all(
        {"check", "status", "message", "token_ids"} <= finding.keys() for finding in findings
    )
    assert {finding["status"] for finding in findings} <= {"pass", "warn", "fail", "skipped"}


def test_the_corpus_stays_text_in_the_report_and_the_terminal(cli, write, tmp_path):
    corpus, page = write("a.txt", HOSTILE), tmp_path / "check.html"
    outcome = cli("check", INPUTS / "tokenizers/vocab-txt", corpus, "--report", page)
    assert "&lt;script&gt;" in page.read_text() and "<script>alert" not in page.read_text()
    assert "<script>" in outcome.out and "\x1b" not in outcome.out


def test_push_stops_on_a_failure_that_breaks_loading(cli, small_run, tmp_path):
    folder = shutil.copytree(small_run / "model", tmp_path / "model")
    edit(CONFIG, {"eos_token_id": 50256})(folder)
    error = cli("push", folder, "owner/name", "--dry-run").error
    assert "fails the check special_ids, so nothing was sent" in error
