import json
import shutil
from collections import Counter

import pytest
import torch
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, GenerationConfig

import subwordlab
from pipelines.models.boundaries import Boundaries
from pipelines.models.prompts import LoadedModel
from tests.support.models import always_predicting, save_untrained
from tests.support.texts import modules, sentences
from tokenizer_training.loading.arguments import load_hf_tokenizer


def ids(model, prompt="Ka", **options):
    return [sample.ids for sample in subwordlab.generate(model, prompt, **options).samples]


def test_precise_is_always_the_same_and_a_seed_repeats_the_others(small_run):
    assert ids(small_run, preset="precise", num_samples=2) == ids(small_run, preset="precise") * 2
    result = subwordlab.generate(small_run, "Ka", preset="creative", num_samples=3)
    again = ids(small_run, preset="creative", num_samples=3, seed=result.seed)
    assert again == [sample.ids for sample in result.samples]
    assert again != ids(small_run, preset="creative", num_samples=3, seed=result.seed + 1)


def test_presets_grow_more_varied(small_run):
    result = subwordlab.generate(
        small_run, "Ka", preset="precise,balanced,creative", num_samples=40, seed=0
    )
    precise, balanced, creative = result.presets
    assert precise.diversity < balanced.diversity < creative.diversity
    assert (
        precise.mean_log_probability > balanced.mean_log_probability > creative.mean_log_probability
    )


def test_presets_ignore_the_models_own_defaults(small_run, tmp_path):
    copy = shutil.copytree(small_run / "model", tmp_path / "model")
    (copy / "generation_config.json").write_text(
        json.dumps({"repetition_penalty": 9.0, "min_new_tokens": 30})
    )
    assert ids(copy, preset="precise,balanced", seed=0) == ids(
        small_run, preset="precise,balanced", seed=0
    )


def test_it_continues_past_the_context_and_takes_a_longer_prompt(rows, tmp_path):
    subwordlab.pretrain(
        ["abcdefg" * 3000], tokenizer="bytes", out=tmp_path, size="nano", steps=40, holdout=0
    )
    for prompt in ("abcdefg", "abcdefg" * 30):
        (sample,) = subwordlab.generate(
            tmp_path, prompt, preset="precise", max_new_tokens=210
        ).samples
        assert (sample.text, sample.stop_reason) == ("abcdefg" * 30, "length")


def test_command(cli, small_run):
    arguments = "generate", small_run / "model", "Ka", "--max-new-tokens", 3, "--seed", 1
    (sample,) = cli(*arguments, "--json").json["samples"]
    assert (sample["preset"], len(sample["ids"])) == ("balanced", 3)
    assert cli(*arguments).out == f"Ka{sample['text']}\n"
    assert "Did you mean precise" in cli(*arguments, "--preset", "precice").error
    assert "--num-samples" in cli(*arguments, "--num-samples", 0).error
    assert "not a model folder" in cli("generate", small_run / "tokenizers/bpe-600").error
    assert "no such file" in cli("generate", small_run / "modle").error


def test_precise_is_plain_greedy_alone_and_in_a_batch(small_run):
    model = AutoModelForCausalLM.from_pretrained(small_run / "model")
    prompts = ["", "K", *(line[:length] + "a" for length, line in enumerate(sentences(40, 1), 3))]
    batch = subwordlab.generate(small_run, prompts, preset="precise", max_new_tokens=12)
    assert len({tuple(sample.ids) for sample in batch.samples}) > 1
    for prompt, sample in zip(batch.prompts, batch.samples, strict=True):
        plain = model.generate(torch.tensor([prompt.ids]), do_sample=False, max_new_tokens=12)
        assert (sample.prompt, prompt.ids + sample.ids) == (prompt.text, plain[0].tolist())
    alone = ids(small_run, prompts[5], preset="precise", max_new_tokens=12)
    assert alone == [batch.samples[5].ids]


def test_a_window_restarts_at_the_same_place_in_any_batch(tmp_path):
    save_untrained(tmp_path)
    prompts = ["a", "some more", "x" * 15, "a prompt that is longer than the window"]
    options = {"preset": "precise", "max_new_tokens": 40}
    alone = [ids(tmp_path, prompt, **options)[0] for prompt in prompts]
    assert len({*alone[0]}) > 3
    assert ids(tmp_path, prompts, **options) == alone


def test_rows_that_continue_after_others_have_ended_are_unchanged(tmp_path):
    save_untrained(tmp_path)
    prompts, options = list("abcdefghijkl"), {"preset": "precise", "max_new_tokens": 30}
    free = ids(tmp_path, prompts, **options)
    stop = chr(
        Counter(token_id for row in free for token_id in row[:3] if token_id < 128).most_common(1)[
            0
        ][0]
    )
    cut = [row[: row.index(ord(stop)) + 1] if ord(stop) in row else row for row in free]
    assert sorted(map(len, cut))[2] < 10 < max(map(len, cut))
    assert ids(tmp_path, prompts, stop=stop, **options) == cut


def test_a_token_that_the_model_lacks_matters_only_in_a_prompt(tmp_path):
    save_untrained(tmp_path)
    tokenizer = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    tokenizer.add_tokens(["<image>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert len(ids(tmp_path, "a ", preset="precise", max_new_tokens=2)[0]) == 2
    with pytest.raises(subwordlab.UserError, match="gives id 257"):
        ids(tmp_path, "<image>")


def test_the_log_probability_is_the_models_own(small_run):
    sampling = subwordlab.SamplingOptions(top_k=3, repetition_penalty=1.5)
    result = subwordlab.generate(small_run, "Ka", sampling=sampling, max_new_tokens=9, seed=0)
    prompt_ids, (sample,) = result.prompts[0].ids, result.samples
    model = AutoModelForCausalLM.from_pretrained(small_run / "model")
    labels = torch.tensor([[-100] * len(prompt_ids) + sample.ids])
    loss = model(torch.tensor([prompt_ids + sample.ids]), labels=labels).loss.item()
    assert sample.mean_log_probability == pytest.approx(-loss, rel=1e-4)


def test_a_prompt_that_ends_in_a_space_continues_with_a_word(small_run):
    spaced, bare = (
        subwordlab.generate(small_run, p, num_samples=30, seed=0) for p in ("Ka ", "Ka")
    )
    assert spaced.prompts[0].ids == bare.prompts[0].ids
    assert all(sample.text[0].isalpha() for sample in spaced.samples)


def test_only_a_space_that_a_word_would_take_is_healed(small_run, tmp_path):
    subwordlab.train_tokenizers(modules(200), out=tmp_path, algorithm=["bpe"], vocab_size=[400])
    prose, code = (
        LoadedModel(None, load_hf_tokenizer(folder), 64, Boundaries(0, 0), [0], 600)
        for folder in (small_run / "model", tmp_path)
    )
    indented = "if a:\n    "
    assert prose.prepare_prompt(indented).ids == prose.encode(indented[:-1])
    assert (code.prepare_prompt(indented).ids, code.prepare_prompt(indented).healed_text) == (
        code.encode(indented),
        "",
    )
    assert prose.prepare_prompt("Ka ", first_token=ord("!") - 33).ids == prose.encode("Ka ")


def test_a_tokenizer_that_drops_spaces_starts_a_word_after_one(rows, tmp_path):
    subwordlab.train_tokenizers(
        rows, out=tmp_path / "t", algorithm=["wordpiece"], style="classic", vocab_size=[200]
    )
    subwordlab.pretrain(rows, tokenizer=tmp_path / "t", out=tmp_path / "m", steps=1)
    tokens = subwordlab.explain_next(tmp_path / "m", "ka ", top=300).tokens
    assert not [token for token in tokens if token.token.startswith("##")]
    samples = subwordlab.generate(tmp_path / "m", ["", "ka "], num_samples=20, seed=0).samples
    assert not [sample for sample in samples if sample.text.startswith(" ")]


def test_a_healed_token_has_the_probability_that_next_gives_it(small_run):
    tokens = []
    subwordlab.generate(small_run, "Ka ", preset="precise", on_token=tokens.append)
    (top,) = subwordlab.explain_next(small_run, "Ka ", top=1).tokens
    assert (tokens[0].id, tokens[0].probability) == (top.id, pytest.approx(top.probability, 1e-4))


@pytest.mark.parametrize("samples", [1, 2])
def test_tabs_reach_a_pipe(cli, small_run, samples):
    assert cli("generate", small_run, "a\tb", "--num-samples", samples).out.startswith("a\tb")


def test_stop_strings_end_each_sample_of_a_batch(small_run):
    prompts = [line[:length] + "a" for length, line in enumerate(sentences(30, 1), 3)]
    options = {"preset": "precise", "max_new_tokens": 20}
    free = subwordlab.generate(small_run, prompts, **options).samples
    stopped = subwordlab.generate(small_run, prompts, stop=["l"], **options).samples
    assert [sample.text for sample in stopped] == [sample.text.partition("l")[0] for sample in free]
    expected = ["stop" if "l" in sample.text else sample.stop_reason for sample in free]
    assert [sample.stop_reason for sample in stopped] == expected
    assert "stop" in expected


@pytest.mark.parametrize("algorithm", ["bpe", "wordpiece", "unigram"])
def test_chinese_and_emoji_stream_intact(cli, small_run, tmp_path, algorithm):
    text = "你好🙂世界。"
    subwordlab.pretrain(
        [text * 300],
        tokenizer=small_run / f"tokenizers/{algorithm}-600",
        out=tmp_path,
        model=subwordlab.ModelOptions(size="nano", context=32, batch_size=4, input_noise=0),
        budget=subwordlab.Budget(steps=50),
        holding=subwordlab.HoldoutOptions(holdout=0),
    )
    tokens = []
    options = {"preset": "precise", "max_new_tokens": 59, "on_token": tokens.append}
    (sample,) = subwordlab.generate(tmp_path, text, **options).samples
    assert [token.text for token in tokens if token.text] == [*sample.text] == [*text * 3]
    outcome = cli("generate", tmp_path, text, "--preset", "precise", "--stop", "世界")
    assert outcome.out == f"{text}你好🙂\n"
    assert "Stopped at a stop string" in outcome.err


def test_overrides_are_shown_and_temperature_0_is_greedy(cli, small_run):
    arguments = "generate", small_run, "Ka", "--temperature"
    outcome = cli(*arguments, 2, "--top-k", 0, "--min-p", 0.1, "--repetition-penalty", 1.2)
    assert "temperature 2, top-p 0.9, min-p 0.1, repetition penalty 1.2" in outcome.err
    for cold in (0, 1e-40):
        assert [cli(*arguments, cold, "--json").json["samples"][0]["ids"]] == ids(
            small_run, preset="precise"
        )
    assert "do nothing" in cli("generate", small_run, "--preset", "precise", "--top-k", 5).err


@pytest.mark.parametrize(
    "option",
    [
        "--temperature=-1",
        "--temperature=nan",
        "--top-k=-1",
        "--top-p=1.5",
        "--top-p=0",
        "--min-p=2",
        "--repetition-penalty=0",
        "--stop=",
    ],
)
def test_a_value_out_of_range_is_refused_by_name(cli, small_run, option):
    assert option.partition("=")[0] in cli("generate", small_run, option).error


@pytest.mark.parametrize("name", ["precise", "balanced", "creative"])
def test_a_saved_preset_samples_as_ours_does_and_works_as_a_file(small_run, name):
    folder = small_run / "model"
    result = subwordlab.generate(folder, "Ka", preset=name, max_new_tokens=20, seed=3)
    assert ids(folder, preset=folder / f"{name}.json", max_new_tokens=20, seed=3) == [
        result.samples[0].ids
    ]
    config = GenerationConfig.from_pretrained(
        folder, config_file_name=f"{name}.json", max_new_tokens=20
    )
    model, prompt_ids = AutoModelForCausalLM.from_pretrained(folder), result.prompts[0].ids
    torch.manual_seed(3)
    plain = model.generate(torch.tensor([prompt_ids]), generation_config=config)
    assert plain[0].tolist() == prompt_ids + result.samples[0].ids


def test_a_preset_file_inherits_nothing_and_is_checked(cli, small_run, write):
    def with_file(content):
        return cli("generate", small_run, "--preset", write("mine.json", content), "--json")

    settings = with_file('{"temperature": 2}').json["presets"][0]["settings"]
    assert [settings[key] for key in ("preset", "temperature", "top_k", "top_p")] == [
        "mine",
        2,
        0,
        1,
    ]
    greedy = with_file('{"repetition_penalty": 1.2}').json["presets"][0]["settings"]
    assert greedy["temperature"] == 0
    assert "Did you mean temperature" in with_file('{"temprature": 1}').error
    assert "top_k in" in with_file('{"top_k": 0.5}').error
    assert "not JSON" in with_file("[").error
    assert "no such file" in cli("generate", small_run, "--preset", "absent.json").error


def test_a_file_of_prompts_and_more_samples_than_a_batch(cli, small_run, write):
    for file in (
        write("p.txt", "Ka, lo mi\nLo \n"),
        write("p.jsonl", '{"text": "Ka, lo mi"}\n{"text": "Lo "}\n'),
    ):
        options = "--prompts", file, "--num-samples", 150, "--max-new-tokens", 2
        lines = cli("generate", small_run, *options).out.splitlines()
        assert [line[:3] for line in lines] == ["Ka,"] * 150 + ["Lo "] * 150
    assert "not both" in cli("generate", small_run, "Ka", "--prompts", file).error


def test_presets_side_by_side_with_what_they_copy(cli, tmp_path, write):
    model = always_predicting({"a": 0.6, "b": 0.4}, tmp_path / "model")
    arguments = "generate", model, "--preset", "precise,creative", "--seed", 0, "--num-samples", 2
    corpus = "--against", write("a.txt", "b" + "a" * 45), "--max-new-tokens", 50
    precise, creative = cli(*arguments, *corpus, "--json").json["presets"]
    assert (precise["copied_rate"], creative["copied_rate"]) == (1, 0)
    assert (precise["repetition"], precise["diversity"]) == (pytest.approx(46 / 47), 1 / 98)
    assert (precise["distinct_rate"], creative["distinct_rate"]) == (0.5, 1)
    assert precise["mean_log_probability"] == pytest.approx(-0.5108, abs=1e-4)
    short = "--against", write("a.csv", "text\naaa\nb\n"), "--max-new-tokens", 3
    assert cli(*arguments, *short, "--json").json["presets"][0]["copied_sample_rate"] == 1
    out = cli(*arguments, *corpus).out
    assert out.splitlines()[0].split() == ["precise", "creative"]
    assert "Text copied" in out
    assert max(map(len, out.splitlines())) <= 80


def test_progress_advances_evenly_within_a_batch(tmp_path):
    events, model = [], always_predicting({"a": 0.9, "b": 0.1}, tmp_path)
    presets = ["precise", "creative"]
    ids(model, preset=presets, num_samples=5, max_new_tokens=10, progress=events.append)
    shares = {e.done / e.total for e in events if getattr(e, "task", "") == "Generating"}
    assert sorted(shares) == pytest.approx([step / 20 for step in range(21)])
