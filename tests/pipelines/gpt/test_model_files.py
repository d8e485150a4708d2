"""Any causal model trains, and is saved with all that belongs to it and to its tokenizer."""

import json
import shutil
from functools import partial

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

import subwordlab
from pipelines.gpt.model_files import save_model
from pipelines.gpt.training.distributed import ProcessGroup
from pipelines.gpt.training.job import TrainingJob
from pipelines.gpt.training.train import train_model
from pipelines.gpt.training.windows import Windows, encode_corpus
from subwordlab import Budget, LaunchOptions
from tests.support.plans import LAPTOP, plan_for
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.progress import silent

TEMPLATE = "{% for turn in messages %}{{ turn.content }}<|endoftext|>{% endfor %}"
TEMPLATE_FILES = {
    "file": {"chat_template.jinja": TEMPLATE},
    "several": {"chat_template.jinja": TEMPLATE, "additional_chat_templates/tools.jinja": "T"},
    "config": {},
}


def test_a_llama_trains_and_is_saved_in_several_files(rows, tmp_path):
    tokenizer, (corpus,) = load_hf_tokenizer("bytes"), read_corpora([rows])
    shape = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = LlamaConfig(
        vocab_size=257, num_hidden_layers=1, bos_token_id=256, eos_token_id=256, **shape
    )
    model, plan = AutoModelForCausalLM.from_config(config), plan_for(Budget(steps=20), size="nano")
    job = TrainingJob(
        key="",
        plan=plan,
        tokenizer=tokenizer,
        windows=Windows(encode_corpus(corpus, tokenizer), plan.context, plan.context),
        validation=corpus.sample(2000, 0),
        seed=0,
        machine=LAPTOP,
        checkpoint_path=tmp_path / "checkpoint.safetensors",
    )
    record = train_model(model, job, LaunchOptions(), ProcessGroup(), silent)
    assert record.curve[-1].validation_bits_per_byte < 5  # It starts at 8.
    model.save_pretrained = partial(model.save_pretrained, max_shard_size="20KB")
    save_model(model, tokenizer, tmp_path / "model")
    assert len([*tmp_path.glob("model/model-*.safetensors")]) > 1
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "model")
    torch.testing.assert_close(loaded.state_dict(), model.cpu().state_dict())


@pytest.mark.parametrize("stored_in", TEMPLATE_FILES)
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
