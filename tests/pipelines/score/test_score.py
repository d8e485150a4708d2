import json
import math
import shutil

import pytest
import torch
from transformers import OPTConfig, OPTForCausalLM

import subwordlab
from pipelines.gpt.gpt2 import build_gpt2
from pipelines.models.loading import save_model
from pipelines.models.scoring import score_text
from tests.support.plans import plan_for
from tests.support.texts import book
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.loading.arguments import load_hf_tokenizer


def saved_model(folder, scale):
    tokenizer = load_hf_tokenizer("bytes")
    model = build_gpt2(plan_for(size="nano"), 257, 256).eval()
    model.lm_head.weight.data *= scale
    save_model(model, tokenizer, folder)
    return model


@pytest.mark.parametrize("count_eos", [False, True])
def test_equal_logits_give_a_perplexity_of_the_vocabulary(tmp_path, count_eos):
    saved_model(tmp_path, 0)
    texts = ["你好", book(800)]
    (score,) = subwordlab.score(tmp_path, texts, count_eos=count_eos, stride=64).results
    size = len("".join(texts).encode())
    assert (score.bytes, score.tokens) == (size, size + 2 if count_eos else size)
    assert score.perplexity == pytest.approx(257)
    assert score.bits_per_byte == pytest.approx(math.log2(257) * score.tokens / size)


def test_stride_one_agrees_with_scoring_token_by_token(tmp_path):
    model, texts = saved_model(tmp_path, 20), [book(1)[:90], "short"]
    nats = 0.0
    for ids in ([256, *text.encode()] for text in texts):
        for position in range(1, len(ids)):
            logits = model(torch.tensor([ids[max(0, position - 64) : position]])).logits[0, -1]
            nats -= logits.log_softmax(-1)[ids[position]].item()
    (score,) = subwordlab.score(tmp_path, texts, stride=1).results
    assert score.bits_per_byte == pytest.approx(nats / math.log(2) / 95, rel=1e-5)


def test_tokens_that_are_only_context_get_no_logits(tmp_path):
    model, lengths = saved_model(tmp_path, 1), []
    model.lm_head.register_forward_hook(lambda _, __, logits: lengths.extend(map(len, logits)))
    (text,) = read_corpora([["a" * 5000]])
    score_text(model, load_hf_tokenizer("bytes"), text, 64, 16)
    assert 5000 <= sum(lengths) < 8000  # Whole windows would have 20,000.


def test_a_stride_beyond_the_context_is_refused(cli, small_run, rows):
    assert "--stride 65" in cli("score", small_run, rows, "--stride", 65).error
    assert "--context 65" in cli("score", small_run, rows, "--context", 65).error
    assert "context 16, stride 8" in cli("score", small_run, rows, "--context", 16).out


def test_distilgpt2_on_the_verdict(distilgpt2, corpora):
    text = (corpora / "english/the-verdict.txt").read_text()[:3000]
    (score,) = subwordlab.score(distilgpt2, [text]).results
    assert (score.tokens, round(score.bits_per_byte, 4), round(score.perplexity, 2)) == (
        753,
        1.4547,
        55.55,
    )


def test_a_score_is_shown_with_its_interval_and_a_compressor(cli, small_run, rows, write):
    printed = cli("score", small_run, rows).out
    assert "95% confidence interval" in printed
    assert "on the same text" in printed
    (short,) = cli("score", small_run, write("short.txt", "Ka lo."), "--json").json["results"]
    assert (short["interval"], short["compressor"]["primed_bytes"]) == (None, 0)
    assert short["compressor"]["bits_per_byte"] == 8


def test_another_architecture_with_an_older_tokenizer_format(small_run, tmp_path):
    tokenizer = load_hf_tokenizer(small_run / "tokenizers/bpe-600").with_eos_token().backend
    config = OPTConfig(
        vocab_size=610, hidden_size=8, ffn_dim=8, num_hidden_layers=1, num_attention_heads=1
    )
    model = OPTForCausalLM(config).eval()
    model.save_pretrained(tmp_path)
    with pytest.raises(subwordlab.UserError, match="Save its tokenizer beside it"):
        subwordlab.score(tmp_path, ["Ka lo mi."])
    tokenizer.model.save(str(tmp_path))
    (score,) = subwordlab.score(tmp_path, ["Ka lo mi."]).results
    ids = torch.tensor(
        [[tokenizer.token_to_id("<|endoftext|>"), *tokenizer.encode("Ka lo mi.").ids]]
    )
    assert score.perplexity == pytest.approx(model(ids, labels=ids).loss.exp().item(), rel=1e-4)


def test_broken_models_are_refused(small_run, rows, tmp_path):
    saved_model(tmp_path, math.nan)
    with pytest.raises(subwordlab.UserError, match="weights are broken"):
        subwordlab.score(tmp_path, ["text"])
    shutil.copy(small_run / "model/tokenizer.json", tmp_path)
    with pytest.raises(subwordlab.UserError, match="the model has only 257 tokens"):
        subwordlab.score(tmp_path, rows)


def test_a_config_that_does_not_fit_the_weights(tmp_path):
    saved_model(tmp_path, 1)
    config = json.loads((tmp_path / "config.json").read_text())

    def score_with(**changes):
        (tmp_path / "config.json").write_text(json.dumps(config | changes))
        return subwordlab.score(tmp_path, ["text"]).results

    assert score_with(bos_token_id=50256, eos_token_id=50256) == score_with()
    for changes in ({"n_layer": 2}, {"n_positions": 100}):
        with pytest.raises(subwordlab.UserError, match="would be random"):
            score_with(**changes)
