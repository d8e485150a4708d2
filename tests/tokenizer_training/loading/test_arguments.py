import base64
import hashlib
import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import subwordlab
from tests.support.commands import in_new_process
from tokenizer_training.byte_alphabet import from_byte_level

R50K_ADDRESS = "https://openaipublic.blob.core.windows.net/encodings/r50k_base.tiktoken"


def shown(text, tokenizer, **options):
    (result,) = subwordlab.show(text, tokenizers=tokenizer, **options).results
    return result


def names(*tokenizers):
    return [result.tokenizer for result in subwordlab.show("a", tokenizers=tokenizers).results]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("Akwirw ier", [33901, 86, 343, 86, 220, 959]),
        (" someunknownPlace", [617, 34680, 27271]),
        (" The", [383]),
        (" the", [262]),
        ("Hello", [15496]),
        ("你好", [19526, 254, 25001, 121]),
    ],
)
def test_gpt2_ids(gpt2, text, ids):
    result = shown(text, gpt2)
    assert (result.ids, result.round_trip) == (ids, True)


def test_gpt2_tokens(gpt2):
    assert shown("你好", gpt2).tokens == ["<e4><bd>", "<a0>", "<e5><a5>", "<bd>"]
    aspirin = shown("CC(=O)OC1=CC=CC=C1C(O)=O", gpt2).tokens
    assert (len(aspirin), ")=" in aspirin) == (19, True)
    assert shown("<|endoftext|>", gpt2, allow_special=True).ids == [50256]
    assert 50256 not in shown("<|endoftext|>", gpt2).ids


def test_gpt2_counts(cli, gpt2, corpora):
    (verdict,) = subwordlab.compare(corpora / "english/the-verdict.txt", tokenizers=gpt2).results
    assert (verdict.tokens, verdict.vocab_size) == (5_145, 50_257)
    files = [corpora / f"parallel/{language}.txt" for language in ("eng", "zho-CN", "hin", "tam")]
    results = cli("compare", *files, "-t", gpt2, "--parallel", "--json").json["results"]
    assert [result["tokens"] for result in results] == [52_128, 167_852, 398_023, 844_386]
    assert [round(result["parity"], 2) for result in results] == [1, 3.22, 7.64, 16.20]


def test_bytes():
    assert shown("你好", "bytes").ids == list(bytes.fromhex("e4 bd a0 e5 a5 bd"))


def test_folders_files_and_labels(small_run, tmp_path):
    folder = small_run / "tokenizers"
    all_names = ["bpe-600", "unigram-600", "wordpiece-600"]
    assert names(folder) == names(small_run) == all_names
    assert names(folder / "bpe-600/tokenizer.json", f"mine={folder / 'unigram-600'}") == [
        "bpe-600",
        "mine",
    ]
    assert names(f"a={folder}") == [f"a/{name}" for name in all_names]
    shutil.copytree(folder / "bpe-600", tmp_path / "x=[1]/bpe-600")
    assert names(folder / "bpe-600", str(tmp_path / "x=[1]")) == ["run/bpe-600", "x=[1]/bpe-600"]


def test_saved_truncation_and_padding_do_not_distort_counts(small_run, tmp_path):
    original = small_run / "tokenizers/bpe-600/tokenizer.json"
    tokenizer = Tokenizer.from_file(str(original))
    tokenizer.enable_truncation(2)
    tokenizer.enable_padding(length=99)
    tokenizer.save(str(tmp_path / "padded.json"))
    assert (
        shown("one two three", tmp_path / "padded.json").ids == shown("one two three", original).ids
    )


def test_saved_dropout_is_turned_off(write):
    original = Path(__file__).parents[2] / "inputs/tokenizers/dropout.json"
    config = json.loads(original.read_bytes())
    assert config["model"]["dropout"] > 0
    config["model"]["dropout"] = None
    stories = original.parents[1] / "stories.txt"
    first, second, expected = (
        subwordlab.compare(stories, tokenizers={"bpe": path}).results
        for path in (original, original, write("off.json", json.dumps(config)))
    )
    assert first == second == expected


def test_hub_id(hub, small_run):
    folder = small_run / "tokenizers/wordpiece-600"
    hub.repositories["lab/mine"] = {"tokenizer.json": (folder / "tokenizer.json").read_bytes()}
    (result,) = in_new_process("show", "a b", "-t", "lab/mine", "--json", **hub.environment).json[
        "results"
    ]
    assert (result["tokenizer"], result["ids"]) == ("lab/mine", shown("a b", folder).ids)
    message = in_new_process("show", "a", "-t", "lab/absent", **hub.environment).error
    assert "no such file or folder" in message
    assert "no such model" in message


def test_faulty_arguments(cli, small_run, write, tmp_path):
    assert "Did you mean" in cli("show", "a", "-t", small_run / "tokenizers/bpe-60").error
    assert "holds no tokenizer.json" in cli("show", "a", "-t", tmp_path).error
    assert "can be loaded" in cli("show", "a", "-t", write("t.json", "{}")).error
    assert "cl100k_base, o200k_base" in cli("show", "a", "-t", "tiktoken:cl100").error
    assert "spacy:zz" in cli("show", "a", "-t", "spacy:zz").error


def test_tiktoken_through_its_real_loader(gpt2, tmp_path, monkeypatch):
    """r50k_base is GPT-2's vocabulary, so its file can be made here, and passes tiktoken's hash."""
    vocabulary = json.loads(Path(hf_hub_download(gpt2, "tokenizer.json")).read_bytes())["model"][
        "vocab"
    ]
    ranks = sorted(
        (rank, from_byte_level(token)) for token, rank in vocabulary.items() if rank < 50256
    )
    lines = b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in ranks)
    (tmp_path / hashlib.sha1(R50K_ADDRESS.encode()).hexdigest()).write_bytes(lines)
    text = "Hello 你好 <|endoftext|>"
    for flags, allowed in (([], False), (["--allow-special"], True)):
        outcome = in_new_process(
            "show",
            text,
            "-t",
            "tiktoken:r50k_base",
            "--json",
            *flags,
            TIKTOKEN_CACHE_DIR=str(tmp_path),
        )
        (result,), expected = outcome.json["results"], shown(text, gpt2, allow_special=allowed)
        assert (result["ids"], result["tokens"], result["round_trip"]) == (
            expected.ids,
            expected.tokens,
            True,
        )
    (tmp_path / "a.txt").write_text("Hello 你好, tokenizers of 12345 naïve words\n" * 3)
    tokenizer_flags = "-t", "tiktoken:r50k_base", "-t", gpt2
    # The new process cannot reach the Hub, and would spend most of a minute trying again.
    variables = {"TIKTOKEN_CACHE_DIR": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    result = in_new_process(
        "compare", tmp_path / "a.txt", *tokenizer_flags, "--json", **variables
    ).json
    assert result["results"][0] | {"tokenizer": gpt2} == result["results"][1]
    assert result["overlaps"][0]["jaccard"] == 1


@pytest.mark.parametrize("name", ["cl100k_base", "o200k_base"])
def test_tiktoken_without_a_connection(tmp_path, name):
    outcome = in_new_process(
        "show", "a", "-t", f"tiktoken:{name}", TIKTOKEN_CACHE_DIR=str(tmp_path)
    )
    assert f"could not download {name}" in outcome.error


def test_spacy_has_tokens_but_no_ids(rows):
    result = shown("Don't go to N.Y.!", "spacy:en")
    assert (result.tokens, result.ids) == (["Do", "n't", "go", "to", "N.Y.", "!"], None)
    (measured,) = subwordlab.compare(["Don't go!"], tokenizers="spacy:en").results
    assert (measured.tokens, measured.vocab_size, measured.bigram_bits_per_byte) == (4, None, None)


@pytest.mark.parametrize("argument", ["tiktoken:cl100k_base", "spacy:en"])
def test_missing_extra_names_the_install_command(cli, monkeypatch, argument):
    monkeypatch.setitem(sys.modules, argument.partition(":")[0], None)
    message = cli("show", "a", "-t", argument).error
    assert re.search(r"\[baselines\] .* -m pip install 'spacy[^ ]*' 'tiktoken[^ ]*'$", message)
