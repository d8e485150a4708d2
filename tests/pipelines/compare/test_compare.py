import re
from collections import Counter
from dataclasses import replace

import pytest
from tokenizers import Tokenizer, normalizers

import subwordlab
from pipelines.compare.verdict import describe_loss
from pipelines.compare.view import summary_table
from pipelines.reporting.glossary import Glossary
from pipelines.reporting.report import template_environment
from pipelines.reporting.tables import markdown_table
from tests.support.texts import book, letters, modules, sentences
from tokenizer_training.loading.hugging_face import HFTokenizer


@pytest.mark.slow
def test_bytes_has_one_token_per_byte_on_each_domain():
    long = book(2000)
    result = subwordlab.compare({"short": ["你好", "abc"], "long": [long]}, tokenizers="bytes")
    assert [(r.domain, r.bytes, r.tokens) for r in result.results] == [
        ("short", 9, 9),
        ("long", len(long), len(long)),
    ]
    assert result.results[0].characters_per_token == 5 / 9


@pytest.mark.slow
def test_cutting_a_document_into_passages_changes_no_count(small_run):
    long, folder = book(2000, seed=9), small_run / "tokenizers"
    counted = [result.tokens for result in subwordlab.compare([long], tokenizers=folder).results]
    assert counted == [
        len(result.ids) for result in subwordlab.show(long, tokenizers=folder).results
    ]


def test_a_lossy_tokenizer_is_flagged_and_never_wins(rows, tmp_path):
    subwordlab.train_tokenizers(rows, out=tmp_path, algorithm="word")
    result = subwordlab.compare(
        [*sentences(200, seed=4), "Unheard of"], tokenizers=[tmp_path, "bytes"]
    )
    word, plain = result.results
    assert word.bytes_per_token > plain.bytes_per_token
    assert (word.lossy, word.bigram_bits_per_byte, result.domains[0].winner) == (
        True,
        None,
        "bytes",
    )
    assert 0 < word.round_trip_rate < 1


@pytest.mark.parametrize("split", ["validation", "test", "train"])
def test_split_is_chosen_and_recorded(cli, small_run, rows, split):
    flags = [] if split == "validation" else ["--split", split]
    result = cli("compare", rows, "-t", small_run, *flags, "--json").json["results"][0]
    sizes = cli(
        "train-tokenizers", rows, "--out", small_run / "tokenizers", "--vocab-size", 600, "--json"
    ).json["corpus"]
    assert (result["split"], result["bytes"]) == (split, sizes[f"{split}_bytes"])


def test_the_terminal_warns_of_a_lossy_tokenizer_and_names_the_report(cli, rows, write, tmp_path):
    cli("train-tokenizers", rows, "--out", tmp_path / "t", "--algorithm", "word")
    other, report = write("other.txt", "你好，世界"), tmp_path / "report.md"
    assert "lossy" not in cli("compare", other, "-t", "bytes").out
    out = " ".join(cli("compare", other, "-t", tmp_path / "t", "--report", report).out.split())
    assert "can look cheap" in out and "On other.txt, word loses 100% of the text" in out
    assert "100% of its tokens are unknown" in out
    assert out.endswith(str(report))


def test_the_table_fits_80_columns(cli, small_run, rows):
    out = cli("compare", rows, "-t", f"{'long-' * 12}={small_run}").out
    assert "bigram" in out
    assert "…" not in out
    assert max(map(len, out.splitlines())) <= 80


@pytest.mark.slow
def test_a_clear_lead_wins_and_equals_share_first_place(small_run, tmp_path):
    subwordlab.train_tokenizers(modules(400), out=tmp_path, algorithm=["bpe"], vocab_size=[600])
    bpe, text = small_run / "tokenizers/bpe-600", sentences(4000, seed=3)
    alone = subwordlab.compare(text, tokenizers={"foreign": tmp_path, "native": bpe})
    foreign, native = alone.results
    assert (alone.domains[0].winner, native.place, foreign.place) == ("native", 1, 2)
    assert 0 < foreign.gap_interval.low < foreign.gap < foreign.gap_interval.high
    assert foreign.gap == pytest.approx(foreign.bigram_bits_per_byte - native.bigram_bits_per_byte)

    twice = subwordlab.compare(text, tokenizers={"foreign": tmp_path, "a": bpe, "b": bpe})
    assert ([row.place for row in twice.results], twice.domains[0].winner) == ([3, 1, 1], None)
    assert "It cannot be told apart from b." in twice.domains[0].verdict


def test_between_sizes_there_is_a_trade_off_and_no_winner(small_run, rows):
    result = subwordlab.compare(rows, tokenizers=[small_run / "tokenizers/bpe-600", "bytes"])
    (domain,) = result.domains
    assert (domain.winner, [row.place for row in result.results]) == (None, [None, None])
    reason = "the lowest bits per byte that n-gram models predict for a new model of width 768"
    assert re.match(rf"bpe-600 has {reason} .*, [\d.]+% ahead of bytes\.", domain.verdict)
    assert domain.recommended == "bpe-600"


def test_the_recommended_size_need_not_be_the_largest(cli, write, tmp_path):
    genome = write("genes.txt", "\n\n".join(letters("ACGT", 1000, seed) for seed in range(200)))
    options = subwordlab.TokenizerOptions(algorithm="bpe", vocab_size=[258, 2048])
    subwordlab.train_tokenizers(genome, out=tmp_path / "tokenizers", options=options)
    arguments = "compare", genome, "-t", tmp_path / "tokenizers", "--report", tmp_path / "a.html"
    (domain,) = cli(*arguments, "--json").json["domains"]
    # Bases are random, so merging them gains nothing, and their rare pairs are hard to estimate.
    assert domain["recommended"] == "bpe-258"
    assert "If the number of tokens matters most, bpe-2048 needs" in domain["recommendation"]
    out = " ".join(cli(*arguments).out.split())
    assert out.startswith(f"Use bpe-258 for genes.txt. {domain['verdict']}")
    assert out.count("Use bpe") == (tmp_path / "a.html").read_text().count(domain["verdict"]) == 1


@pytest.mark.slow
def test_the_recommendation_says_when_it_would_change(tmp_path):
    docs = subwordlab.read("builtin:python-docs", max_bytes="600kB")
    subwordlab.train_tokenizers(docs, out=tmp_path, algorithm="bpe", vocab_size=[512, 2048, 8192])
    (domain,) = subwordlab.compare(docs, tokenizers=tmp_path).domains
    (size,) = re.findall(r"changes to bpe-(\d+) with 100 times the text", domain.recommendation)
    assert int(size) > int(domain.recommended.removeprefix("bpe-"))


def test_intervals_contain_their_values_and_need_enough_text(small_run):
    bpe = small_run / "tokenizers/bpe-600"
    for text in (sentences(400, seed=3), [book(150, seed=3)]):
        (result,) = subwordlab.compare(text, tokenizers=bpe).results
        for name in ("bytes_per_token", "fertility", "typo_distance"):
            assert result.intervals[name].low < getattr(result, name) < result.intervals[name].high
    (short,) = subwordlab.compare(sentences(3, seed=3), tokenizers=bpe).results
    assert short.fertility > 1
    assert {short.intervals[name] for name in ("bytes_per_token", "fertility")} == {None}


def test_counts_cover_what_the_sample_does_not(small_run):
    text = [*sentences(2000, seed=3), "你"]
    result = subwordlab.compare(text, tokenizers="bytes", sample_bytes=2000)
    assert 1800 < result.domains[0].sample_bytes <= 2000
    assert result.results[0].tokens == len("".join(text).encode())
    assert result.results[0].used_rate == len({*"".join(text).encode()}) / 257


@pytest.mark.parametrize(("lengths", "gini"), [([1, 3], 0.25), ([2, 4, 6], 2 / 9)])
def test_parity_and_gini(cli, write, lengths, gini):
    files = [write(f"languages/{length}.txt", f"{'x' * length}\n" * 40) for length in lengths]
    result = cli("compare", files[0].parent, "-t", "bytes", "--parallel", "--json").json
    assert [row["parity"] for row in result["results"]] == [n / lengths[0] for n in lengths]
    assert result["tokenizers"][0]["gini"] == pytest.approx(gini)
    assert result["results"][1]["intervals"]["parity"]["low"] == lengths[1] / lengths[0]


def test_a_file_before_its_folder_is_the_first_language(cli, write):
    first, _ = write("languages/z.txt", "ab\n"), write("languages/a.txt", "abcd\n")
    outcome = cli("compare", first, first.parent, "-t", "bytes", "--parallel")
    rows = [line.split() for line in outcome.out.splitlines()[-4:-1]]
    assert rows == [["z.txt", "1.00"], ["a.txt", "2.00"], ["Gini", "0.167"]]


def test_parity_is_on_the_lines_that_every_language_has(cli, write):
    files = write("a.txt", "x\nlong line\nx\n"), write("b.txt", "yy\n\nyy\n")
    outcome = cli("compare", *files, "-t", "bytes", "--parallel", "--json")
    assert [row["parity"] for row in outcome.json["results"]] == [1, 2]
    assert outcome.err.count("left out 1 line") == 1
    for shifted in ("z\n", "z\n\nz\nz\n", "z\nz\n\n"):
        other = write("c.txt", shifted)
        assert "c.txt" in cli("compare", *files, other, "-t", "bytes", "--parallel").error


def test_unknown_tokens_do_not_make_a_tokenizer_the_most_even(cli, write, rows, tmp_path):
    cli("train-tokenizers", rows, "--out", tmp_path / "t", "--algorithm", "word")
    files = write("a.txt", "ka lo\n"), write("b.txt", "你好 世界\n")
    tokenizers = "-t", tmp_path / "t", "-t", "bytes"
    result = cli("compare", *files, *tokenizers, "--parallel", "--json").json
    word, plain = result["tokenizers"]
    assert word["gini"] < plain["gini"]
    assert result["parity_verdict"].startswith("bytes")


def test_each_record_is_encoded_once(small_run, monkeypatch):
    encoded, encode = Counter(), HFTokenizer._encode_chunks

    def counting(tokenizer, chunks, with_spans):
        encoded.update((tokenizer.name, chunk.text) for chunk in chunks if chunk.starts_document)
        return encode(tokenizer, chunks, with_spans)

    monkeypatch.setattr(HFTokenizer, "_encode_chunks", counting)
    records = [*{*sentences(300, seed=5)}]
    result = subwordlab.compare(records, tokenizers=[small_run / "tokenizers/bpe-600", "bytes"])
    assert "n-gram models predict" in result.domains[0].recommendation
    assert encoded == Counter((name, text) for name in ("bpe-600", "bytes") for text in records)


@pytest.fixture(scope="module")
def lowercasing(small_run, tmp_path_factory):
    """Return a tokenizer that compresses well, and changes nothing but case."""
    tokenizer = Tokenizer.from_file(str(small_run / "tokenizers/bpe-600/tokenizer.json"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.save(str(path := tmp_path_factory.mktemp("lowercasing") / "tokenizer.json"))
    return path


@pytest.mark.parametrize("flags", [[], pytest.param(["--parallel"], marks=pytest.mark.slow)])
def test_a_lossy_rival_with_under_half_the_tokens_is_named(cli, write, lowercasing, flags):
    files = [write(f"{n}.txt", "\n".join(sentences(40, seed=n)).title()) for n in (3, 4)]
    arguments = "compare", *files, "-t", "bytes", "-t", f"lower={lowercasing}", *flags
    page, markdown = (files[0].with_suffix(suffix) for suffix in (".html", ".md"))
    out = " ".join(cli(*arguments, "--report", page, "--report", markdown).out.split())
    result = cli(*arguments, "--json").json
    verdict = result["parity_verdict"] or result["domains"][0]["recommendation"]
    for shown in (out, verdict, page.read_text(), markdown.read_text()):
        assert "lower needs less than half the tokens of bytes" in shown
        assert "only in spacing, punctuation or case" in shown
        assert not re.search(r"\bloses\b", shown)


def test_a_stored_result_that_counted_spacing_as_lost_is_not_said_to_lose_text(lowercasing):
    (row,) = subwordlab.compare(["KA LO", "ka lo"], tokenizers=lowercasing).results
    stored = replace(row, lost_rate=row.changed_rate, changed_rate=None)
    assert describe_loss(stored) == "alters 50.0% of the texts"


def test_a_lossy_rival_that_saves_less_is_not_named(small_run, lowercasing):
    tokenizers = {"bpe": small_run / "tokenizers/bpe-600", "lower": lowercasing}
    result = subwordlab.compare(
        [*sentences(40, seed=3), *(s.upper() for s in sentences(5))], tokenizers=tokenizers
    )
    assert result.results[1].tokens < result.results[0].tokens
    assert result.domains[0].verdict.endswith("that has a vocabulary and is lossless.")


@pytest.fixture(scope="module")
def two_domains(small_run):
    """Return a comparison in which each domain has its own recommendation."""
    texts = {"prose": sentences(300, seed=3), "<i>": [letters("ACGT", 200, n) for n in range(40)]}
    tokenizers = [small_run / "tokenizers" / f"{name}-600" for name in ("bpe", "unigram")]
    return subwordlab.compare(texts, tokenizers=[*tokenizers, "bytes"])


def test_the_recommended_row_leads_its_size_and_is_the_only_bold_one(two_domains):
    for domain in two_domains.domains:
        assert any(domain.recommended in group.leaders for group in domain.sizes)
        assert summary_table(two_domains, domain).bold_rows == [domain.recommended]


def test_a_loading_snippet_names_its_corpora(small_run, tmp_path):
    texts = {"prose": sentences(20, seed=3), "<i>": sentences(20, seed=4)}
    result = subwordlab.compare(texts, tokenizers=[small_run / "tokenizers/bpe-600", "bytes"])
    subwordlab.write_report(result, tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert re.findall("To load the tokenizer (.*?), run", page) == ["for prose and &lt;i&gt;"]


def test_notes_that_hold_for_several_corpora_are_said_once(cli, small_run, rows):
    corpora = f"a={rows}", f"b={rows}"
    outcome = cli("compare", *corpora, "-t", small_run / "tokenizers/bpe-600", "-t", "bytes")
    assert "Each of a and b was trained on" in outcome.err
    out = " ".join(outcome.out.split())
    assert out.startswith("Use bpe-600 for a and b. a and b: bpe-600 has the lowest")
    assert [out.count(note) for note in ("has the lowest", "may reverse", "Bigram:")] == [1, 1, 1]


@pytest.mark.parametrize("count", [1, 2])
def test_a_chosen_tokenizer_is_marked_and_no_leader_is(two_domains, count):
    result = replace(two_domains, domains=two_domains.domains[:count])
    page = template_environment().from_string(
        '{% import "compare/sections.html" as sections with context %}'
        "{{ sections.comparison_summary(result, chosen) }}"
        "{{ sections.comparison_details(result, chosen=chosen) }}"
    )
    html = page.render(result=result, chosen="unigram-600", glossary=Glossary(has_links=True))
    assert {*re.findall('class="best"><td.*?<bdi>(.*?)<', html)} == {"unigram-600 (chosen)"}
    assert not re.search("leader|Place|has the lowest|class=.heat", html)
    card = markdown_table(summary_table(result, result.domains[0], chosen="unigram-600"))
    assert "| unigram-600 (chosen) |" in card and "Place" not in card
    assert "Place" in markdown_table(summary_table(result, result.domains[0]))
