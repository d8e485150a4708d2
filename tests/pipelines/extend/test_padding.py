"""An extended model gets a pad token of its own, where that changes none of its outputs."""

import pytest
import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

import subwordlab
from pipelines.models.arguments import locate_base
from pipelines.models.derived import gets_pad_token
from tests.support import bases
from tests.support.texts import sentences
from tokenizer_training.progress import silent


@pytest.mark.parametrize(("family", "budget"), [("gpt2", {"steps": 2}), ("llama", {"minutes": 0})])
def test_all_the_models_files_agree_on_the_new_pad_token(greek, general, tmp_path, family, budget):
    base, out = bases.save_base(family, tmp_path / "base"), tmp_path / "out"
    if family == "gpt2":  # It pads with EOS, and Llama has no pad token.
        AutoTokenizer.from_pretrained(base, pad_token="<|endoftext|>").save_pretrained(base)
        transformers.GenerationConfig(eos_token_id=400, pad_token_id=400).save_pretrained(base)
    result = subwordlab.extend(base, greek, out=out, add=5, general=general, **budget)
    old, new = map(AutoTokenizer.from_pretrained, (base, out))
    before, after = map(AutoModelForCausalLM.from_pretrained, (base, out))
    assert old.get_vocab().items() <= new.get_vocab().items()
    preset = transformers.GenerationConfig.from_pretrained(out, "balanced.json")
    files = new, after.config, after.generation_config, preset
    assert {file.pad_token_id for file in files} == {len(old) + 5}
    assert len(after.get_output_embeddings().weight) == after.config.vocab_size == len(old) + 6
    assert result.added_parameters == after.num_parameters() - before.num_parameters()
    statuses = {finding.check: finding.status for finding in result.findings}
    assert {statuses[name] for name in ("padding", "special_ids", "embedding_rows")} == {"pass"}
    rows = [{"input_ids": [*new(text).input_ids, new.eos_token_id]} for text in ("a", "a b c")]
    batch = transformers.DataCollatorForLanguageModeling(new, mlm=False)(rows)
    assert (batch["labels"] == new.eos_token_id).sum() == 2
    with torch.no_grad():
        assert after(**batch).logits.softmax(-1)[..., new.pad_token_id].max() < 1.1 / len(old)


@pytest.mark.parametrize(
    ("architecture", "pad_id", "is_safe"),
    [
        ("LlamaForCausalLM", 400, True),
        ("RobertaForCausalLM", 400, False),  # It and XGLM count positions from the pad id.
        ("XGLMForCausalLM", 400, False),
        ("GPT2ForSequenceClassification", 400, False),  # It pools the last token that is no pad.
        ("GPT2ForSequenceClassification", None, True),
    ],
)
def test_the_pad_id_stays_where_the_output_depends_on_it(tmp_path, architecture, pad_id, is_safe):
    model_class = getattr(transformers, architecture)
    shape = {**bases.SHAPE, "max_position_embeddings": 512, "intermediate_size": 32}
    config = model_class.config_class(**shape, vocab_size=403, pad_token_id=pad_id)
    model_class(config).save_pretrained(tmp_path)
    roles = dict.fromkeys(["eos_token", "pad_token"], "<|endoftext|>")
    backend = bases.byte_level()
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **roles).save_pretrained(
        tmp_path
    )
    assert gets_pad_token(locate_base(str(tmp_path), silent)) == is_safe


@pytest.mark.parametrize("algorithm", ["bpe", "unigram", "wordpiece"])
def test_a_tokenizer_that_pads_with_eos_gets_one_pad_token(greek, general, tmp_path, algorithm):
    options = subwordlab.TokenizerOptions(
        algorithm=algorithm, vocab_size=450, pad_token="<|endoftext|>"
    )
    subwordlab.train_tokenizers(sentences(100), out=tmp_path, options=options)
    base = tmp_path / f"{algorithm}-450"
    old = AutoTokenizer.from_pretrained(base)
    for name, size in (("once", len(old) + 6), ("twice", len(old) + 11)):
        subwordlab.extend(base, greek, out=(base := tmp_path / name), add=5, general=general)
        new = AutoTokenizer.from_pretrained(base)
        assert (new.pad_token, new.pad_token_id, len(new)) == ("<|pad|>", len(old) + 5, size)
        assert old.get_vocab().items() <= new.get_vocab().items()
        assert new.pad_token_id not in new("a<|pad|>").input_ids
