from copy import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, LlamaConfig, OPTConfig, TrainerCallback

from pipelines.gpt.gpt2 import build_gpt2
from pipelines.training.checkpoints import Checkpoint, TrainingRecord
from pipelines.training.data import BatchSampler, Windows, with_input_noise
from pipelines.training.distributed import ProcessGroup
from pipelines.training.optimizer import MuonAdamW, orthogonalize
from pipelines.training.token_stream import TokenStream
from pipelines.training.trainer import PlanTrainer, PooledDropout, TrainerSetup
from subwordlab import Budget
from tests.support.plans import plan_for

PLAN = plan_for(Budget(steps=4), size="nano", layers=2, context=32, batch_size=5, dropout=0)
# The second segment is shorter than a window, so some batches are padded.
STREAM = TokenStream(np.random.default_rng(0).integers(50, size=200), np.array([0, 190]))
BATCHES = BatchSampler(Windows(STREAM, 32, 32), PLAN.batch_size, 0)


ARCHITECTURES = {
    "llama": LlamaConfig(
        vocab_size=50,
        hidden_size=16,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=2,
    ),
    "opt": OPTConfig(
        vocab_size=50,
        hidden_size=16,
        ffn_dim=48,
        num_hidden_layers=2,
        num_attention_heads=2,
        dropout=0,
    ),
}


def new_model(architecture="gpt2"):
    if architecture == "gpt2":
        return build_gpt2(PLAN, 50, 0)
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(copy(ARCHITECTURES[architecture]))


def train(model, plan, folder, micro_batches=1, after_step=lambda: None):
    """Return the trainer, and the loss and the number of targets of each step."""
    setup = TrainerSetup(model, plan, 0, micro_batches, Checkpoint(TrainingRecord(key="")))
    trainer = PlanTrainer(setup, lambda step: (BATCHES(step), plan.steps), ProcessGroup(), folder)
    logged = []

    class Log(TrainerCallback):
        def on_step_end(self, *_, **__):
            logged.append((trainer.step_loss, trainer.step_targets))
            after_step()

    trainer.add_callback(Log())
    trainer.train()
    return trainer, np.array(logged)


@pytest.mark.parametrize(
    ("architecture", "micro_batches"),
    [("gpt2", 1), ("gpt2", 2), ("gpt2", 4), ("llama", 2), ("opt", 1)],
)
def test_the_logged_loss_is_the_cross_entropy(tmp_path, architecture, micro_batches):
    model, expected = new_model(architecture), []

    def record_expected_loss():
        inputs, targets = BATCHES(len(expected))
        with torch.no_grad():
            logits = model(torch.tensor(inputs, device=model.device)).logits
        log_probabilities = logits.cpu().double().log_softmax(-1).numpy()
        rows, columns = np.nonzero(targets >= 0)
        expected.append(
            (-log_probabilities[rows, columns, targets[rows, columns]].mean(), len(rows))
        )

    record_expected_loss()
    trainer, logged = train(model, PLAN, tmp_path, micro_batches, record_expected_loss)
    assert logged == pytest.approx(np.array(expected[:4]), abs=1e-2 if trainer.args.bf16 else 1e-5)
    assert len({count for _, count in logged}) > 1


@pytest.mark.parametrize("architecture", ["gpt2", *ARCHITECTURES])
@pytest.mark.slow
def test_gradient_accumulation_changes_nothing_and_dropout_does(tmp_path, architecture):
    (trainer, whole), (_, accumulated), (_, without_dropout) = (
        train(new_model(architecture), replace(PLAN, dropout=dropout), tmp_path, micro_batches)
        for dropout, micro_batches in ((0.3, 1), (0.3, 3), (0, 1))
    )
    assert accumulated == pytest.approx(whole, abs=2e-2 if trainer.args.bf16 else 1e-4)
    assert without_dropout != pytest.approx(whole, abs=1e-3)


@pytest.mark.parametrize(("architecture", "matrices"), [("gpt2", 4), ("llama", 7), ("opt", 6)])
def test_muon_takes_the_hidden_matrices_and_scales_them_by_their_shape(architecture, matrices):
    model = new_model(architecture)
    optimizer = MuonAdamW(model, replace(PLAN, weight_decay=0, muon_learning_rate=1))
    hidden = {*optimizer.param_groups[0]["params"]}
    assert len(hidden) == 2 * matrices
    assert not {model.get_input_embeddings().weight, model.get_output_embeddings().weight} & hidden
    names = {
        "gpt2": ("c_fc", "mlp.c_proj"),
        "llama": ("up_proj", "down_proj"),
        "opt": ("fc1", "fc2"),
    }
    up, down = (
        next(weight for name, weight in model.named_parameters() if f"{suffix}.weight" in name)
        for suffix in names[architecture]
    )
    up.grad = torch.randn_like(up.data.zero_())
    down.grad = torch.empty_like(down.data.zero_()).copy_(up.grad.T)
    optimizer.step()
    assert (up.norm() / down.norm()).item() ** 2 == pytest.approx(
        max(up.shape) / min(up.shape), 1e-3
    )


def test_no_logit_depends_on_a_later_token(tmp_path):
    train(model := new_model(), PLAN, tmp_path)
    ids = torch.tensor(STREAM.ids[None, :32], device=model.device)
    for mode in (model.train, model.eval):
        before = mode()(ids, use_cache=False).logits[0]
        for position in (1, 17, 31):
            changed = ids.clone()
            changed[0, position] = (ids[0, position] + 1) % 50
            after = model(changed, use_cache=False).logits[0]
            assert torch.equal(before[:position], after[:position])
            assert not torch.equal(before[position], after[position])


def test_input_noise_leaves_targets_and_eos_alone():
    batch = BatchSampler(Windows(STREAM, 32, 32), 200, 0)(0)
    noisy = with_input_noise(batch, 0.2, 7, seed=0, step=0)
    assert (noisy.inputs != batch.inputs).mean() == pytest.approx(0.19, abs=0.02)
    assert np.array_equal(noisy.inputs == 7, batch.inputs == 7)
    assert np.array_equal(noisy.targets, batch.targets)
    assert np.array_equal(with_input_noise(batch, 0, 7, seed=0, step=0).inputs, batch.inputs)


def test_dropout_keeps_the_mean_differs_by_step_and_leaves_no_trace():
    model, ones, masks = new_model(), torch.ones(5, 32, 64), []
    first, second = model.transformer.h
    first.forward = second.mlp.forward = lambda hidden_states: hidden_states
    dropout = PooledDropout(model, replace(PLAN, dropout=0.25), 0)
    for step in (0, 1):
        with dropout.applied(step, 0):
            masks += [first(ones), second.mlp(ones)]
    kept = torch.stack(masks).flatten(1)
    assert kept.mean(1).tolist() == pytest.approx([1] * 4, abs=0.03)
    assert (kept == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert torch.allclose(kept.corrcoef(), torch.eye(4), atol=0.05)
    assert torch.equal(first(ones), ones)


@pytest.mark.parametrize("shape", [(2, 16, 64), (2, 64, 16)])
def test_muon_evens_out_singular_values_and_keeps_directions(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 37
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    core = left.mT @ orthogonalize(matrices) @ right.mT
    diagonal = core.diagonal(dim1=1, dim2=2)
    assert 0.6 < diagonal.min() < diagonal.max() < 1.25
    assert torch.allclose(core, torch.diag_embed(diagonal), atol=1e-3)
    assert not orthogonalize(torch.zeros(shape)).any()


@pytest.mark.parametrize(("width", "heads"), [(128, 4), (33, 1)])
def test_heads_begin_by_attending_to_the_last_few_tokens(width, heads):
    model = build_gpt2(replace(PLAN, width=width, heads=heads, untied_head=False), 50, 0).eval()
    model.set_attn_implementation("eager")
    ids = torch.tensor(STREAM.ids[:192]).view(6, 32)

    def attention_by_distance():
        attention = torch.cat(model(ids, output_attentions=True).attentions)
        return [
            attention.diagonal(-distance, 2, 3)[..., -16:].mean().item() for distance in range(16)
        ]

    assert sum(attention_by_distance()[:4]) > 0.5
    model.transformer.wte.weight.data.zero_()  # Positions alone point at the token before.
    assert np.argmax(attention_by_distance()) == 1


@pytest.mark.parametrize("size", ["tiny", "mini"])
def test_an_untrained_untied_model_looks_back_and_continues_a_repetition(size):
    model = build_gpt2(plan_for(size=size), 500, 0).eval()
    model.set_attn_implementation("eager")
    ids = torch.randperm(500)[:480].view(20, 24).repeat(1, 2)
    outputs = model(ids, output_attentions=True)
    for head in range(3):
        by_distance = [outputs.attentions[0][:, head].diagonal(-d, 1, 2).mean() for d in range(16)]
        assert torch.stack(by_distance).argmax() == head + 1
    is_right = (outputs.logits.argmax(-1)[:, :-1] == ids[:, 1:]).float()
    assert is_right[:, :23].mean() < 0.05 < 0.3 < is_right[:, 24:].mean()


@pytest.mark.parametrize(
    ("width", "heads"), [(3, 1), (8, 2), (64, 1), (64, 64), (75, 5), (128, 16), (256, 4)]
)
def test_an_untied_model_of_any_shape_learns(tmp_path, width, heads):
    plan = replace(PLAN, width=width, heads=heads, steps=8)
    _, logged = train(model := build_gpt2(plan, 50, 0), plan, tmp_path)
    assert model.lm_head.weight is not model.transformer.wte.weight
    assert logged[-1, 0] < logged[0, 0]
