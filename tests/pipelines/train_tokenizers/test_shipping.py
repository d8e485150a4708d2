"""These tests use the saved tokenizers as a user would, through stock transformers."""

import json
import shutil
from pathlib import Path

import pytest
from transformers import AutoTokenizer, DataCollatorForLanguageModeling

import subwordlab
from tests.support.texts import sentences

CHAT = [{"role": "user", "content": "Kalo mi"}, {"role": "assistant", "content": "Ren"}]
EVERY_KIND = [{}, {"algorithm": "bpe,wordpiece,unigram,word", "style": "classic"}]


def train(folder, corpus=(), **options):
    result = subwordlab.train_tokenizers(
        [*sentences(300), *corpus], out=folder, vocab_size=560, holdout=0, **options
    )
    return [AutoTokenizer.from_pretrained(folder / row.tokenizer) for row in result.tokenizers]


@pytest.mark.parametrize("kind", EVERY_KIND)
@pytest.mark.parametrize("pad_token", [None, "<|filler|>"])
def test_every_tokenizer_pads_a_batch_and_eos_keeps_its_label(tmp_path, kind, pad_token):
    for tokenizer in train(tmp_path, pad_token=pad_token, **kind):
        batch = tokenizer(["ka", "ka lo mi ren tas"], padding=True)
        assert (batch.input_ids[0][-1], batch.attention_mask[0][-1]) == (tokenizer.pad_token_id, 0)
        assert tokenizer.pad_token_id < len(tokenizer)
        if pad_token or not kind:
            assert tokenizer.pad_token == (pad_token or "<|pad|>")
        assert kind or len(tokenizer) == 560
        end = tokenizer.eos_token_id or tokenizer.sep_token_id
        rows = [{"input_ids": [*ids, end]} for ids in tokenizer(["ka", "ka lo mi"]).input_ids]
        labels = DataCollatorForLanguageModeling(tokenizer, mlm=False)(rows)["labels"]
        assert labels[0, len(rows[0]["input_ids"]) - 1 :][:2].tolist() == [end, -100]


def test_a_search_among_unpadded_tokenizers_needs_no_cache_to_agree(cli, tmp_path, monkeypatch):
    stored = Path(__file__).parents[2] / "released/format-1-searched"
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "stored"))
    candidates = {path: path.read_text() for path in Path("run").rglob("tokenizer-*.json")}
    for path in candidates:  # Another version of any library would not find them.
        path.unlink()
    ran = cli(*json.loads(Path("made.json").read_text())["commands"]["run"].split())
    assert candidates and "The model is already trained" in ran.err
    assert "is from an earlier version, and has no pad token of its own" in ran.err
    assert not any("<|pad|>" in path.read_text() for path in Path("run").rglob("tokenizer*.json"))


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_chat_markers_are_single_ids_and_padding_is_not_eos(tmp_path, kind):
    for tokenizer in train(tmp_path, chat_template="chatml", **kind):
        ids = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True)["input_ids"]
        special = [token for token in ids if token in tokenizer.all_special_ids]
        markers = [t for t in tokenizer.convert_ids_to_tokens(special) if t != tokenizer.unk_token]
        assert markers == ["<|im_start|>", "<|im_end|>"] * 2 + ["<|im_start|>"]
        assert tokenizer.pad_token_id not in (None, tokenizer.eos_token_id)
        assert kind or len(tokenizer) == 560


def test_a_template_from_a_file_brings_its_own_markers(tmp_path, write):
    template = "{% for m in messages %}[INST]{{ m.content }}[/INST]{{ eos_token }}{% endfor %}"
    for tokenizer in train(tmp_path / "out", chat_template=write("t.jinja", template)):
        tokens = tokenizer.convert_ids_to_tokens(tokenizer.apply_chat_template(CHAT)["input_ids"])
        assert [tokens[0], *tokens[-2:]] == ["[INST]", "[/INST]", "<|endoftext|>"]


@pytest.mark.parametrize(
    ("options", "is_special"),
    [
        ({}, False),
        ({"pad_token": "<|pad|>"}, False),
        ({"allow_special": True}, True),
        ({"special_token": "<|user|>"}, True),
        ({"chat_template": "chatml"}, True),
    ],
)
def test_when_text_that_spells_eos_becomes_its_id(tmp_path, options, is_special):
    (tokenizer,) = train(tmp_path, algorithm="bpe", **options)
    ids = tokenizer("ka" + tokenizer.eos_token).input_ids
    assert (ids[-1] == tokenizer.eos_token_id) == is_special


def test_corpus_text_that_spells_a_marker_trains_as_plain_text(tmp_path):
    corpus = [f"<|im_start|>{sentence}" for sentence in sentences(300, seed=1)]
    for tokenizer in train(tmp_path, corpus, chat_template="chatml"):
        spelled = tokenizer.tokenize("<|im_start|>", split_special_tokens=True)
        assert spelled == ["<|", "im", "_", "start", "|>"]


def test_a_template_that_does_not_render_stops_before_any_training(cli, rows, write, tmp_path):
    template = write("t.jinja", "{% for m in messages %}")
    outcome = cli("train-tokenizers", rows, "--out", tmp_path / "out", "--chat-template", template)
    assert "is not valid Jinja" in outcome.error
    assert not (tmp_path / "out").exists()


def test_a_retrained_wordpiece_does_not_turn_unseen_words_into_eos(tmp_path):
    (tokenizer,) = train(tmp_path, algorithm="wordpiece")
    retrained = tokenizer.train_new_from_iterator(sentences(100, seed=1), 300)
    assert retrained.eos_token_id not in retrained("kalo 你好 xyzzy").input_ids
    seen = sentences(1, seed=1)[0] + " kakalolo"
    assert retrained.decode(retrained(seen).input_ids) == seen


def test_a_template_that_needs_a_token_which_one_algorithm_lacks_is_refused(tmp_path, write):
    template = write("t.jinja", "{% for m in messages %}{{ bos_token + m.content }}{% endfor %}")
    with pytest.raises(subwordlab.UserError, match="uses bos_token, which a classic WordPiece"):
        train(tmp_path / "out", chat_template=template, style="classic")
    assert not (tmp_path / "out").exists()
    (bpe,) = train(tmp_path / "out", chat_template=template, style="classic", algorithm="bpe")
    assert bpe.apply_chat_template(CHAT, tokenize=False) == "[BOS]Kalo mi[BOS]Ren"


def test_adding_a_template_to_a_finished_folder_names_the_option_and_no_hash(tmp_path):
    train(tmp_path, algorithm="bpe")
    with pytest.raises(subwordlab.UserError, match=r"differs in `chat_template`\."):
        train(tmp_path, algorithm="bpe", chat_template="chatml")


@pytest.mark.parametrize("algorithm", ["bpe", "wordpiece"])
def test_a_models_card_says_if_tokenizers_1_refuses_its_tokenizer(tmp_path, algorithm):
    train(tmp_path, algorithm=algorithm)
    tokenizer, budget = tmp_path / f"{algorithm}-560", subwordlab.Budget(steps=1)
    subwordlab.pretrain(sentences(300), tokenizer=tokenizer, out=tmp_path / "model", budget=budget)
    card = (tmp_path / "model/README.md").read_text()
    assert ("tokenizers<1" in card) == (algorithm == "wordpiece")
