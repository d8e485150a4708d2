import numpy as np
import pytest
import torch

from model_configs import load_sizes
from pipelines.gpt.model import build_model
from pipelines.gpt.optimizer import orthogonalized
from pipelines.gpt.planning import MOST_EPOCHS, Budget, make_plan
from pipelines.gpt.training import Monitor, train
from pipelines.gpt.windows import TokenStream, Windows
from subwordlab import UserError
from tokenizer_training.loading.arguments import load_for_model
from tokenizer_training.progress import silent


def one_step(tmp_path, spoil=lambda model: None):
    plan = make_plan(Budget(steps=1, size="nano"), 10**6, None)
    model = build_model(plan.model, load_for_model("bytes"), 0.0)
    windows = Windows(TokenStream(np.arange(200), [(0, 150), (150, 200)]), 64, 64)
    batch = torch.utils.data.default_collate([windows[i] for i in range(len(windows))])
    logits = model(batch["input_ids"]).logits
    expected = torch.nn.functional.cross_entropy(
        logits.flatten(0, 1), batch["shift_labels"].flatten()
    ).item()
    spoil(model)
    monitor = Monitor(model, lambda: None, silent)
    train(model, windows, plan, monitor, seed=0, work=tmp_path)
    return monitor.curve[0].loss, expected


def test_the_logged_loss_is_the_cross_entropy(tmp_path):
    logged, expected = one_step(tmp_path)
    assert logged == pytest.approx(expected, abs=2e-3)


def test_divergence_stops_the_run(tmp_path):
    with pytest.raises(UserError, match="diverged"):
        one_step(tmp_path, lambda model: model.transformer.wpe.weight.data.fill_(float("nan")))


@pytest.mark.parametrize("shape", [(2, 16, 64), (2, 64, 16)])
def test_muon_evens_out_singular_values_and_keeps_directions(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 37
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    core = left.mT @ orthogonalized(matrices) @ right.mT
    diagonal = core.diagonal(dim1=1, dim2=2)
    assert 0.6 < diagonal.min() < diagonal.max() < 1.25
    assert torch.allclose(core, torch.diag_embed(diagonal), atol=1e-3)


def test_gpt2_size_has_gpt2s_parameters(gpt2):
    with torch.device("meta"):
        model = build_model(load_sizes()["gpt2"].model, load_for_model(gpt2), 0.0)
    assert model.num_parameters() == 124_439_808


def seconds_by_width(size, dropout):
    return size.training.tokens_per_step * size.model.n_layer * size.model.n_embd**2 / 7e8


def test_auto_size_grows_with_the_budget_and_spends_it():
    plans = {
        minutes: make_plan(Budget(minutes=minutes), 10**9, seconds_by_width)
        for minutes in (0.1, 2, 60)
    }
    assert [plan.size for plan in plans.values()] == ["nano", "tiny", "mini"]
    for minutes, plan in plans.items():
        assert 0.8 < plan.steps * seconds_by_width(plan, 0) / (60 * minutes) <= 1
        assert plan.dropout == 0


def test_a_small_corpus_gets_a_small_model_dropout_and_an_early_end():
    plan = make_plan(Budget(minutes=60), 5120, seconds_by_width)
    assert (plan.size, plan.dropout, plan.steps) == ("nano", 0.1, MOST_EPOCHS * 5)
