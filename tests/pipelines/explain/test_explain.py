from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM

import subwordlab
from pipelines.gpt.gpt2 import build_gpt2
from pipelines.models.arguments import load_for_generation
from pipelines.models.loading import save_model
from tests.support.models import always_predicting
from tests.support.plans import plan_for
from tests.support.texts import sentences
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.progress import silent
from tokenizer_training.training.saving import save_tokenizer

PROBABILITIES = {"a": 0.6, "b": 0.2, "c": 0.1, "d": 0.05, "e": 0.03, "f": 0.02}


@pytest.fixture(scope="module")
def rigged(tmp_path_factory):
    return load_for_generation(
        always_predicting(PROBABILITIES, tmp_path_factory.mktemp("rigged")), silent
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"top_k": 2}, [0.75, 0.25]),
        ({"top_p": 0.9}, [2 / 3, 2 / 9, 1 / 9]),
        ({"top_k": 3}, [2 / 3, 2 / 9, 1 / 9]),
        ({"top_p": 0.85}, [2 / 3, 2 / 9, 1 / 9]),
        ({"top_k": 3, "top_p": 0.85}, [0.75, 0.25]),
        ({"min_p": 0.3}, [0.75, 0.25]),
        ({}, [*PROBABILITIES.values()]),
        ({"temperature": 0.5}, [p * p / 0.4138 for p in PROBABILITIES.values()]),
        ({"temperature": 0}, [1]),
    ],
)
def test_what_each_setting_keeps(rigged, options, expected):
    sampling = subwordlab.SamplingOptions(**{"temperature": 1, "top_k": 0, "top_p": 1} | options)
    result = subwordlab.explain_next(rigged, "x", preset="balanced", sampling=sampling)
    assert {token.token: token.probability for token in result.tokens} == pytest.approx(
        PROBABILITIES
    )
    assert [p for token in result.tokens if (p := token.presets["balanced"])] == pytest.approx(
        expected
    )
    (cut,) = result.presets
    assert cut.kept_tokens == len(expected)
    assert cut.cut_probability == pytest.approx(sum([*PROBABILITIES.values()][len(expected) :]))


@pytest.mark.parametrize("prompt", ["Ka", "Kalo "])
def test_generate_draws_as_often_as_next_says(small_run, prompt):
    draws, table = 4000, subwordlab.explain_next(small_run, prompt, top=600).tokens
    result = subwordlab.generate(
        small_run, prompt, preset="balanced,creative", num_samples=draws, max_new_tokens=1, seed=0
    )
    for preset in ("balanced", "creative"):
        counts = Counter(sample.ids[0] for sample in result.samples if sample.preset == preset)
        expected = {token.id: token.presets[preset] for token in table if token.presets[preset]}
        assert counts.keys() <= expected.keys()
        chi_square = sum((counts[n] - draws * p) ** 2 / (draws * p) for n, p in expected.items())
        assert chi_square < len(expected) + 4 * (2 * len(expected)) ** 0.5


def test_distilgpt2_after_a_dark_and(cli, distilgpt2):
    tokens = cli("explain", "next", distilgpt2, "It was a dark and", "--json").json["tokens"]
    assert {token["token"]: round(token["probability"], 4) for token in tokens[:3]} == {
        " dark": 0.0691,
        " dangerous": 0.0206,
        " lonely": 0.0188,
    }


def test_a_forced_token_is_followed_by_the_greedy_text(cli, rigged, small_run):
    forced = subwordlab.explain_next(rigged, "x", force="f", max_new_tokens=3).forced
    assert (forced.text, forced.usual_text, forced.token.rank) == ("faa", "aaa", 6)
    assert subwordlab.explain_next(rigged, force="·", max_new_tokens=2).forced.text == " a"
    assert "needs one token" in cli("explain", "next", small_run, "--force", "xyz").error
    assert "599" in cli("explain", "next", small_run, "--force-id", 600).error


def test_the_textbooks_merges():
    result = subwordlab.explain_merges(["the cat sat on the mat"], merges=3, text="the rat")
    first, _, third = result.merges
    assert (first.left, first.right, first.count) == ("a", "t", 3)
    assert (third.left + third.right, third.count) == ("the", 2)
    assert [step.rank for step in result.steps] == [1, 2, 3]
    assert result.steps[-1].tokens == result.tokens == ["the", " ", "r", "at"]
    result = subwordlab.explain_merges(["aaabdaaabac"], merges=3)
    assert (result.merges[0].count, result.tokens) == (4, ["aaab", "d", "aaab", "a", "c"])


def test_a_merge_that_completes_a_character_shows_that_character():
    first, second = subwordlab.explain_merges(["天"], merges=2).merges
    assert ("<" in first.token, second.token) == (True, "天")


def test_counts_fall_as_merges_continue_and_the_steps_end_in_the_real_tokens(small_run, rows):
    counts = [merge.count for merge in subwordlab.explain_merges(rows, merges=200).merges]
    assert (len(counts), counts) == (200, sorted(counts, reverse=True))
    text = " ".join(sentences(5, seed=9)) + " 你"
    result = subwordlab.explain_merges(rows, text=text, tokenizer=small_run / "tokenizers/bpe-600")
    assert result.steps[-1].tokens == result.tokens


def test_the_verdicts_windows(cli, gpt2, corpora):
    def windows(*options):
        verdict = corpora / "english/the-verdict.txt"
        return cli(
            "explain", "windows", verdict, "-t", gpt2, "--length", 4, *options, "--json"
        ).json

    batch, later = windows("--stride", 4, "--batch-size", 8), windows("--start", 50)
    assert batch["inputs"][:2] == [[40, 367, 2885, 1464], [1807, 3619, 402, 271]]
    assert (batch["inputs"][-1], batch["targets"][-1]) == (
        [284, 3285, 326, 11],
        [3285, 326, 11, 287],
    )
    assert later["inputs"][0] == [290, 4920, 2241, 287]
    assert later["targets"][0] == [4920, 2241, 287, 257]


def test_windows_stop_where_the_text_does():
    result = subwordlab.explain_windows(["abcde"], tokenizer="bytes", length=3, stride=1)
    assert ["".join(row) for row in result.target_tokens] == ["bcd", "cde", "de<|endoftext|>"]
    for stride, starts in ((3, [97, 100]), (10**20, [97])):
        rows = subwordlab.explain_windows(["abcdefg"], tokenizer="bytes", length=3, stride=stride)
        assert [row[0] for row in rows.inputs] == starts
    with pytest.raises(subwordlab.UserError, match="only 6 tokens"):
        subwordlab.explain_windows(["abcde"], tokenizer="bytes", length=6)


def test_the_textbooks_shapes(gpt2, tmp_path):
    model = build_gpt2(plan_for(layers=1, width=256, context=4), 50_257, 50_256)
    save_model(model, load_hf_tokenizer(gpt2), tmp_path)
    result = subwordlab.explain_embeddings(tmp_path, " the" * 33, length=4)
    assert (result.token_shape, result.position_shape) == ([8, 4, 256], [4, 256])
    assert (result.input_shape, result.table_parameters) == ([8, 4, 256], 12_865_792)
    token, position = model.transformer.wte.weight[262, :4], model.transformer.wpe.weight[3, :4]
    assert result.tokens[3].position_values == pytest.approx(position.tolist(), abs=1e-6)
    assert result.tokens[3].input_values == pytest.approx((token + position).tolist())


def test_neighbours_are_the_nearest_by_cosine(small_run):
    table = AutoModelForCausalLM.from_pretrained(small_run / "model").transformer.wte.weight
    (token,) = subwordlab.explain_embeddings(small_run, "k", neighbours=3).tokens
    nearest = torch.cosine_similarity(table, table[token.id]).topk(4)
    assert [neighbour.id for neighbour in token.neighbours] == nearest.indices[1:].tolist()
    assert [neighbour.cosine for neighbour in token.neighbours] == pytest.approx(
        nearest.values[1:].tolist(), 1e-4
    )


def test_attention_is_causal(small_run):
    loaded = load_for_generation(small_run, silent)
    results = [
        subwordlab.explain_attention(loaded, text, head=1) for text in ("x y z q", "x y z w")
    ]
    original, changed = (np.array(result.weights) for result in results)
    assert not np.triu(original, 1).any()
    assert original.sum(1) == pytest.approx(1)
    assert (original[:-1] == changed[:-1]).all()
    assert (original[-1] != changed[-1]).any()
    original, changed = loaded.model(torch.tensor([result.ids for result in results])).logits
    assert torch.allclose(original[:-1], changed[:-1], atol=1e-6)
    assert not torch.allclose(original[-1], changed[-1])


def test_a_model_of_another_family(tmp_path):
    tokenizer = load_hf_tokenizer("bytes")
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = LlamaConfig(vocab_size=260, num_attention_heads=2, max_position_embeddings=16, **shape)
    LlamaForCausalLM(config).save_pretrained(tmp_path)
    save_tokenizer(tmp_path, tokenizer.backend.to_str(), tokenizer.roles)
    assert subwordlab.explain_embeddings(tmp_path, "ab").position_shape is None
    assert subwordlab.explain_attention(tmp_path, "ab").weights[0] == [1, 0]
    assert len(subwordlab.explain_next(tmp_path, "ab", top=300).tokens) == 260
    assert subwordlab.generate(tmp_path, "ab", max_new_tokens=30, seed=0).samples[0].ids


def test_intention_to_execution(cli):
    arguments = "explain", "distance", "INTENTION", "EXECUTION", "--json"
    assert cli(*arguments).json["distance"] == 8
    assert cli(*arguments, "--substitute-cost", 1).json["distance"] == 5


@given(st.text("abc", max_size=8), st.text("abc", max_size=8), st.tuples(*[st.integers(0, 4)] * 3))
def test_the_steps_make_the_target_at_the_least_cost(source, target, costs):
    named = dict(zip(("insert_cost", "delete_cost", "substitute_cost"), costs, strict=True))
    result = subwordlab.explain_distance(source, target, **named)
    assert "".join(step.source or "" for step in result.steps) == source
    assert "".join(step.target or "" for step in result.steps) == target
    minimum = Levenshtein.distance(source, target, weights=costs)
    assert sum(step.cost for step in result.steps) == result.distance == minimum


def test_distance_in_tokens_and_past_the_limit():
    assert subwordlab.explain_distance("你", "a", tokenizer="bytes").distance == 4
    result = subwordlab.explain_distance("a" * 501, "b", delete_cost=3)
    assert (result.distance, result.steps, result.table) == (1502, None, None)


def test_each_fits_the_terminal_and_keeps_text_inert(cli, small_run, write):
    text = "[bold]\x1b[2J 你 " + "word " * 7
    corpus = write("a.txt", text)
    for arguments in (
        ["merges", corpus],
        ["windows", corpus, "-t", "bytes", "--length", 30],
        ["embeddings", small_run, text],
        ["attention", small_run, text],
        ["next", small_run, text, "--force-id", 27],
        ["distance", text, "[/bold]"],
    ):
        outcome = cli("explain", *arguments)
        assert (outcome.status, "\x1b" in outcome.out) == (0, False), outcome.err
        assert 20 < max(map(len, outcome.out.splitlines())) <= 80


def test_errors_name_their_cause(cli, small_run, rows, write):
    assert (
        "--layer must be from 0 to 0"
        in cli("explain", "attention", small_run, "a", "--layer", 1).error
    )
    assert "Shorten it to 64" in cli("explain", "attention", small_run, "x" * 99).error
    assert "--length" in cli("explain", "embeddings", small_run, "a", "--length", 2).error
    assert "no merges" in cli("explain", "merges", rows, "-t", "bytes").error
    assert "--insert-cost" in cli("explain", "distance", "a", "b", "--insert-cost=-1").error
    config = write("c.yaml", "substitute-cost: 1\njson: true\n")
    assert cli("explain", "distance", "a", "b", "--config", config).json["distance"] == 1


def test_a_corpus_with_nothing_to_merge(cli, write):
    outcome = cli("explain", "merges", write("a.txt", "a"))
    assert (outcome.status, outcome.out.split()[-2:]) == (0, ["Start", "a"])
