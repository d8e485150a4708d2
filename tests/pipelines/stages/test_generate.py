import json
import shutil

import subwordlab


def ids(model, prompt="Ka", **options):
    return [sample.ids for sample in subwordlab.generate(model, prompt, **options).samples]


def test_precise_is_always_the_same_and_a_seed_repeats_the_others(small_run):
    assert ids(small_run, preset="precise", num_samples=2) == ids(small_run, preset="precise") * 2
    result = subwordlab.generate(small_run, "Ka", preset="creative", num_samples=3)
    again = ids(small_run, preset="creative", num_samples=3, seed=result.seed)
    assert again == [sample.ids for sample in result.samples]
    assert again != ids(small_run, preset="creative", num_samples=3, seed=result.seed + 1)


def test_presets_grow_more_varied(small_run):
    def variety(preset):
        return len(
            {
                token
                for row in ids(small_run, preset=preset, num_samples=40, seed=0)
                for token in row
            }
        )

    assert variety("precise") < variety("balanced") < variety("creative")


def test_presets_ignore_the_models_own_defaults(small_run, tmp_path):
    copy = shutil.copytree(small_run / "model", tmp_path / "model")
    (copy / "generation_config.json").write_text(
        json.dumps({"repetition_penalty": 9.0, "min_new_tokens": 30})
    )
    assert ids(copy, preset="precise,balanced", seed=0) == ids(
        small_run, preset="precise,balanced", seed=0
    )


def test_it_goes_on_past_the_context_and_takes_a_longer_prompt(rows, tmp_path):
    subwordlab.pretrain(
        ["abcdefg" * 3000],
        tokenizer="bytes",
        out=tmp_path,
        model=subwordlab.ModelOptions(size="nano"),
        budget=subwordlab.Budget(steps=40),
        holding=subwordlab.HoldoutOptions(holdout=0),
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
