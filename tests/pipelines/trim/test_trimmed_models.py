"""A trimmed model works as its base did on the tokens that were kept, or it is refused."""

import json

import msgspec
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

import subwordlab as lab
from pipelines.models import derived
from pipelines.models.loading import run_on_text
from pipelines.reporting.report import loading_snippet
from tests.support import bases, families
from tests.support.texts import INPUTS, sentences

QUICK = ["GPT2LMHeadModel", "Gemma4ForCausalLM", "BertForPreTraining"]
QUICK += ["BartForConditionalGeneration", "Mistral3ForConditionalGeneration"]
# Positions count from RoBERTa's pad id, so every id before it stays.
CHANGES = {"XLMRobertaForMaskedLM": {"pad_token_id": 1}}


def read(path):
    return json.loads(path.read_text())


def edit(path, **values):
    content = read(path) | values
    path.write_text(json.dumps({key: value for key, value in content.items() if value is not None}))


def assert_same_outputs(base, result, texts):
    """Compare the two in stock transformers, and return on how many texts that was possible."""
    old_ids, new, tokenizer = read(result.folder / "id_map.json"), *loaded(result.folder, result)
    old, old_tokenizer = loaded(base, result)
    compared = 0
    for text in texts:
        if {*(ids := old_tokenizer(text).input_ids)} <= {*old_ids}:
            assert [old_ids[i] for i in tokenizer(text).input_ids] == ids
            before, after = run_on_text(old, ids), run_on_text(new, tokenizer(text).input_ids)
            before = before if before.shape == after.shape else before[..., old_ids]
            assert torch.allclose(before, after, atol=1e-4)
            compared += 1
    return compared


def loaded(folder, result):
    model_class = getattr(transformers, result.model.architecture)
    model = model_class.from_pretrained(folder, dtype=torch.float32)
    return model, transformers.AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize(
    "architecture",
    [
        pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow)
        for name in (*families.CAUSAL, *families.OTHERS)
    ],
)
def test_every_family_keeps_the_rows_of_its_kept_tokens(trim, tmp_path, architecture):
    base = families.save_family(architecture, tmp_path / "base", **CHANGES.get(architecture, {}))
    stored = bases.contents(base)
    result = trim(base)
    old_ids = read(result.folder / "id_map.json")
    assert len(old_ids) == len(result.load_tokenizer()) == result.vocab_size_after == 330
    assert {f.status for f in result.findings if f.check.startswith("same_")} == {"pass"}
    before, after = (load_file(f / "model.safetensors") for f in (base, result.folder))
    assert before.keys() == after.keys() and bases.contents(base) == stored
    rows = result.model.embedding_rows
    for name, tensor in before.items():
        kept = tensor[*(old_ids if size == rows else slice(None) for size in tensor.shape)]
        assert after[name].dtype == tensor.dtype and torch.equal(after[name], kept), name
    assert (
        result.parameters_after == result.load_model().num_parameters() < result.parameters_before
    )
    says_what_it_writes = "What it writes was not" in (result.folder / "README.md").read_text()
    assert says_what_it_writes == architecture.startswith(("Bart", "Whisper", "T5"))
    assert assert_same_outputs(base, result, sentences(1, 7)[0].split())


def test_every_id_in_the_settings_follows_its_token(trim, tmp_path):
    base = bases.save_base("qwen", tmp_path / "base")
    ids = {"suppress_tokens": [399], "bad_words_ids": [[398, 397]], "eos_token_id": [402, 400]}
    ids |= {"sequence_bias": [[[396], -2.0]], "forced_decoder_ids": [[399, 395], [2, None]]}
    ids |= {"lang_to_id": {"<|en|>": 394}, "max_length": 399, "pad_token_id": -1}
    (base / "generation_config.json").write_text(json.dumps(ids))
    result = trim(base)
    new = read(result.folder / "id_map.json").index
    assert read(result.folder / "generation_config.json") == {
        "suppress_tokens": [new(399)],
        "bad_words_ids": [[new(398), new(397)]],
        "eos_token_id": [329, 327],
        "sequence_bias": [[[new(396)], -2.0]],
        "forced_decoder_ids": [[399, new(395)], [2, None]],
        "lang_to_id": {"<|en|>": new(394)},
        "max_length": 399,
        "pad_token_id": -1,
    }
    assert read(result.folder / "precise.json")["eos_token_id"][0] == 329
    assert read(result.folder / "config.json")["vocab_size"] == 330


def test_an_id_that_the_file_leaves_to_its_class_follows_too(trim, tmp_path):
    base = families.save_family("Mistral3ForConditionalGeneration", tmp_path / "base")
    edit(base / "config.json", image_token_index=None)
    tokenizer = read(base / "tokenizer.json")
    default = transformers.AutoConfig.from_pretrained(base).image_token_index
    vocabulary = tokenizer["model"][
        "vocab"
    ]  # Its bytes come first, and this swaps one for a merge.
    by_id = {token_id: token for token, token_id in vocabulary.items()}
    vocabulary[by_id[0]], vocabulary[by_id[399]] = 399, 0
    (base / "tokenizer.json").write_text(json.dumps(tokenizer))
    folder = trim(base, bases.greek(500), keep=270).folder
    assert transformers.AutoConfig.from_pretrained(folder).image_token_index == default - 1 == 9


def test_the_ids_before_the_pad_id_stay_if_positions_count_from_it(trim, tmp_path):
    base = families.save_family("XLMRobertaForMaskedLM", tmp_path / "base", pad_token_id=300)
    assert read(trim(base, bases.greek(500), keep=310).folder / "id_map.json")[300] == 300


def test_the_prompts_of_a_model_and_listed_terms_keep_their_tokens(trim, tmp_path):
    base, prompts = families.save_family("BertForPreTraining", tmp_path / "base"), sentences(2, 11)
    edit(base / "config.json", task_specific_params={"summary": {"prefix": prompts[0]}})
    (base / "config_sentence_transformers.json").write_text(
        json.dumps({"prompts": {"a": prompts[1]}})
    )
    extended = lab.extend(base, tokens=["metformin"], general=sentences(9), out=tmp_path / "terms")
    old, new = extended.load_tokenizer(), trim(extended.folder, bases.greek(500)).load_tokenizer()
    assert [*map(new.tokenize, prompts)] == [*map(old.tokenize, prompts)]
    assert new.tokenize("metformin") == ["metformin"]


def test_settings_for_generation_do_not_reach_the_timing(trim, tmp_path):
    base = bases.save_base("llama", tmp_path / "base")
    edit(base / "generation_config.json", num_beams=4, stop_strings=["x"])
    result = trim(base, keep=350)
    assert result.results[0].speed_change_interval
    assert read(result.folder / "generation_config.json")["num_beams"] == 4


def test_a_compact_tokenizer_file_gets_smaller(trim, tmp_path):
    base = bases.save_base("gpt2", tmp_path / "base")
    content = read(base / "tokenizer.json")
    content["model"]["merges"] = [" ".join(merge) for merge in content["model"]["merges"]]
    (base / "tokenizer.json").write_bytes(msgspec.json.encode(content))
    result = trim(base, keep=380, tokenizer_only=True)
    assert result.disk_bytes_after < result.disk_bytes_before


@pytest.mark.parametrize("module", ["own_code.Scale", "sentence_transformers.models.WordWeights"])
@pytest.mark.slow
def test_modules_that_cannot_be_run_or_that_have_a_row_for_each_token(trim, tmp_path, module):
    base, events = families.save_family("BertForPreTraining", tmp_path / "base"), []
    classes = "sentence_transformers.models.Transformer", module
    modules = [{"idx": i, "name": str(i), "path": "", "type": c} for i, c in enumerate(classes)]
    (base / "modules.json").write_text(json.dumps(modules))
    if module.endswith("WordWeights"):
        with pytest.raises(lab.UserError, match="cannot be trimmed"):
            trim(base)
    else:
        assert trim(base, progress=events.append).results[0].cosine
        assert any("measured as mean hidden states" in getattr(e, "text", "") for e in events)


def test_the_words_of_a_chat_template_keep_their_tokens(trim, tmp_path):
    words = " ".join(sentences(3, 11))
    template = "{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}"
    template += f"{{% if tools %}}{{{{ '{words}' }}}}{{% endif %}}"
    base = bases.save_chat_base(tmp_path / "base", template=template)
    result = trim(base, bases.greek(500), keep=320)
    old = transformers.AutoTokenizer.from_pretrained(base)
    assert result.load_tokenizer().tokenize(words) == old.tokenize(words)
    assert result.load_tokenizer().chat_template == template


@pytest.mark.parametrize("name", ["bos-model", "t5gemma", "spm-added-tokens", "clip-like"])
def test_bases_whose_files_leave_things_to_their_class(trim, name):
    base = INPUTS / "bases" / name
    required = trim(base, keep="auto", dry_run=True, tokenizer_only=True).required_tokens
    result = trim(base, keep=required + 5)
    old, new = transformers.AutoTokenizer.from_pretrained(base), result.load_tokenizer()
    old_ids = read(result.folder / "id_map.json")
    assert new.convert_ids_to_tokens(range(len(new))) == old.convert_ids_to_tokens(old_ids)
    assert (
        type(new) is type(old) and new.special_tokens_map.items() >= old.special_tokens_map.items()
    )


def test_a_model_with_the_wrong_rows_is_not_saved(trim, monkeypatch, tmp_path):
    save = derived.save_file

    def save_shifted(tensors, *arguments):
        save({n: t.roll(1, 0) if len(t) == 330 else t for n, t in tensors.items()}, *arguments)

    monkeypatch.setattr(derived, "save_file", save_shifted)
    with pytest.raises(lab.UserError, match="It fails same_ids"):
        trim(bases.save_base("gpt2", tmp_path / "base"))
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_model_that_was_trimmed_can_be_checked_and_extended(trim, tmp_path):
    base = bases.save_base("gpt2", tmp_path / "base")
    folder = trim(base).folder
    assert lab.check(folder, against=base).verdict.startswith("compatible, with warnings")
    settings = {"add": 20, "steps": 8, "context": 16, "batch_size": 2, "general": bases.greek(50)}
    extended = lab.extend(folder, sentences(500, 1), out=tmp_path / "extended", **settings)
    assert extended.load_model().config.vocab_size == 330 + 20 + 1
    assert extended.results[0].token_change < -0.03
    assert extended.training.continued.kl_weight, "trimming taught it nothing of this corpus"


@pytest.mark.parametrize(
    "name", ["google-bert/bert-base-multilingual-cased", "google/flan-t5-small"]
)
def test_published_models_give_the_same_outputs(trim, hub_tokenizer, corpora, name):
    lines = (corpora / "parallel/eng.txt").read_text().splitlines()
    result = trim(hub_tokenizer(name), lines[:600], keep=12_000)
    assert assert_same_outputs(name, result, lines[-30:]) >= 5


def test_an_embedding_model_is_measured_as_its_library_runs_it(trim, hub_tokenizer, corpora, write):
    from sentence_transformers import SentenceTransformer

    base = hub_tokenizer("sentence-transformers/all-MiniLM-L6-v2")
    lines = (corpora / "parallel/eng.txt").read_text().splitlines()
    other = write("other.jsonl", "\n".join(json.dumps({"text": line}) for line in lines[-80:]))
    result = trim(base, lines[:600], keep=6000, validation=str(other))
    models = (SentenceTransformer(str(each)) for each in (base, result.folder))
    cosine = np.einsum("ij,ij->i", *(model.encode(lines[-80:]) for model in models)).mean()
    assert result.results[0].cosine == pytest.approx(cosine, abs=1e-4) and cosine < 0.995
    exec(loading_snippet(*result.locations, None)[1], variables := {})
    assert isinstance(variables["model"], SentenceTransformer)
