"""Any causal model trains, and is saved with all that belongs to it and to its tokenizer."""

import json
import shutil
from functools import partial

import pytest
import torch
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

import subwordlab
from pipelines.models.arguments import locate_base
from pipelines.models.chat import CHATML
from pipelines.models.loading import save_model
from pipelines.training.options import ContinueOptions, ModelOptions, TrainingConfig
from pipelines.training.token_stream import encode_corpus
from pipelines.training.train import train
from subwordlab import Budget
from tests.support.models import always_predicting
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.errors import UserError
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.progress import silent
from tokenizer_training.store.folders import PLAN_FILE

TEMPLATE = "{% for turn in messages %}{{ turn.content }}<|endoftext|>{% endfor %}"
TEMPLATE_FILES = {
    "file": {"chat_template.jinja": TEMPLATE},
    "several": {"chat_template.jinja": TEMPLATE, "additional_chat_templates/tools.jinja": "T"},
    "config": {},
}


def test_a_llama_trains_and_is_saved_in_several_files(rows, tmp_path):
    tokenizer = load_hf_tokenizer("bytes")
    shape = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = LlamaConfig(
        vocab_size=257, num_hidden_layers=1, bos_token_id=256, eos_token_id=256, **shape
    )
    save_model(AutoModelForCausalLM.from_config(config), tokenizer, tmp_path / "base")
    training = TrainingConfig(
        model=ModelOptions(context=64, muon_learning_rate=0.02, adamw_learning_rate=0.03),
        budget=Budget(steps=20),
        base=locate_base(tmp_path / "base", silent),
        continuing=ContinueOptions(weights="all", kl_weight=0),
    )
    trained = train(read_splits([rows], None, None, silent), tokenizer, training, tmp_path)
    assert trained.record.curve[-1].validation_bits_per_byte < 5  # It starts at 8.
    model = trained.model
    model.save_pretrained = partial(model.save_pretrained, max_shard_size="20KB")
    save_model(model, tokenizer, tmp_path / "model")
    assert len([*tmp_path.glob("model/model-*.safetensors")]) > 1
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "model")
    torch.testing.assert_close(loaded.state_dict(), model.cpu().state_dict())


@pytest.mark.parametrize("stored_in", TEMPLATE_FILES)
@pytest.mark.slow
def test_the_chat_template_stays_with_the_model(small_run, rows, write, tmp_path, stored_in):
    source = shutil.copytree(small_run / "tokenizers/bpe-600", tmp_path / "source")
    for name, template in TEMPLATE_FILES[stored_in].items():
        write(f"source/{name}", template)
    if stored_in == "config":
        config = json.loads((source / "tokenizer_config.json").read_bytes())
        write("source/tokenizer_config.json", json.dumps(config | {"chat_template": TEMPLATE}))
    out, budget = tmp_path / "model", Budget(steps=1)
    subwordlab.pretrain(rows, tokenizer=source, out=out, budget=budget)
    saved = AutoTokenizer.from_pretrained(out)
    assert saved.chat_template == AutoTokenizer.from_pretrained(source).chat_template
    ids = saved.apply_chat_template([{"role": "user", "content": "Ka"}], return_dict=False)
    assert ids == [*saved.encode("Ka"), saved.eos_token_id]
    subwordlab.pretrain(rows, tokenizer="bytes", out=out, budget=budget, overwrite=True)
    assert AutoTokenizer.from_pretrained(out).chat_template is None


def published(folder, *tokens, **files):
    """Save `bytes` with more special tokens and these JSON files, as others save a tokenizer."""
    backend = load_hf_tokenizer("bytes").backend
    backend.add_special_tokens(list(tokens))
    folder.mkdir(exist_ok=True)
    backend.save(str(folder / "tokenizer.json"))
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def saved_with(source, folder):
    always_predicting({"a": 1}, folder, load_hf_tokenizer(source))
    return AutoTokenizer.from_pretrained(folder)


def test_a_model_keeps_what_its_tokenizer_came_with(tmp_path):
    config = {
        "bos_token": {"__type": "AddedToken", "content": "<s>"},
        "pad_token": "<fill>",
        "extra_special_tokens": {"image_token": "<image>"},
        "video_token": "<not in the vocabulary>",
        "add_bos_token": False,
        "padding_side": "left",
        "truncation_side": "left",
    }
    tokens = "<s>", "<fill>", "<image>", "<other>"
    saved = saved_with(published(tmp_path / "t", *tokens, tokenizer_config=config), tmp_path)
    assert (saved.bos_token, saved.image_token, saved.truncation_side) == ("<s>", "<image>", "left")
    assert saved(["<other>", "ab"], padding=True).input_ids == [[258, 260], [97, 98]]
    assert len(saved) == 261 and "<other>" in saved.all_special_tokens
    for name in ("config", "generation_config", "precise"):
        assert json.loads((tmp_path / f"{name}.json").read_text())["pad_token_id"] == 258


@pytest.mark.parametrize(
    ("token", "files", "pad_id"),
    [
        ("<fill>", {}, 256),
        ("[PAD]", {}, 257),
        ("<fill>", {"special_tokens_map": {"pad_token": "<fill>"}}, 257),
    ],
)
def test_a_pad_token_is_found_or_else_eos_pads(tmp_path, token, files, pad_id):
    assert saved_with(published(tmp_path / "t", token, **files), tmp_path).pad_token_id == pad_id
    assert json.loads((tmp_path / "config.json").read_text())["pad_token_id"] == pad_id


def test_the_padding_of_tokenizer_json_is_kept(tmp_path):
    path = str(published(tmp_path / "t", "<fill>") / "tokenizer.json")
    backend = Tokenizer.from_file(path)
    backend.enable_padding(direction="left", pad_id=257, pad_token="<fill>")
    backend.save(path)
    assert saved_with(path, tmp_path)(["a", "ab"], padding=True).input_ids[0] == [257, 97]


@pytest.mark.parametrize("split", [True, False])
def test_split_special_tokens_is_kept(tmp_path, split):
    source = published(tmp_path / "t", tokenizer_config={"split_special_tokens": split})
    assert saved_with(source, tmp_path).split_special_tokens is split


def test_a_marker_in_the_corpus_trains_as_text(tmp_path):
    config = {"chat_template": CHATML.template}
    tokenizer = load_hf_tokenizer(published(tmp_path, *CHATML.markers, tokenizer_config=config))
    (corpus,) = read_corpora([[text := "<|im_start|>a<|im_end|><|endoftext|>"]])
    assert encode_corpus(corpus, tokenizer).ids.tolist() == [256, *text.encode(), 256]


def test_a_model_is_not_reused_after_its_template_changed(rows, tmp_path):
    source = published(tmp_path / "t", tokenizer_config={"chat_template": TEMPLATE})
    out, notes = tmp_path / "model", []
    pretrain = partial(subwordlab.pretrain, rows, tokenizer=source, out=out, budget=Budget(steps=1))
    assert pretrain() == pretrain()
    (source / "chat_template.jinja").write_text("Changed")
    with pytest.raises(UserError, match="differs in `tokenizer`"):
        pretrain()
    # Release 1 recorded no configuration, and its models are still reused.
    for path in (out / "provenance.json", out / ".work" / PLAN_FILE):
        provenance = json.loads(path.read_text())
        provenance["settings"]["tokenizer"] = load_hf_tokenizer(source).fingerprint
        path.write_text(json.dumps(provenance))
    pretrain(progress=notes.append)
    assert "not saved with the chat template" in notes[-1].text
