"""Each format gives the ids of its own library, in every command, or one clear error."""

import base64
import json
import re
import shutil
import sys
from pathlib import Path

import pytest
import sentencepiece
import tiktoken
from tiktoken.load import load_tiktoken_bpe
from tiktoken_ext import openai_public
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer

import subwordlab
from tests.support.commands import in_new_process
from tests.support.texts import sentences
from tokenizer_training.byte_alphabet import BYTE_ALPHABET, from_byte_level
from tokenizer_training.corpus.corpus import Chunk
from tokenizer_training.loading.arguments import load_hf_tokenizer, load_tokenizer

INPUTS = Path(__file__).parents[2] / "inputs"
SAMPLES, STORIES = INPUTS / "tokenizers", INPUTS / "stories.txt"
MODEL, RANKS = SAMPLES / "spm/tokenizer.model", SAMPLES / "tiny.tiktoken"
KINDS = ["spm", "vocab-merges", "vocab-txt", "tiny.tiktoken", "llama3-style.tiktoken"]
TEXT = "The owl found 12345 maps.  It's a  naïve\nhat, 你好 "
TRICKY = [TEXT, " a", "", "a \n\n ", "x.getValue(I'M) किताब\r\n", "the<tool>x </s> <0x41> <unk>"]


def shown(text, tokenizer, **options):
    (result,) = subwordlab.show(text, tokenizers=tokenizer, **options).results
    return result


def real_pattern(name):
    with pytest.MonkeyPatch.context() as patch:  # Only the ranks are a download.
        patch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: {})
        return getattr(openai_public, name)()["pat_str"]


def own_ids(kind, text, pattern="cl100k_base"):
    path = SAMPLES / kind
    if kind == "spm":
        return sentencepiece.SentencePieceProcessor(str(MODEL)).encode(text)
    if path.suffix != ".tiktoken":
        return AutoTokenizer.from_pretrained(path).encode(text, add_special_tokens=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIKTOKEN_CACHE_DIR", "")
        ranks = load_tiktoken_bpe(str(path))
    options = {"pat_str": real_pattern(pattern), "mergeable_ranks": ranks, "special_tokens": {}}
    return tiktoken.Encoding("own", **options).encode(text)


def copy_of(kind, tmp_path):
    return Path(shutil.copytree(SAMPLES / kind, tmp_path / kind))


def train_sentencepiece(folder, **options):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences(200)),
        model_prefix=folder / "mine",
        vocab_size=330,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    return folder / "mine.model"


@pytest.mark.parametrize(
    "file",
    ["spm/tokenizer.model", "vocab-merges/vocab.json", "vocab-merges/merges.txt",
     "vocab-txt/vocab.txt", "tiny.tiktoken"],
)  # fmt: skip
def test_a_file_and_its_folder_give_the_ids_of_their_library(file, tmp_path):
    kind = file.partition("/")[0]
    folder = SAMPLES / kind if "/" in file else Path(shutil.copy(RANKS, tmp_path)).parent
    for argument in (SAMPLES / file, folder):
        result = shown(TEXT, argument)
        assert (result.tokenizer, result.ids) == (kind, own_ids(kind, TEXT))


def test_a_sentencepiece_model_is_known_by_its_content(write, tmp_path):
    file = SAMPLES / "tokenizer.model.v3"
    expected = sentencepiece.SentencePieceProcessor(str(file)).encode(TEXT)
    write("params.json", "{}")
    for argument in (file, Path(shutil.copy(file, tmp_path)).parent):
        assert shown(TEXT, argument).ids == expected


def test_compare_takes_a_folder_of_every_format_and_reports_what_it_assumed(cli, write, tmp_path):
    outcome = cli("compare", write("a.txt", TEXT), "-t", SAMPLES, "--json")
    tokens = {row["tokenizer"]: row["tokens"] for row in outcome.json["results"]}
    assert tokens == {kind: len(own_ids(kind, TEXT)) for kind in KINDS}
    notes = {row["tokenizer"]: row["note"] for row in outcome.json["tokenizers"]}
    assert notes["spm"] is None
    assert "cl100k_base is assumed: (?i:" in notes["tiny.tiktoken"]
    assert "cl100k_base" in outcome.err
    assert cli("compare", STORIES, "-t", SAMPLES, "--report", tmp_path / "r.html").status == 0
    assert "cl100k_base is assumed" in (tmp_path / "r.html").read_text()
    for command in (["show", "a"], ["explain", "distance", "a", "b"]):
        assert notes["tiny.tiktoken"] in cli(*command, "-t", RANKS).out


@pytest.mark.parametrize("kind", KINDS)
def test_explain(cli, write, kind):
    corpus, path = write("a.txt", "The owl found a map."), SAMPLES / kind
    ids = own_ids(kind, corpus.read_text())
    assert cli("explain", "windows", corpus, "-t", path, "--json").json["inputs"][0] == ids[:4]
    distance = subwordlab.explain_distance(corpus.read_text(), "", tokenizer=path).distance
    assert distance == len(ids)
    merges = cli("explain", "merges", corpus, "-t", path, "--json")
    if kind == "vocab-merges":
        assert (merges.json["merges"][1]["left"], merges.json["merges"][1]["right"]) == ("h", "e")
    else:
        assert f"{kind} has no merges to show" in merges.error


@pytest.mark.parametrize("kind", KINDS)
def test_a_pretrained_model_keeps_the_ids(cli, tmp_path, kind):
    options = "--size", "nano", "--steps", 1, "--out", tmp_path / "model"
    assert cli("pretrain", STORIES, "-t", SAMPLES / kind, *options).status == 0
    saved = AutoTokenizer.from_pretrained(tmp_path / "model")
    assert saved.encode(TEXT, add_special_tokens=False) == own_ids(kind, TEXT)
    assert saved.eos_token == ("</s>" if kind == "spm" else "<|endoftext|>")


@pytest.mark.slow
def test_rank_keeps_the_lossless_ones(cli, rows, tmp_path):
    char = train_sentencepiece(tmp_path, model_type="char")
    options = "--size", "nano", "--steps", 1, "--seeds", 1, "--processes", 1, "--json"
    result = cli("rank", rows, "-t", SAMPLES, "-t", char, "--out", tmp_path / "r", *options).json
    assert {row["tokenizer"] for row in result["results"]} == {*KINDS} - {"spm", "vocab-txt"}
    assert "Only SentencePiece's unigram and bpe" in json.dumps(result["excluded"])


@pytest.mark.parametrize("model_type", ["bpe", "unigram"])
@pytest.mark.parametrize("is_lossless", [False, True])
def test_a_converted_sentencepiece_model_gives_the_same_ids(tmp_path, model_type, is_lossless):
    options = {
        "byte_fallback": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "user_defined_symbols": ["<tool>"],
    }
    path = train_sentencepiece(tmp_path, model_type=model_type, **(options if is_lossless else {}))
    # Where a lossy Unigram cuts the name of a special token open, unknown tokens do not fuse.
    texts = [*sentences(20), *TRICKY[: None if is_lossless else -1]]
    expected = sentencepiece.SentencePieceProcessor(str(path)).encode(texts)
    converted = load_hf_tokenizer(path)
    assert converted.encode(texts) == expected
    assert converted.role_id("eos") not in converted.encode(["a</s>"])[0]
    assert (converted.decode(expected) == texts) == is_lossless


def test_sentencepiece_special_tokens_and_chunks():
    assert 2 not in shown("a map</s>", MODEL).ids
    allowed = shown("<s>a map</s>", MODEL, allow_special=True)
    assert (allowed.ids, allowed.round_trip) == ([1, *own_ids("spm", "a map"), 2], True)
    chunks = [Chunk("The ma", True, False, False), Chunk("p", False, True, True)]
    first, second = (tokenizer := load_tokenizer(MODEL)).encode_chunks(chunks)
    assert first.spans == [(0, 3), (3, 5), (5, 6)]
    assert list(map(tokenizer.token_text, second.ids)) == ["p"]


@pytest.mark.parametrize(
    ("encoding", "reported"),
    [("r50k_base", "gpt2"), ("cl100k_base", "cl100k_base"), ("o200k_base", "o200k_base")],
)
def test_the_pattern_of_a_tiktoken_file_is_found_from_its_tokens(write, encoding, reported):
    trained = Tokenizer(models.BPE())
    # Here Oniguruma reads {1,3}+ as a repeat of the repeat.
    split = pre_tokenizers.Split(Regex(real_pattern(encoding).replace("}+|", "}|")), "isolated")
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trained.pre_tokenizer = pre_tokenizers.Sequence([split, byte_level])
    trainer = trainers.BpeTrainer(initial_alphabet=BYTE_ALPHABET, show_progress=False)
    trained.train_from_iterator(TRICKY, trainer)
    ranks = sorted((rank, from_byte_level(token)) for token, rank in trained.get_vocab().items())
    lines = b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in ranks)
    path = write("mine.tiktoken", lines)
    expected = [own_ids(path, text, encoding) for text in TRICKY]
    loaded = load_tokenizer(write("llama/tokenizer.model", lines).parent)
    assert f"that of {reported} is assumed" in loaded.note
    assert loaded.encode(TRICKY) == load_hf_tokenizer(path).encode(TRICKY) == expected


def test_the_case_of_a_wordpiece_vocabulary(write):
    path = write("bert/vocab.txt", "[UNK]\nThe\nthe\n")
    assert (shown("The", path).ids, "keep case" in shown("", path).note) == ([1], True)
    write("bert/tokenizer_config.json", '{"do_lower_case": true}')
    assert (shown("The", path).ids, shown("", path).note) == ([2], None)
    # BERT's uncased vocabulary has this letter, which has no lower case.
    assert shown("The", write("uncased/vocab.txt", "[UNK]\nℝ\nthe\n")).ids == [2]


def test_added_tokens_and_settings_beside_a_vocabulary(tmp_path):
    folder = copy_of("vocab-merges", tmp_path)
    size = len(json.loads((folder / "vocab.json").read_bytes()))
    (folder / "added_tokens.json").write_text(json.dumps({"<b>": size + 1, "<a>": size}))
    config = {"tokenizer_class": "GPT2Tokenizer", "eos_token": "<b>", "add_prefix_space": True}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    expected = AutoTokenizer.from_pretrained(folder).encode("map<a>owl<b>")
    assert shown("map<a>owl<b>", folder, allow_special=True).ids == expected
    assert load_hf_tokenizer(folder).role_id("eos") == size + 1
    assert size + 1 not in shown("<b>", folder).ids


@pytest.mark.parametrize(
    ("kind", "file", "content", "message"),
    [
        ("spm", "tokenizer.model", b"", "is empty"),
        ("spm", "tokenizer.model", b"\x00junk", "or it is damaged"),
        ("spm", "tokenizer.model", MODEL.read_bytes()[:300], "or it is damaged"),
        ("spm", "tokenizer.model", MODEL.read_bytes()[:16], "or it is damaged"),
        ("spm", "tokenizer.model", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("spm", "tokenizer.model", b"YQ== 0\nYg==", "line 2: this is not a token"),
        ("spm", "tokenizer.model", b"YQ== 0\nYg== 1\n", "no token for 254 of the 256 bytes"),
        ("spm", "tokenizer.model", b"YQ== 0\nYg== 0\n", "line 2: an earlier line"),
        ("vocab-merges", "merges.txt", None, "Put merges.txt beside it"),
        ("vocab-merges", "vocab.json", None, "Put vocab.json beside it"),
        ("vocab-merges", "merges.txt", b"", "merges.txt is empty"),
        ("vocab-merges", "merges.txt", b"no such\n", "cannot be loaded as a BPE"),
        ("vocab-merges", "vocab.json", b'{"a": 0', "cannot be loaded as a BPE"),
        ("vocab-merges", "added_tokens.json", b'{"<a>": 9999}', "has the id 9999"),
        ("vocab-merges", "added_tokens.json", b'{"<a>": null}', "added tokens"),
        (
            "vocab-merges",
            "tokenizer_config.json",
            b'{"tokenizer_class": "Qwen2Tokenizer"}',
            "Qwen2",
        ),
        ("vocab-txt", "tokenizer_config.json", b"[]", "not a tokenizer's configuration"),
        ("vocab-txt", "vocab.txt", b"a\nb\n", "no line [UNK]"),
        ("vocab-txt", "vocab.txt", b"[UNK]\n\xff\n", "cannot be loaded as a WordPiece"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_files(cli, tmp_path, kind, file, content, message):
    path = copy_of(kind, tmp_path) / file
    path.unlink() if content is None else path.write_bytes(content)
    assert message in cli("show", "a", "-t", path.parent).error


def test_a_bpe_that_is_not_byte_level_is_refused(cli, write):
    write("vocab.json", '{"▁": 0, "a": 1, "▁a": 2}')
    assert "not a byte-level BPE" in cli("show", "a", "-t", write("merges.txt", "▁ a\n")).error


@pytest.mark.parametrize(("library", "path"), [("sentencepiece", MODEL), ("tiktoken", RANKS)])
def test_a_missing_library_names_the_install_command(cli, monkeypatch, library, path):
    monkeypatch.setitem(sys.modules, library, None)
    assert re.search(rf"-m pip install .*'{library}>=", cli("show", "a", "-t", path).error)


@pytest.mark.slow
def test_repositories_without_a_tokenizer_json(hub):
    for kind in KINDS:
        files = [SAMPLES / kind] if "." in kind else (SAMPLES / kind).iterdir()
        repository = {file.name: file.read_bytes() for file in files}
        hub.repositories[f"lab/{kind.partition('.')[0]}"] = repository | {"big.model": b"0" * 10**6}
    flags = [part for name in hub.repositories for part in ("-t", name)]
    for offline in "01":
        environment = hub.environment | {"HF_HUB_OFFLINE": offline}
        outcome = in_new_process("show", TEXT, *flags, "--json", **environment)
        assert [row["ids"] for row in outcome.json["results"]] == [own_ids(k, TEXT) for k in KINDS]
        assert "Fetching" not in outcome.err
    assert hub.bytes_served < 10**6
    hub.repositories["lab/none"] = {"config.json": b"{}"}
    outcome = in_new_process("show", "a", "-t", "lab/none", **hub.environment)
    assert "lab/none has no tokenizer.json, SentencePiece .model" in outcome.error


@pytest.mark.slow
def test_a_ranking_and_a_model_record_the_pattern_that_was_assumed(cli, rows, tmp_path):
    arguments = rows, "-t", RANKS, "--steps", 1
    assert cli("rank", *arguments, "--seeds", 1, "--out", tmp_path / "ranking").status == 0
    assert cli("pretrain", *arguments, "--out", tmp_path / "model").status == 0
    for saved in ("ranking/results.json", "ranking/report.html", "model/README.md"):
        assert "is assumed" in (tmp_path / saved).read_text(), saved
