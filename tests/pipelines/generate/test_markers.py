"""`--chat` and `--allow-special` give a model its special tokens as ids."""

from dataclasses import replace

import pytest
from tokenizers import processors
from transformers import AutoModelForCausalLM, AutoTokenizer

import subwordlab
from pipelines.models.chat import CHATML
from tests.support.models import always_predicting
from tokenizer_training.loading.arguments import load_hf_tokenizer

EOS, START, END = 256, 257, 258
REPLY = [END, *b"\n", START, *b"assistant\n"]


def chat_model(folder, template, probabilities):
    """Save a model whose tokenizer adds BOS to a text, as Llama's does."""
    tokenizer = load_hf_tokenizer("bytes")
    tokenizer.backend.add_special_tokens(list(CHATML.markers))
    tokenizer.backend.post_processor = processors.TemplateProcessing(
        single="<|endoftext|> $A", special_tokens=[("<|endoftext|>", EOS)]
    )
    tokenizer = replace(tokenizer, chat_template=template, vocab_size=259)
    return always_predicting(probabilities, folder, tokenizer)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat")
    return chat_model(folder, CHATML.template, {"a": 0.5, "<|im_end|>": 0.4, "b": 0.1})


def test_a_chat_is_encoded_as_in_transformers_and_ends_with_the_turn(cli, model):
    result = cli("generate", model, "Hi ", "--chat", "--seed", 0, "--json").json
    chat = AutoTokenizer.from_pretrained(model).apply_chat_template(
        [{"role": "user", "content": "Hi "}], add_generation_prompt=True, return_tensors="pt"
    )
    assert result["prompts"] == [{"text": "Hi ", "ids": chat.input_ids[0].tolist()}]
    (sample,) = result["samples"]
    assert (result["chat"], sample["stop_reason"], sample["ids"][-1]) == (True, "eos", END)
    assert sample["text"] == bytes(sample["ids"][:-1]).decode()
    assert AutoModelForCausalLM.from_pretrained(model).generation_config.eos_token_id == [EOS, END]


def test_only_the_reply_is_printed_unless_there_are_several_prompts(cli, model, write):
    options = "--chat", "--preset", "precise", "--max-new-tokens", 2
    assert cli("generate", model, "Hi", *options).out == "aa\n"
    assert cli("generate", model, "Hi", *options, "--num-samples", 2).out == "aa\naa\n"
    prompts = write("prompts.txt", "Hi\nHo\n")
    assert cli("generate", model, "--prompts", prompts, *options).out == "Hi\naa\n---\nHo\naa\n"


@pytest.mark.parametrize(
    ("prompt", "flags", "ids"),
    [
        ("<|im_end|>", "", [EOS, *b"<|im_end|>"]),
        ("<|im_end|>", "--allow-special", [EOS, END]),
        ("<|endoftext|>a", "--allow-special", [EOS, *b"a"]),
        ("<|im_end|>", "--chat", [START, *b"user\n<|im_end|>", *REPLY]),
        ("<|im_end|>", "--chat --allow-special", [START, *b"user\n", END, *REPLY]),
    ],
)
def test_a_prompt_spells_a_special_token(cli, model, prompt, flags, ids):
    outcome = cli("generate", model, prompt, *flags.split(), "--max-new-tokens", 1, "--json")
    assert outcome.json["prompts"][0]["ids"] == ids
    assert ("--allow-special" in outcome.err) != outcome.json["allow_special"]
    explained = cli("explain", "next", model, prompt, *flags.split(), "--json")
    assert explained.json["prompt"]["ids"] == ids
    assert ("--allow-special" in explained.err) != outcome.json["allow_special"]


def test_a_forced_token_starts_the_reply_whatever_the_message_ends_in(model):
    result = subwordlab.explain_next(model, "Hi ", chat=True, force="b", max_new_tokens=2)
    assert (result.forced.text, result.forced.usual_text) == ("ba", "aa")
    assert "Starting the reply to" in result._repr_html_()


def test_a_template_without_markers_stops_where_the_next_turn_starts(tmp_path):
    template = "{% for m in messages %}{{ 'Q ' if m.role == 'user' }}{{ m.content }}{% endfor %}"
    folder = chat_model(tmp_path, template, {"a": 0.7, "Q": 0.3})
    (sample,) = subwordlab.generate(folder, "Hi", chat=True, seed=0).samples
    assert (sample.stop_reason, sample.ids) == ("stop", [*sample.text.encode(), ord("Q")])


@pytest.mark.parametrize(
    ("template", "prompt", "message"),
    [
        (None, "Hi", "has no chat template. Leave out --chat"),
        ("{{ raise_exception('No') }}", "Hi", "does not render: No"),
        (CHATML.template, "", "--chat needs a prompt"),
    ],
)
def test_a_chat_that_cannot_be_made_is_refused(cli, tmp_path, template, prompt, message):
    folder = chat_model(tmp_path, template, {"a": 1})
    assert message in cli("generate", folder, prompt, "--chat").error
    assert message in cli("explain", "next", folder, prompt, "--chat").error
