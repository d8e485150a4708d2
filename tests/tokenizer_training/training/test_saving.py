"""A saved tokenizer pads, chats and takes EOS in stock transformers, just as its card says."""

import re

import pytest
from tokenizers import models
from transformers import AutoTokenizer

from pipelines.models.chat import CHATML
from pipelines.reporting.cards import special_tokens_section
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.training.algorithms import ALGORITHMS
from tokenizer_training.training.saving import save_tokenizer


def follow_card(folder, monkeypatch):
    """Return the card's section, and the variables that its snippet sets."""
    monkeypatch.chdir(folder)
    section, variables = "\n".join(special_tokens_section(folder)), {}
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], variables)
    return section, variables


@pytest.mark.parametrize("options", [{}, {"allow_special": True}, {"chat_template": "T"}])
def test_eos_is_appended_and_pads_as_the_card_says(tmp_path, monkeypatch, options):
    source = load_hf_tokenizer("bytes")
    save_tokenizer(tmp_path, source.backend.to_str(), source.roles, **options)
    section, variables = follow_card(tmp_path, monkeypatch)
    assert variables["ids"] == [*b"Hello", 256]
    assert variables["batch"].input_ids[0] == [*b"Hello", *[256] * 8] and "EOS also pads" in section
    tokenizer, spelled = variables["tokenizer"], [*b"<|endoftext|>"]
    assert tokenizer("<|endoftext|>").input_ids == ([256] if options else spelled)
    assert ("becomes that token's id" if options else "stays plain text") in section
    assert tokenizer("<|endoftext|>", split_special_tokens=True).input_ids == spelled


def test_a_chat_has_single_markers_and_its_own_pad_token(tmp_path, monkeypatch):
    source = load_hf_tokenizer("bytes")
    source.backend.add_special_tokens([*CHATML.markers, "<pad>"])
    json, roles = source.backend.to_str(), source.roles | {"pad": "<pad>"}
    save_tokenizer(tmp_path, json, roles, CHATML.markers, chat_template=CHATML.template)
    section, variables = follow_card(tmp_path, monkeypatch)
    assert variables["chat"].input_ids == [257, *b"user\nHello", 258, 10, 257, *b"assistant\n"]
    assert variables["batch"].input_ids[0][-1] == 259 and r"pad token is \<pad\>." in section


@pytest.mark.parametrize(
    ("name", "pad", "claim"),
    [
        ("bpe", "[PAD]", "Append it by its id"),
        ("wordpiece", "[PAD]", "There is no EOS"),
        ("unigram", "<pad>", "appends it to every text"),
        ("word", "<|pad|>", "The pad token is"),
    ],
)
def test_classic_tokenizers_pad(tmp_path, monkeypatch, name, pad, claim):
    algorithm = ALGORITHMS[name]("classic", None)
    vocabulary = {token: index for index, token in enumerate(algorithm.special_tokens)}
    backend = algorithm.build_tokenizer(models.WordLevel(vocabulary, algorithm.roles["unk"]))
    save_tokenizer(tmp_path, backend.to_str(), algorithm.roles)
    section, variables = follow_card(tmp_path, monkeypatch)
    assert variables["batch"].input_ids[0][-1] == vocabulary[pad] and claim in section


def test_the_card_of_a_tokenizer_without_a_pad_token_says_so(request, monkeypatch):
    folder = request.config.rootpath / "tests/released/format-1/run/tokenizers/bpe-450"
    section, variables = follow_card(folder, monkeypatch)
    assert AutoTokenizer.from_pretrained(folder).pad_token is None and "no pad token" in section
    assert variables["ids"][-1] == variables["tokenizer"].eos_token_id
