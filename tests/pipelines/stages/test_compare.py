import pytest

import subwordlab
from tests.support.texts import book, sentences


def test_bytes_has_one_token_a_byte_on_each_domain():
    long = book(2000)
    result = subwordlab.compare({"short": ["你好", "abc"], "long": [long]}, tokenizers="bytes")
    assert [(r.domain, r.bytes, r.tokens) for r in result.results] == [
        ("short", 9, 9),
        ("long", len(long), len(long)),
    ]
    assert result.results[0].characters_per_token == 5 / 9


def test_cutting_a_document_into_passages_changes_no_count(small_run):
    long, folder = book(2000, seed=9), small_run / "tokenizers"
    counted = [result.tokens for result in subwordlab.compare([long], tokenizers=folder).results]
    assert counted == [
        len(result.ids) for result in subwordlab.show(long, tokenizers=folder).results
    ]


def test_a_lossy_tokenizer_is_flagged_and_never_wins(rows, tmp_path):
    subwordlab.train_tokenizers(
        rows, out=tmp_path, options=subwordlab.TokenizerOptions(algorithm="word")
    )
    result = subwordlab.compare(
        [*sentences(200, seed=4), "Unheard of"], tokenizers=[tmp_path, "bytes"]
    )
    word, plain = result.results
    assert word.bytes_per_token > plain.bytes_per_token
    assert (word.lossy, word.bigram_bits_per_byte, result.domains[0].best) == (True, None, "bytes")
    assert 0 < word.round_trip_rate < 1


@pytest.mark.parametrize("split", ["validation", "test", "train"])
def test_split_is_chosen_and_recorded(cli, small_run, rows, split):
    asked = [] if split == "validation" else ["--split", split]
    result = cli("compare", rows, "-t", small_run, *asked, "--json").json["results"][0]
    sizes = cli(
        "train-tokenizers", rows, "--out", small_run / "tokenizers", "--vocab-size", 600, "--json"
    ).json["corpus"]
    assert (result["split"], result["bytes"]) == (split, sizes[f"{split}_bytes"])


def test_the_table_fits_80_columns(cli, small_run, rows):
    out = cli("compare", rows, "-t", f"{'long-' * 12}={small_run}").out
    assert "easiest for a bigram" in " ".join(out.split())
    assert max(map(len, out.splitlines())) <= 80
