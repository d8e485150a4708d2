"""These tests extend tiny random models with the shapes of Llama, Qwen, GPT-2, BERT and T5."""

import json
import os
import re
import signal
import urllib.request

import pytest
import torch
import transformers
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import subwordlab
from pipelines.extend.verdict import verdict
from pipelines.models import speed
from pipelines.playground.api import serve
from pipelines.training import hardware
from pipelines.training.monitor import Monitor
from tests.support import bases
from tests.support.commands import needs_unix_signals
from tests.support.texts import INPUTS
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.progress import silent


@pytest.mark.parametrize(("family", "rows"), [("llama", 491), ("qwen", 512), ("gpt2", 474)])
def test_untrained_rows_are_the_mean_of_their_pieces(extend, base_of, family, rows):
    untouched = bases.contents(base_of[family])
    out, result = extend(family, minutes=0)
    before, after = map(AutoModelForCausalLM.from_pretrained, (base_of[family], out))
    old, new = map(AutoTokenizer.from_pretrained, (base_of[family], out))
    last = len(old) + result.added - 1  # A pad token may follow it.
    pieces = [
        piece.id for piece in old.backend_tokenizer.model.tokenize(new.convert_ids_to_tokens(last))
    ]
    for layer in ("get_input_embeddings", "get_output_embeddings"):
        was, now = (getattr(model, layer)().weight for model in (before, after))
        assert (len(now), torch.equal(now[: len(old)], was[: len(old)])) == (rows, True)
        torch.testing.assert_close(now[last], was[pieces].mean(0))
    is_tied = after.get_input_embeddings().weight is after.get_output_embeddings().weight
    assert is_tied == (family != "llama")
    assert result.added_parameters == after.num_parameters() - before.num_parameters()
    assert verdict(result)[0].startswith("The new tokens are untrained")
    assert bases.contents(base_of[family]) == untouched


def test_spare_rows_are_used_before_the_matrix_grows(extend):
    out, result = extend("qwen", minutes=0, add=40)
    assert (
        result.added_parameters,
        json.loads((out / "config.json").read_text())["vocab_size"],
    ) == (0, 448)


@pytest.mark.parametrize(
    ("family", "weights"),
    [("llama", "lora"), ("gpt2", "lora"), ("llama", "new-tokens"), ("gpt2", "all")],
)
@pytest.mark.slow
def test_the_saved_model_is_the_one_that_was_trained(cli, extend, base_of, write, family, weights):
    validation = write("validation.csv", "text\n" + "\n".join(bases.greek(20, seed=3)))
    holding = subwordlab.HoldoutOptions(validation=str(validation))
    out, result = extend(family, weights, steps=12, holding=holding)
    training = result.training
    assert training.validation_bits_per_byte < training.continued.validation_bits_per_byte_before
    (score,) = cli("score", out, validation, "--stride", 64, "--json").json["results"]
    assert score["bytes"] == training.validation_bytes
    # The pad token is added after training, and takes a little of the probability.
    assert score["bits_per_byte"] == pytest.approx(training.validation_bits_per_byte, rel=1e-3)
    before, after = (load_file(folder / "model.safetensors") for folder in (base_of[family], out))
    assert before.keys() == after.keys()
    changed = {n for n, w in before.items() if not torch.equal(w, after[n][: len(w)])}
    hidden = {n for n, w in before.items() if w.ndim == 2 and (".h." in n or ".layers." in n)}
    assert changed == {"lora": hidden, "new-tokens": set(), "all": before.keys()}[weights]


def test_before_and_after_are_what_score_gives(cli, trained, base_of, greek, general):
    out, result = trained
    for text, corpus, split in zip(result.results, (greek, general), ("test", "all"), strict=True):
        for model, when in ((base_of["qwen"], "before"), (out, "after")):
            options = "--split", split, "--stride", 64, "--json"
            (score,) = cli("score", model, corpus, *options).json["results"]
            assert score["bits_per_byte"] == pytest.approx(getattr(text, f"bits_per_byte_{when}"))
            assert score["tokens"] == getattr(text, f"tokens_{when}")
            assert getattr(text, f"context_bytes_{when}") == round(
                64 * text.bytes / score["tokens"]
            )
            assert getattr(text, f"bytes_per_second_{when}") > 0
        change = text.bits_per_byte_after - text.bits_per_byte_before
        assert text.change_interval.low < change < text.change_interval.high


@pytest.mark.slow
def test_it_keeps_the_bases_settings_and_licence_and_other_commands_take_it(cli, trained, base_of):
    out, base = trained[0], base_of["qwen"]
    before, after = map(AutoTokenizer.from_pretrained, (base, out))
    chat = [{"role": "user", "content": "Hello"}]
    assert after.apply_chat_template(chat) == before.apply_chat_template(chat)
    assert (after.padding_side, after.model_max_length, after.eos_token_id) == ("left", 64, 402)
    for name in ("generation_config.json", "LICENSE"):
        assert (out / name).read_text() == (base / name).read_text()
    assert cli("generate", out, "--max-new-tokens", 5, "--json").json["samples"]
    with serve(str(out), [], None, silent) as address, urllib.request.urlopen(address) as page:
        assert page.status == 200
    pushed = cli("push", out, "me/it", "--dry-run", "--json").json
    assert (pushed["kind"], "LICENSE" in str(pushed["files"])) == ("model", True)
    assert "license_name: tiny-1.0" in pushed["card"] and "This is qwen with 70" in pushed["card"]
    assert str(base.parent) not in pushed["card"] + (out / "provenance.json").read_text()


@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_weights(
    cli, trained, base_of, greek, general, tmp_path, monkeypatch
):
    options = "--add", 70, "--steps", 20, "--weights", "lora", "--checkpoint-steps", 3
    command = "extend", base_of["qwen"], greek, "--general", general, "--out", tmp_path, *options
    check = Monitor._check_loss

    def interrupt(monitor, loss):
        if monitor.record.step == 11:
            raise KeyboardInterrupt
        check(monitor, loss)

    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "_check_loss", interrupt)
        assert cli(*command).status == 130
    assert "unfinished model" in cli(*command[:9], "--minutes", 0).error
    outcome = cli(*command)
    assert "Resuming from step 9" in outcome.err
    weights = [(folder / "model.safetensors").read_bytes() for folder in (tmp_path, trained[0])]
    assert weights[0] == weights[1]
    first_line = verdict(trained[1])[0]
    assert " ".join(outcome.out.split()).startswith(first_line)
    assert first_line in (tmp_path / "report.html").read_text()
    assert first_line.partition(" on ")[0] in (tmp_path / "README.md").read_text()


def test_the_two_models_that_are_timed_share_all_but_their_embeddings(extend, monkeypatch):
    time_steps, own = speed.time_steps, []

    def compare(old, new):
        shared = {weight.data_ptr() for weight in new.model.parameters()}
        own.extend(len(w) for w in old.model.parameters() if w.data_ptr() not in shared)
        seconds = time_steps(old, new)
        # Real times would differ beyond their 95% interval in one run of twenty.
        seconds[:] = 1
        seconds[::2, 0], seconds[1::2, 1] = 1.1, 1.1
        return seconds

    monkeypatch.setattr(speed, "time_steps", compare)
    domain, general = extend("llama", minutes=0)[1].results
    assert own == [420, 420]
    speeds = domain.bytes_per_second_before, domain.bytes_per_second_after
    interval = domain.speed_change_interval
    assert interval.low < speeds[1] / speeds[0] - 1 < interval.high
    assert (general.has_same_tokens, general.speed_change) == (True, None)


@needs_unix_signals
@pytest.mark.slow
def test_sigterm_in_the_last_validation_stops_it_and_loses_no_step(
    cli, trained, base_of, greek, general, tmp_path, monkeypatch
):
    options = "--add", 70, "--steps", 20, "--weights", "lora"
    command = "extend", base_of["qwen"], greek, "--general", general, "--out", tmp_path, *options
    validate = Monitor._validate

    def validate_with_signal(monitor):
        if monitor.record.step == 20:
            os.kill(os.getpid(), signal.SIGTERM)
        validate(monitor)

    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "_validate", validate_with_signal)
        assert cli(*command).status == 130
    assert "Resuming from step 20 of 20" in cli(*command).err
    weights = [(folder / "model.safetensors").read_bytes() for folder in (tmp_path, trained[0])]
    assert weights[0] == weights[1]


@pytest.mark.parametrize(
    ("name", "model_class", "shape"),
    [
        (
            "google-bert/bert-base-uncased",
            "BertForMaskedLM",
            {**bases.SHAPE, "intermediate_size": 8},
        ),
        (
            "google-t5/t5-small",
            "T5ForConditionalGeneration",
            {"d_model": 8, "d_ff": 8, "num_layers": 1, "decoder_start_token_id": 0},
        ),
    ],
)
def test_an_encoder_is_distilled_and_an_encoder_decoder_is_only_resized(
    extend, hub_tokenizer, tmp_path, name, model_class, shape
):
    model_class = getattr(transformers, model_class)
    model_class(model_class.config_class(**shape)).bfloat16().save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(hub_tokenizer(name)).save_pretrained(tmp_path)
    out, result = extend(tmp_path)
    model, tokenizer = model_class.from_pretrained(out), AutoTokenizer.from_pretrained(out)
    inputs = tokenizer(bases.greek(1), return_tensors="pt")
    assert inputs.input_ids.max() >= result.base_vocab_size
    assert model(**inputs, labels=inputs.input_ids).loss.isfinite()
    assert (model.dtype, result.training) == (torch.bfloat16, None)
    if model.config.is_encoder_decoder:
        assert result.repair is None and "initialized but untrained. Fine" in verdict(result)[1]
    else:
        assert result.repair.steps > 0 and "mean cosine" in verdict(result)[1]


def test_an_output_layer_that_the_config_calls_tied_is_kept(extend, hub_tokenizer, tmp_path):
    config = transformers.T5Config(d_model=8, d_ff=8, num_layers=1, tie_word_embeddings=False)
    model = transformers.T5ForConditionalGeneration(config)  # Flan-T5 is like this.
    model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight))
    model.save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(hub_tokenizer("google-t5/t5-small")).save_pretrained(tmp_path)
    saved = type(model).from_pretrained(extend(tmp_path)[0])
    assert len(saved.lm_head.weight) == len(saved.encoder.embed_tokens.weight) > config.vocab_size
    ids = {"input_ids": torch.tensor([[5, 6]]), "decoder_input_ids": torch.tensor([[0, 7]])}
    before, after = (m.eval()(**ids).logits[..., :32_100] for m in (model, saved))
    torch.testing.assert_close(after, before)


@pytest.mark.parametrize(("family", "keeps_marks"), [("gpt2", True), ("qwen", False)])
def test_autotokenizer_gives_the_ids_that_were_measured(
    base_of, general, tmp_path, family, keeps_marks
):
    # The last word is not in NFC, to which Qwen normalizes.
    hindi = [f"{line} \u095b" for line in (INPUTS / "hindi.txt").read_text().splitlines()]
    result = subwordlab.extend(
        base_of[family], hindi, out=tmp_path, add=60, general=general, minutes=0
    )
    test = read_splits([hindi], None, None, silent).test
    ids = AutoTokenizer.from_pretrained(tmp_path)([chunk.text for chunk in test.chunks()]).input_ids
    assert (result.keeps_marks, result.results[0].tokens_after) == (keeps_marks, sum(map(len, ids)))
    assert result.results[0].bits_per_byte_after > 0


def test_a_digit_rule_that_autotokenizer_drops_is_kept(hub_tokenizer, general):
    name = hub_tokenizer("HuggingFaceTB/SmolLM2-135M")
    result = subwordlab.extend(name, bases.with_numbers(400), general=general, dry_run=True)
    assert (result.model.parameters, len(result.useful_tokens)) == (134_515_008, 20)
    assert [entry for entry in result.useful_tokens if re.search(r"\d", entry.token)] == []


@pytest.mark.slow
def test_a_model_that_expects_bos_gets_it_in_every_window(extend, monkeypatch):
    first_ids, forward = set(), transformers.LlamaModel.forward

    def record(model, input_ids, **arguments):
        if input_ids.size(1) > 1:  # Generation goes on one token at a time.
            first_ids.update(input_ids[:, 0].tolist())
        return forward(model, input_ids, **arguments)

    monkeypatch.setattr(transformers.LlamaModel, "forward", record)
    extend("llama", steps=2, general=["\n".join(bases.sentences(40, 4))])
    assert first_ids == {1}


def test_a_model_that_will_not_fit_is_refused_before_any_work(
    cli, base_of, greek, tmp_path, monkeypatch
):
    monkeypatch.setattr(hardware, "free_memory_bytes", lambda: 100_000)
    outcome = cli("extend", base_of["llama"], greek, "--out", tmp_path / "out")
    assert ("100 kB is free" in outcome.error, "Read" in outcome.err) == (True, False)
    assert cli("extend", base_of["llama"], greek, "--dry-run", "--json").json["added_parameters"]
