"""`generate` beside plain `model.generate`: python -m benchmarks.generation MODEL"""

import io
import statistics
import time
from contextlib import redirect_stdout

import torch
from cyclopts import App

import subwordlab
from benchmarks.measuring import print_table
from pipelines.generate.view import StreamPrinter
from pipelines.gpt.arguments import load_for_generation
from pipelines.gpt.decoding.presets import resolve_presets
from pipelines.gpt.model_files import generation_config
from tokenizer_training.progress import silent

app = App(help=__doc__)


@app.default
def main(model: str, *, new_tokens: int = 100, rounds: int = 5) -> None:
    """All use `balanced` on the same loaded model, and take turns. Loading is not timed."""
    loaded, (settings,) = load_for_generation(model, silent), resolve_presets("balanced")
    config = generation_config(settings, loaded.start, loaded.ends, new_tokens)
    start = torch.tensor([[loaded.start]], device=loaded.model.device)

    def plain(seed: int) -> int:
        torch.manual_seed(seed)
        mask = torch.ones_like(start)
        return (
            loaded.model.generate(start, attention_mask=mask, generation_config=config).size(1) - 1
        )

    def ours(seed: int, samples: int) -> int:
        stream = StreamPrinter("") if samples == 1 else None
        with redirect_stdout(io.StringIO()):
            result = subwordlab.generate(
                loaded, num_samples=samples, max_new_tokens=new_tokens, seed=seed, on_token=stream
            )
        return sum(len(sample.ids) for sample in result.samples)

    ways = {
        "Plain `model.generate`, one sample": lambda: sum(map(plain, range(10))),
        "One stream": lambda: sum(ours(seed, 1) for seed in range(10)),
        "256 samples": lambda: ours(0, 256),
    }
    rates: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(rounds + 1):
        for name, way in ways.items():
            started = time.perf_counter()
            rates[name].append(way() / (time.perf_counter() - started))
    medians = [statistics.median(found[1:]) for found in rates.values()]
    print_table(
        ["", "Tokens a second", "Of the row above"],
        (
            [name, f"{rate:,.0f}", f"{rate / medians[number - 1]:.2f}" if number else ""]
            for number, (name, rate) in enumerate(zip(ways, medians, strict=True))
        ),
    )


if __name__ == "__main__":
    app()
