"""Every command starts a model's documents and windows with the same tokens."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import transformers
from tokenizers import processors

import subwordlab
from pipelines.models.boundaries import Boundaries, find_boundaries
from pipelines.models.chat import CHATML
from pipelines.training.trainer import PlanTrainer
from tests.support import bases
from tokenizer_training.loading.arguments import load_hf_tokenizer

TEXT_END, OPEN, CLOSE, BOS = range(256, 260)
LONG_TEXT = " ".join(bases.sentences(60))


@pytest.mark.parametrize(
    ("bos", "eos", "generation_bos", "adds_bos", "expected"),
    [
        pytest.param(OPEN, CLOSE, OPEN, False, (TEXT_END, CLOSE, False), id="SmolLM2-Instruct"),
        pytest.param(TEXT_END, CLOSE, None, False, (TEXT_END, CLOSE, False), id="Qwen-Instruct"),
        pytest.param(None, CLOSE, None, False, (TEXT_END, CLOSE, False), id="no BOS"),
        pytest.param(BOS, [CLOSE, TEXT_END], BOS, True, (BOS, TEXT_END, True), id="Llama-Instruct"),
        pytest.param(BOS, CLOSE, BOS, False, (BOS, CLOSE, False), id="BOS is not added"),
        pytest.param(CLOSE, CLOSE, BOS, True, (BOS, CLOSE, True), id="BOS is only for generation"),
        pytest.param(CLOSE, CLOSE, CLOSE, True, (CLOSE, CLOSE, False), id="ours, from scratch"),
        pytest.param(1, 50256, 1, False, (TEXT_END, CLOSE, False), id="a class's defaults"),
    ],
)
def test_the_rule(bos, eos, generation_bos, adds_bos, expected):
    tokenizer = load_hf_tokenizer("bytes")
    tokenizer.backend.add_special_tokens([*CHATML.markers, "<s>"])
    if adds_bos:
        tokenizer.backend.post_processor = processors.TemplateProcessing(
            "<s> $A", None, [("<s>", BOS)]
        )
    tokenizer = replace(tokenizer, roles={"eos": "<|im_end|>"}, chat_template=CHATML.template)
    model = SimpleNamespace(
        config=transformers.PretrainedConfig(vocab_size=260, bos_token_id=bos, eos_token_id=eos),
        generation_config=transformers.GenerationConfig(bos_token_id=generation_bos),
    )
    assert find_boundaries(model, tokenizer) == Boundaries(*expected)


@pytest.fixture
def inputs():
    """Record each row of ids that any model embeds."""
    rows = []

    def record(module, arguments):
        if isinstance(module, torch.nn.Embedding):
            rows.extend(arguments[0].tolist())

    with torch.nn.modules.module.register_module_forward_pre_hook(record):
        yield rows


def test_a_model_that_expects_bos_gets_it_in_every_window(tmp_path, inputs):
    model = bases.save_base("llama", tmp_path)
    count = len(transformers.AutoTokenizer.from_pretrained(model).tokenize(LONG_TEXT))
    for stride in (7, 64):
        assert subwordlab.score(model, [LONG_TEXT], stride=stride).results[0].tokens == count
    scored = len(inputs)
    (sample,) = subwordlab.generate(model, LONG_TEXT, preset="precise", max_new_tokens=70).samples
    subwordlab.explain_next(model, LONG_TEXT, preset="precise")
    windows = [row for row in inputs if len(row) > 1]  # The others go on from the cache.
    assert (len(sample.ids), len(windows) - scored, scored > 20) == (70, 5, True)
    assert {row[0] for row in windows} == {1}


def test_a_chat_models_documents_start_after_the_end_of_text(tmp_path, inputs, monkeypatch):
    text_end, opening, closing = 400, 401, 402
    model, rows = bases.save_base("qwen", tmp_path / "base"), bases.sentences(300)
    for path in (model / "config.json", model / "generation_config.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"bos_token_id": opening}))
    subwordlab.score(model, rows[:5])
    subwordlab.generate(model, max_new_tokens=1)
    subwordlab.explain_attention(model, "")
    assert [row[0] for row in inputs] == [text_end] * 7

    step, seen, targets = PlanTrainer.training_step, set(), set()

    def record(trainer, model, batch, *arguments):
        seen.update(batch["input_ids"].flatten().tolist())
        targets.update(batch["labels"].flatten().tolist())
        return step(trainer, model, batch, *arguments)

    monkeypatch.setattr(PlanTrainer, "training_step", record)
    # Eight steps are enough for the base's samples to be used.
    subwordlab.continue_pretraining(model, rows, out=tmp_path / "out", steps=8)
    special = {text_end, opening, closing}
    assert (seen & special, targets & special) == ({text_end}, {closing})
    # Only the chats that it rehearses begin with the marker of a turn.
    assert {row[0] for row in inputs if len(row) > 1} & special == {text_end, opening}
    assert json.loads((tmp_path / "out/precise.json").read_text())["eos_token_id"] == [402, 400]


@pytest.mark.slow
def test_smollm2_instruct_scores_a_sentence_after_the_end_of_text(hub_tokenizer):
    name, text = hub_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct"), "The cat sat on the mat."
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer(f"<|endoftext|>{text}", return_tensors="pt").input_ids
    (score,) = subwordlab.score(name, [text]).results
    assert score.perplexity == pytest.approx(model(ids, labels=ids).loss.exp().item(), rel=1e-3)
