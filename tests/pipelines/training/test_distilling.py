"""`trim` and `extend` distil from the base, and keep that only if it measures better."""

import pytest
import torch
import transformers
from safetensors.torch import load_file

import subwordlab as lab
from pipelines.models.loading import run_on_text
from pipelines.models.tables import trimmed_copy
from pipelines.training import distilling
from pipelines.training.matching import MatchPredictions
from tests.support import bases, families
from tests.support.texts import sentences
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.editing.trimming import Trimmer
from tokenizer_training.loading.hugging_face import HFTokenizer

TEXT = sentences(400, 1)


@pytest.fixture(autouse=True)
def few_epochs(monkeypatch):
    monkeypatch.setattr(distilling, "_MAX_EPOCHS", 2)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    return families.save_family("BertForPreTraining", folder, initializer_range=0.2)


def changed_tensors(base, folder):
    before, after = (load_file(each / "model.safetensors") for each in (base, folder))
    return [n for n, t in before.items() if t.shape == after[n].shape and not t.equal(after[n])]


def test_a_repair_brings_an_encoder_closer_to_its_base(encoder, tmp_path):
    plain = lab.trim(encoder, TEXT, keep=290, dry_run=True)
    repaired = lab.trim(encoder, TEXT, keep=290, minutes=5, out=tmp_path)
    assert repaired.repair.is_kept and repaired.repair.epochs == pytest.approx(2, abs=0.1)
    assert repaired.results[0].quality_loss < 0.95 * plain.results[0].quality_loss
    assert {*changed_tensors(encoder, tmp_path)} > {"bert.encoder.layer.0.output.dense.weight"}
    assert "same outputs" not in (tmp_path / "README.md").read_text()
    assert "trained further" in lab.check(tmp_path, against=encoder).verdict


@pytest.mark.parametrize("rate", [1e3, float("nan")])
def test_a_repair_that_does_harm_is_undone(encoder, tmp_path, monkeypatch, rate):
    monkeypatch.setattr(distilling, "learning_rate_factor", lambda *_: rate)
    result = lab.trim(encoder, TEXT, keep=360, minutes=5, out=tmp_path)
    assert not result.repair.is_kept and changed_tensors(encoder, tmp_path) == []
    assert "so it was undone" in (tmp_path / "README.md").read_text()


def test_an_interrupted_repair_resumes(encoder, tmp_path, monkeypatch):
    def interrupt(event):
        if isinstance(event, lab.Step) and event.task == "Distilling" and event.done > 500:
            raise KeyboardInterrupt

    monkeypatch.setattr(distilling, "_CHECKPOINT_SECONDS", 0)
    settings, events = {"keep": 290, "minutes": 5, "out": tmp_path}, []
    with pytest.raises(KeyboardInterrupt):
        lab.trim(encoder, TEXT, progress=interrupt, **settings)
    assert lab.trim(encoder, TEXT, progress=events.append, **settings).repair.is_kept
    steps = [
        each.done for each in events if isinstance(each, lab.Step) and each.task == "Distilling"
    ]
    assert steps[0] > 500 and not [*(tmp_path / ".work").glob("*.safetensors")]


@pytest.mark.slow
def test_a_repair_brings_a_causal_model_back_toward_its_base(tmp_path):
    tokenizer, base = bases.save_base("gpt2", tmp_path / "random"), tmp_path / "base"
    shape = {"layers": 1, "width": 64, "context": 32, "batch_size": 16, "steps": 150}
    lab.pretrain(sentences(2000, 1), tokenizer=tokenizer, out=base, **shape)
    plain = lab.trim(base, sentences(800, 2), keep=340, dry_run=True).results[0]
    repaired = lab.trim(base, sentences(800, 2), keep=340, minutes=5, out=tmp_path / "out")
    assert 0 < repaired.results[0].loss_change < 0.9 * plain.loss_change


def test_a_removed_token_counts_for_its_first_piece_and_the_text_for_its_others(tmp_path):
    base = transformers.AutoModelForCausalLM.from_pretrained(bases.save_base("gpt2", tmp_path))
    old = HFTokenizer.wrap("base", bases.byte_level(), {})
    (text,) = read_corpora([["Q el"]])
    trimmer = Trimmer(old, [text], ())
    trimming = trimmer.trim(trimmer.expected_uses(None), len(trimmer.required))
    student, new = trimmed_copy(base, trimming.old_ids), trimming.tokenizer
    objective = MatchPredictions(
        base=base, base_tokenizer=old, student=student, text=text, context=64, **vars(trimming)
    )
    (old_ids, ids), *_ = objective.examples
    assert [*map(old.token_text, old_ids[1:])] == ["Q", " el"] and len(ids) == 5
    before = run_on_text(base, old_ids)[0].softmax(-1)
    after = run_on_text(student, ids)[0].log_softmax(-1)
    tokens = [*map(old.backend.id_to_token, range(403))]
    first = [new.backend.token_to_id(t if t in old.special_tokens else t[0]) for t in tokens]
    expected = -(before[:2] * after[:2, first]).sum() - after[2, ids[3]] - after[3, ids[4]]
    assert objective.loss(objective.examples).item() == pytest.approx(float(expected) / 4, rel=1e-5)


def test_extend_trains_only_the_new_rows_of_an_encoder(encoder, tmp_path):
    settings = {"add": 40, "general": bases.greek(40)}
    plain = lab.extend(encoder, TEXT, minutes=0, out=tmp_path / "plain", **settings)
    trained = lab.extend(encoder, TEXT, out=tmp_path / "trained", **settings)
    assert plain.repair is None and trained.repair.is_kept
    assert trained.results[0].quality_loss < 0.95 * plain.results[0].quality_loss
    assert trained.results[1].cosine == pytest.approx(1) and not changed_tensors(
        encoder, trained.folder
    )
    old, new = (r.load_model().get_input_embeddings().weight for r in (plain, trained))
    assert torch.equal(old[:404], new[:404]) and not torch.equal(old[404:], new[404:])
