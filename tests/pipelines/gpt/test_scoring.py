import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import subwordlab
from model_configs import load_sizes
from pipelines.gpt import bits_per_byte
from pipelines.gpt.model import build_model, save_model
from pipelines.gpt.scoring import sliding_windows
from tests.support.commands import LOOPBACK_ONLY, python
from tests.support.texts import book
from tokenizer_training.loading.arguments import load_for_model


def saved_model(folder, scale):
    tokenizer = load_for_model("bytes")
    model = build_model(load_sizes()["nano"].model, tokenizer, 0.0).eval()
    model.lm_head.weight.data *= scale
    save_model(model, tokenizer, folder)
    return model


@given(length=st.integers(1, 60), context=st.integers(1, 12), data=st.data())
def test_every_token_is_scored_exactly_once(length, context, data):
    stride, first = data.draw(st.integers(1, context)), data.draw(st.integers(1, context))
    windows = list(sliding_windows(list(range(length)), first, context, stride))
    assert [token for ids, count in windows for token in ids[-count:]] == list(range(first, length))
    assert all(count < len(ids) <= context + 1 for ids, count in windows)


@pytest.mark.parametrize("count_eos", [False, True])
def test_equal_logits_give_a_perplexity_of_the_vocabulary(tmp_path, count_eos):
    saved_model(tmp_path, 0)
    texts = ["你好", book(800)]
    (score,) = subwordlab.score(tmp_path, texts, count_eos=count_eos, stride=64).results
    size = len("".join(texts).encode())
    assert (score.bytes, score.tokens) == (size, size + 2 * count_eos)
    assert score.perplexity == pytest.approx(257)
    assert score.bits_per_byte == pytest.approx(math.log2(257) * score.tokens / size)


def test_stride_one_agrees_with_scoring_token_by_token(tmp_path):
    model, texts = saved_model(tmp_path, 20), [book(1)[:90], "short"]
    nats = 0.0
    for ids in ([256, *text.encode()] for text in texts):
        for place in range(1, len(ids)):
            logits = model(torch.tensor([ids[max(0, place - 64) : place]])).logits[0, -1]
            nats -= logits.log_softmax(-1)[ids[place]].item()
    (score,) = subwordlab.score(tmp_path, texts, stride=1).results
    assert score.bits_per_byte == pytest.approx(nats / math.log(2) / 95, rel=1e-5)


def test_a_stride_beyond_the_context_is_refused(cli, small_run, rows):
    assert "--stride 65" in cli("score", small_run, rows, "--stride", 65).error
    assert "Bits/byte" in cli("score", small_run, rows).out


def test_distilgpt2_on_the_verdict(distilgpt2, corpora):
    text = (corpora / "english/the-verdict.txt").read_text()[:3000]
    (score,) = subwordlab.score(distilgpt2, [text]).results
    assert (score.tokens, round(score.bits_per_byte, 4), round(score.perplexity, 2)) == (
        753,
        1.4547,
        55.55,
    )


def test_the_metric_loads_through_evaluate_without_the_network(tmp_path):
    code = """
import evaluate, json, math
metric = evaluate.load(sys.argv[1])
figures = metric.compute(nats=[math.log(2), 5 * math.log(2)], tokens=[1, 2], bytes=[1, 11])
print(json.dumps([figures, BLOCKED]))
"""
    figures, blocked = python(
        LOOPBACK_ONLY + code, bits_per_byte.__file__, HF_HOME=str(tmp_path)
    ).json
    assert (figures, blocked) == (pytest.approx({"bits_per_byte": 0.5, "perplexity": 4}), [])
