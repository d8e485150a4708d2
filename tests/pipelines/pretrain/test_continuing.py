"""These tests cover `pretrain --from`, which continues a trained model."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file

import subwordlab
from pipelines.training.forgetting import KLPenalty
from tests.support import bases
from tests.support.texts import sentences


@pytest.fixture(scope="module")
def greek(tmp_path_factory):
    path = tmp_path_factory.mktemp("greek") / "greek.csv"
    path.write_text("text\n" + "\n".join(bases.greek(600)) + "\n")
    return path


@pytest.mark.slow
def test_our_own_model_goes_on_from_its_weights_and_remembers_its_text(
    cli, small_run, rows, greek, tmp_path
):
    untouched, out = bases.contents(small_run / "model"), tmp_path / "out"
    result = cli("pretrain", greek, "--from", small_run, "--out", out, "--steps", 30, "--json").json
    start = result["continued"]
    assert (start["weights"], start["kl_weight"]) == ("all", 2)
    assert result["validation_bits_per_byte"] < start["validation_bits_per_byte_before"]
    assert bases.contents(small_run / "model") == untouched
    scores = cli("score", out, rows, greek, "--json").json["results"]
    assert [score["split"] for score in scores] == ["test", "test"]
    assert "pretrained further from model" in (out / "README.md").read_text()
    again = tmp_path / "again"
    cli("pretrain", greek, "--from", small_run, "--out", again, "--config", out / "plan.yaml")
    assert bases.contents(again)["model.safetensors"] == bases.contents(out)["model.safetensors"]
    assert "--from" in cli("pretrain", greek, "-t", small_run / "model", "--out", out).error


@pytest.mark.parametrize("weights", ["all", "lora"])
@pytest.mark.slow
def test_the_kl_penalty_prevents_forgetting(small_run, greek, tmp_path, weights):
    def score(model):
        return subwordlab.score(model, sentences(100, 9)).results[0].bits_per_byte

    for kl_weight in (0, 10):
        subwordlab.continue_pretraining(
            small_run,
            greek,
            out=tmp_path / str(kl_weight),
            budget=subwordlab.Budget(steps=48),
            # At the default rate, LoRA forgets too little in so few steps to compare.
            continuing=subwordlab.ContinueOptions(
                weights=weights, kl_weight=kl_weight, lora_learning_rate=0.005
            ),
        )
    base, free, held = map(score, (small_run, tmp_path / "0", tmp_path / "10"))
    assert held - base < 0.6 * (free - base)


@pytest.mark.slow
def test_the_base_writes_no_more_samples_than_the_penalties_use(
    small_run, greek, tmp_path, monkeypatch
):
    counts = []
    monkeypatch.setattr(
        KLPenalty, "__call__", lambda self, _: counts.append(len(self.samples.rows))
    )
    subwordlab.continue_pretraining(small_run, greek, out=tmp_path, steps=16, batch_size=1)
    assert {*counts} == {2}


def test_a_dry_run_times_the_model_and_the_same_corpus_needs_no_penalty(cli, small_run, rows):
    command = "pretrain", rows, "--from", small_run, "--dry-run", "--steps", 2
    result = cli(*command, "--json").json
    model = transformers.AutoModelForCausalLM.from_pretrained(small_run / "model")
    assert (result["parameters"], result["seconds"] > 0) == (model.num_parameters(), True)
    assert (result["continued"]["weights"], result["continued"]["kl_weight"]) == ("lora", 0)
    assert "LoRA on each linear layer" in cli(*command).out


@pytest.mark.slow
def test_two_processes_match_one(cli, greek, tmp_path):
    base = bases.save_base("gpt2", tmp_path / "base")
    command = "pretrain", greek, "--from", base, "--steps", 10, "--weights", "lora"
    for processes in (1, 2):
        outcome = cli(*command, "--processes", processes, "--out", tmp_path / str(processes))
        assert outcome.status == 0, outcome.err
    start, one, two = (load_file(tmp_path / n / "model.safetensors") for n in ("base", "1", "2"))
    torch.testing.assert_close(one, two, atol=2e-6, rtol=0)
    assert max((one[name] - start[name]).abs().max() for name in one) > 1e-4


def test_a_models_folder_as_the_tokenizer_says_that_it_starts_anew(cli, small_run, rows):
    note = "takes only the tokenizer"
    options = "--dry-run", "--steps", 1
    assert note in cli("pretrain", rows, "-t", small_run / "model", *options).err
    assert note not in cli("pretrain", rows, "-t", "bytes", *options).err


def test_what_cannot_be_continued_is_refused(cli, small_run, rows, tmp_path):
    def error(*options):
        return cli("pretrain", rows, "--out", tmp_path / "out", "--steps", 1, *options).error

    assert "Give either" in error()
    assert "Give either" in error("-t", "bytes", "--from", small_run)
    assert "need --from" in error("-t", "bytes", "--weights", "lora")
    assert "leave out --size" in error("--from", small_run, "--size", "tiny")
    assert "is too long" in error("--from", small_run, "--context", 9999)
    assert "for `extend`" in error("--from", small_run, "--weights", "new-tokens")
    for own in (small_run, small_run / "model"):
        options = "--from", small_run, "--out", own, "--overwrite"
        assert "never changed" in cli("pretrain", rows, *options).error
    endless = bases.save_base("gpt2", tmp_path / "endless")
    backend = json.loads(bases.byte_level().to_str()) | {"added_tokens": []}
    (endless / "tokenizer.json").write_text(json.dumps(backend))
    (endless / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    assert "names no EOS token" in error("--from", endless)
    encoder = bases.save_base("gpt2", tmp_path / "encoder")
    config = transformers.BertConfig(**bases.SHAPE, intermediate_size=8, vocab_size=403)
    transformers.BertForMaskedLM(config).save_pretrained(encoder)
    assert "only causal" in error("--from", encoder)


def test_short_documents_get_short_windows(tmp_path):
    base = bases.save_base("gpt2", tmp_path)
    config = json.loads((base / "config.json").read_text()) | {"n_positions": 512}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**config))
    model.save_pretrained(base)
    short, long = (
        subwordlab.plan_continued_pretraining(base, corpus, steps=1).plan
        for corpus in (sentences(300), [*sentences(300), " ".join(sentences(400, 1))])
    )
    assert (short.context, long.context) == (64, 256)
    assert short.tokens_per_step == long.tokens_per_step
    strided = subwordlab.plan_continued_pretraining(base, sentences(300), steps=1, train_stride=128)
    assert strided.plan.context == 256
