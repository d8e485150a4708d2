from dataclasses import replace

import numpy as np
import pytest
from tokenizers import Tokenizer, models, trainers

from pipelines.models.boundaries import IGNORE_INDEX
from pipelines.training.data import batch_sampler, bytes_by_corpus, cut_windows
from pipelines.training.options import Budget, ModelOptions
from pipelines.training.plan import Machine, TokenEstimate, sample_for_epochs
from pipelines.training.planner import MAX_EPOCHS, make_plan
from tests.support.texts import letters
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import silent

# Each corpus has letters of its own, and they differ in document length and in bytes per token.
ALPHABETS = "ab", "cdefghij", "天下"
CORPORA = {
    "long": [letters("ab", 400_000)],
    "short": [letters("cdefghij", 30, seed) for seed in range(2000)],
    "tiny": [letters("天下", 20, seed) for seed in range(40)],
}
MACHINE = Machine(device="cpu", total_bytes=10**10, free_bytes=10**10)


@pytest.fixture(scope="module")
def tokenizer():
    backend = Tokenizer(models.BPE())
    words = [letters(alphabet, 8, seed) for alphabet in ("ab", "天下") for seed in range(50)]
    backend.train_from_iterator([*words, *"cdefghij"], trainers.BpeTrainer(vocab_size=40))
    return HFTokenizer.wrap("letters", backend, {}).with_eos_token()


def train_split(mix):
    return read_splits([CORPORA], None, None, silent, mix).train


def plan_for(train, tokenizer, budget):
    estimate, model = TokenEstimate.of(train, tokenizer), ModelOptions(size="nano")
    return make_plan(model, budget, estimate, MACHINE, lambda _: 1e-6, lambda: 60), estimate


@pytest.mark.parametrize(("steps", "stride"), [(10, 64), (10, 16), (300, 64)])
def test_the_batches_hold_the_shares_in_bytes_however_short_the_run(tokenizer, steps, stride):
    train = train_split("50,30,20")
    plan, estimate = plan_for(train, tokenizer, Budget(steps=steps))
    plan = replace(plan, train_stride=stride)
    windows = cut_windows(sample_for_epochs(estimate.epochs(plan), train, 0), tokenizer, plan)
    batches = batch_sampler(windows, plan.batch_size, 0)
    targets = np.stack([batches(step).targets for step in range(steps)])
    assert targets.shape == (steps, plan.batch_size, plan.context)
    ids = targets[(targets != IGNORE_INDEX) & (targets != tokenizer.role_id("eos"))]
    (text,) = tokenizer.decode([ids.tolist()])
    seen = np.array([sum(text.count(c) * len(c.encode()) for c in a) for a in ALPHABETS])
    assert seen / seen.sum() == pytest.approx([0.5, 0.3, 0.2], abs=0.015)
    assert bytes_by_corpus(windows, plan) == pytest.approx(seen, rel=0.03)
    assert np.array_equal(batch_sampler(windows, plan.batch_size, 0)(7).targets, targets[7])


def test_a_short_run_samples_no_corpus_that_it_then_has_to_repeat():
    train = train_split("1,1,98")
    long, *others = sample_for_epochs(0.5, train, 0).by_source()
    assert 250_000 < long.bytes < train.by_source()[0].bytes
    assert [source.bytes for source in others] == [s.bytes for s in train.by_source()[1:]]


def test_repeats_count_towards_regularization_and_the_limit_on_epochs(tokenizer):
    plain, _ = plan_for(train_split(None), tokenizer, Budget(epochs=1))
    repeated, _ = plan_for(train := train_split("25,25,50"), tokenizer, Budget(epochs=1))
    assert (plain.input_noise, plain.dropout) == (0, 0)
    assert repeated.input_noise > 0.1 and repeated.dropout > 0.05
    plan, _ = plan_for(train, tokenizer, Budget(minutes=1))
    seen = bytes_by_corpus(cut_windows(train, tokenizer, plan), plan)
    epochs = np.divide(seen, [source.bytes for source in train.by_source()])
    assert epochs @ train.shares == pytest.approx(MAX_EPOCHS, rel=0.05)
