from dataclasses import replace

import numpy as np
import pytest
import torch

from pipelines.gpt.gpt2 import build_gpt2
from pipelines.gpt.training.distributed import ALONE
from pipelines.gpt.training.noise import PooledDropout, with_input_noise
from pipelines.gpt.training.optimizer import orthogonalized
from pipelines.gpt.training.trainer import PlanTrainer, TrainerSetup
from pipelines.gpt.training.windows import Batches, TokenStream, Windows
from subwordlab import Budget
from tests.support.plans import plan_for

PLAN = plan_for(Budget(steps=4), size="nano", layers=2, context=32, batch_size=5, dropout=0)
# The second segment is shorter than a window, so some batches are padded.
STREAM = TokenStream(np.random.default_rng(0).integers(50, size=200), np.array([0, 190]))


def trainer_for(plan, folder, pieces=1):
    batches = Batches(Windows(STREAM, 32, 32), plan.batch_size, 0)
    start = TrainerSetup(
        plan=plan, vocab_size=50, eos_id=0, seed=0, pieces=pieces, step=0, tensors={}
    )
    return PlanTrainer(start, batches, ALONE, folder), batches


@pytest.mark.parametrize("pieces", [1, 2, 4])
def test_the_logged_loss_is_the_cross_entropy(tmp_path, pieces):
    trainer, batches = trainer_for(PLAN, tmp_path, pieces)
    logged, expected = [], []

    def expect():
        inputs, targets = batches(len(expected))
        with torch.no_grad():
            logits = trainer.gpt(torch.tensor(inputs, device=trainer.gpt.device)).logits
        chances = logits.cpu().double().log_softmax(-1).numpy()
        rows, places = np.nonzero(targets >= 0)
        expected.append((-chances[rows, places, targets[rows, places]].mean(), len(rows)))

    expect()
    trainer.carry_out(lambda *figures: (logged.append(figures), expect()))
    tolerance = 1e-2 if trainer.args.bf16 else 1e-5
    assert np.array(logged) == pytest.approx(np.array(expected[:4]), abs=tolerance)
    assert len({count for _, count in logged}) > 1


def test_a_batch_in_pieces_trains_as_it_does_whole(tmp_path):
    losses = {1: [], 3: []}
    for pieces, found in losses.items():
        trainer, _ = trainer_for(replace(PLAN, dropout=0.3), tmp_path, pieces)
        trainer.carry_out(lambda loss, _, found=found: found.append(loss))
    assert losses[3] == pytest.approx(losses[1], abs=2e-2 if trainer.args.bf16 else 1e-4)


def test_no_logit_depends_on_a_later_token(tmp_path):
    trainer, _ = trainer_for(PLAN, tmp_path)
    trainer.carry_out()
    ids = torch.tensor(STREAM.ids[None, :32], device=trainer.gpt.device)
    for mode in (trainer.gpt.train, trainer.gpt.eval):
        before = mode()(ids, use_cache=False).logits[0]
        for place in (1, 17, 31):
            changed = ids.clone()
            changed[0, place] = (ids[0, place] + 1) % 50
            after = trainer.gpt(changed, use_cache=False).logits[0]
            assert torch.equal(before[:place], after[:place])
            assert not torch.equal(before[place], after[place])


def test_input_noise_leaves_targets_and_ends_alone():
    batch = Batches(Windows(STREAM, 32, 32), 200, 0)(0)
    noisy = with_input_noise(batch, 0.2, 7, seed=0, step=0)
    assert (noisy.inputs != batch.inputs).mean() == pytest.approx(0.19, abs=0.02)
    assert np.array_equal(noisy.inputs == 7, batch.inputs == 7)
    assert np.array_equal(noisy.targets, batch.targets)
    assert np.array_equal(with_input_noise(batch, 0, 7, seed=0, step=0).inputs, batch.inputs)


def test_dropout_keeps_the_mean_differs_by_step_and_leaves_no_trace():
    plan = replace(PLAN, dropout=0.25)
    model, ones = build_gpt2(plan, 50, 0), torch.ones(5, 32, 64)
    dropout, masks = PooledDropout(model, plan, 0), []
    for step in (0, 1):
        with dropout.applied(step, 0):
            masks += [model.transformer.drop(ones), model.transformer.h[1].mlp.dropout(ones)]
    kept = torch.stack(masks).flatten(1)
    assert kept.mean(1).tolist() == pytest.approx([1] * 4, abs=0.03)
    assert (kept == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert torch.allclose(kept.corrcoef(), torch.eye(4), atol=0.05)
    assert torch.equal(model.transformer.drop(ones), ones)


@pytest.mark.parametrize("shape", [(2, 16, 64), (2, 64, 16)])
def test_muon_evens_out_singular_values_and_keeps_directions(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 37
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    core = left.mT @ orthogonalized(matrices) @ right.mT
    diagonal = core.diagonal(dim1=1, dim2=2)
    assert 0.6 < diagonal.min() < diagonal.max() < 1.25
    assert torch.allclose(core, torch.diag_embed(diagonal), atol=1e-3)
    assert not orthogonalized(torch.zeros(shape)).any()


@pytest.mark.parametrize(("width", "heads"), [(128, 4), (33, 1)])
def test_heads_begin_by_attending_to_the_last_few_tokens(width, heads):
    model = build_gpt2(replace(PLAN, width=width, heads=heads), 50, 0).eval()
    model.set_attn_implementation("eager")
    ids = torch.tensor(STREAM.ids[:192]).view(6, 32)

    def by_distance():
        attention = torch.cat(model(ids, output_attentions=True).attentions)
        return [attention.diagonal(-back, 2, 3)[..., -16:].mean().item() for back in range(16)]

    assert sum(by_distance()[:4]) > 0.5
    model.transformer.wte.weight.data.zero_()  # Positions alone point at the token before.
    assert np.argmax(by_distance()) == 1
