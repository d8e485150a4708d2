from dataclasses import replace
from pathlib import Path

import msgspec
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import model_configs
from model_configs import load_sizes
from pipelines.gpt.gpt2 import build_gpt2
from pipelines.training.optimizer import MuonAdamW
from pipelines.training.plan import Plan
from pipelines.training.planner import MAX_EPOCHS, plan_warnings
from subwordlab import Budget, ModelOptions, UserError
from tests.support.plans import LAPTOP, plan_for, seconds_per_step, text_of
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.upgrade import plan_for_key


def test_auto_size_grows_with_the_budget_and_spends_it():
    plans = {minutes: plan_for(Budget(minutes=minutes)) for minutes in (0.1, 2, 10, 90, 3000)}
    assert [plan.size for plan in plans.values()] == ["nano", "tiny", "mini", "midi", "small"]
    for minutes, plan in plans.items():
        assert plan.steps * seconds_per_step(plan) == pytest.approx(60 * minutes, rel=0.01)
        assert plan.dropout == 0


def test_a_small_corpus_gets_a_small_model_dropout_and_an_early_end():
    budget, text = Budget(minutes=60), text_of(tokens=5120)
    plan = plan_for(budget, text)
    assert (plan.size, text.epochs(plan)) == ("nano", MAX_EPOCHS)
    assert plan.dropout > 0
    assert "before the time is up" in plan_warnings(plan, budget, text)[0]
    assert plan_for(budget, text, dropout=0).dropout == 0


def test_auto_context_holds_a_few_sentences_or_a_whole_document_unless_time_is_short():
    assert plan_for(text=text_of(tokens_per_byte=1)).context >= 300
    molecules = text_of(p99_document_tokens=200)
    assert plan_for(text=molecules).context >= 200
    assert plan_for(Budget(minutes=0.1), molecules).context == load_sizes()["nano"].context
    assert plan_for(text=molecules, context=20).context == 20


def test_overrides_keep_the_rest_consistent():
    plan = plan_for(layers=3, width=100)
    assert (plan.size, plan.layers, plan.width, plan.width % plan.heads) == ("custom", 3, 100, 0)
    assert plan_for(size="tiny", context=64).batch_size == 2 * plan_for(size="tiny").batch_size
    assert (plan_for(heads=3).layers, plan_for(heads=3).width) == (1, 66)
    with pytest.raises(UserError, match="--heads 5 must divide the width, which is 128"):
        plan_for(size="tiny", heads=5)
    with pytest.raises(UserError, match="--train-stride 65 would skip"):
        plan_for(size="nano", train_stride=65)


def test_a_size_may_be_a_file_and_flags_win(write):
    path = write("mine.yaml", "layers: 3\nwidth: 48\nmuon-learning-rate: 3e-3\n")
    options = ModelOptions(size=path, layers=2)
    assert options == ModelOptions(layers=2, width=48, muon_learning_rate=0.003)
    shipped = Path(model_configs.__file__).parent / "sizes/small.yaml"
    assert plan_for(size=shipped) == plan_for(size="small")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("layer: 3", "Did you mean layers"),
        ("layers: many", "must be a whole number"),
        ("untied_head: maybe", "must be true or false"),
        ("layers: 0", "`layers` must be 1 or more"),
        ("dropout: .nan", "`dropout` must be from 0"),
        ("- 1", "is not YAML with"),
        ("{", "is not YAML with"),
    ],
)
def test_a_faulty_size_file_is_refused(write, content, message):
    with pytest.raises(UserError, match=message):
        ModelOptions(size=write("mine.yaml", content))


@pytest.mark.parametrize("size", load_sizes())
def test_parameters_are_counted_as_the_model_counts_them(size):
    plan = plan_for(size=size)
    with torch.device("meta"):
        assert build_gpt2(plan, 999, 0).num_parameters() == plan.parameters(999)


def test_published_parameter_counts():
    assert plan_for(size="gpt2").parameters(50_257) == 124_439_808
    plan = plan_for(width=256)
    assert plan.parameters(50_257) - plan.parameters(0) == 12_865_792


def test_a_stored_plan_stays_tied_and_keeps_the_key_of_its_checkpoint_and_scores():
    new = plan_for(size="tiny")
    stored = {name: value for name, value in vars(new).items() if name != "untied_head"}
    old = msgspec.convert(stored, Plan)
    assert [build_gpt2(p, 50, 0).config.tie_word_embeddings for p in (old, new)] == [True, False]
    assert fingerprint(plan_for_key(old)) == fingerprint(stored) != fingerprint(plan_for_key(new))


def test_flops_are_those_that_torch_counts():
    plan = plan_for(size="tiny", batch_size=1)
    model = build_gpt2(plan, 500, 0)
    model.set_attn_implementation("eager")
    ids = torch.zeros(1, plan.context, dtype=torch.long)
    with FlopCounterMode(display=False) as step_counter:
        model(ids, labels=ids).loss.backward()
    with FlopCounterMode(display=False) as optimizer_counter:
        MuonAdamW(model, plan).step()
    masked_half = 6 * plan.layers * plan.width * plan.context**2
    assert step_counter.get_total_flops() - masked_half == plan.flops_per_step(500)
    assert optimizer_counter.get_total_flops() == plan.optimizer_flops_per_step()


def test_a_model_that_cannot_fit_is_refused_and_auto_stays_within_memory():
    small_machine = replace(LAPTOP, free_bytes=100_000_000)
    with pytest.raises(
        UserError, match=r"needs about .* GB of memory to train, and 100 MB is free"
    ):
        plan_for(size="gpt2", machine=small_machine)
    with pytest.raises(UserError, match="of memory to train"):
        plan_for(size="nano", batch_size=10**9)
    assert plan_for(Budget(minutes=3000), machine=small_machine).size == "tiny"


def test_a_large_batch_is_taken_in_micro_batches_that_cover_it():
    plan = plan_for(size="small", batch_size=101)
    for processes in (1, 3):
        micro_batches, windows = plan.gradient_accumulation(
            2048, replace(LAPTOP, processes=processes)
        )
        assert micro_batches > 1
        assert (
            micro_batches * (windows - 1) * processes < 101 <= micro_batches * windows * processes
        )
