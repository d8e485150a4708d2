"""This benchmark compares the speed of `generate` with that of plain `model.generate`."""

import io
import statistics
import time
from contextlib import redirect_stdout

import torch
from cyclopts import App

import subwordlab
from benchmarks.measuring import print_table
from pipelines.generate.view import StreamPrinter
from pipelines.models.arguments import load_for_generation
from pipelines.models.loading import generation_config
from pipelines.models.presets import resolve_presets
from tokenizer_training.progress import silent

app = App(help=__doc__)


@app.default
def main(model: str, *, new_tokens: int = 100, rounds: int = 5) -> None:
    """Time each method in turn with the `balanced` preset on one model. Loading is not timed."""
    loaded, (settings,) = load_for_generation(model, silent), resolve_presets("balanced")
    config = generation_config(settings, loaded.bos_id, loaded.eos_ids, new_tokens)
    bos = torch.tensor([[loaded.bos_id]], device=loaded.model.device)

    def generate_plain(seed: int) -> int:
        torch.manual_seed(seed)
        mask = torch.ones_like(bos)
        return loaded.model.generate(bos, attention_mask=mask, generation_config=config).size(1) - 1

    def generate_with_subwordlab(seed: int, samples: int) -> int:
        stream = StreamPrinter("") if samples == 1 else None
        with redirect_stdout(io.StringIO()):
            result = subwordlab.generate(
                loaded, num_samples=samples, max_new_tokens=new_tokens, seed=seed, on_token=stream
            )
        return sum(len(sample.ids) for sample in result.samples)

    methods = {
        "Plain `model.generate`, one sample": lambda: sum(map(generate_plain, range(10))),
        "One stream": lambda: sum(generate_with_subwordlab(seed, 1) for seed in range(10)),
        "256 samples": lambda: generate_with_subwordlab(0, 256),
    }
    rates: dict[str, list[float]] = {name: [] for name in methods}
    for _ in range(rounds + 1):
        for name, method in methods.items():
            started = time.perf_counter()
            rates[name].append(method() / (time.perf_counter() - started))
    # The first round warms up.
    medians = [statistics.median(values[1:]) for values in rates.values()]
    print_table(
        ["", "Tokens per second", "Ratio to the row above"],
        (
            [name, f"{rate:,.0f}", f"{rate / medians[index - 1]:.2f}" if index else ""]
            for index, (name, rate) in enumerate(zip(methods, medians, strict=True))
        ),
    )


if __name__ == "__main__":
    app()
