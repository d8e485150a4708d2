"""Generated text in the terminal. With one preset, stdout has only the text, so it can be piped."""

import sys
from collections import Counter
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.style import Style
from rich.table import Table
from rich.text import Text

from pipelines.generate.result import GenerateResult, PresetSummary
from pipelines.gpt.decoding.presets import Settings
from pipelines.gpt.decoding.samples import Sample, Streamed
from pipelines.reporting.terminal import print_line, print_table
from pipelines.reporting.text import escape_controls, format_number, percent
from tokenizer_training.formatting import join_names, pluralize

_MAX_SIDE_BY_SIDE = 5
STOP_REASONS = {"eos": "EOS", "stop": "a stop string", "length": "the length limit"}


class StreamPrinter:
    """Prints one sample as it is made."""

    def __init__(self, prompt: str) -> None:
        self._prompt: str | None = prompt

    def __call__(self, token: Streamed) -> None:
        if self._prompt is not None:  # Only now, so that an error leaves stdout empty.
            _write_prompt(self._prompt)
            self._prompt = None
        sys.stdout.write(escape_controls(token.text))
        sys.stdout.flush()

    def end(self, result: GenerateResult) -> None:
        print(flush=True)
        _describe_alone(result)


def print_samples(result: GenerateResult) -> None:
    if len(result.presets) > 1:
        _print_side_by_side(result)
        return
    has_lines = any("\n" in one.prompt + one.text for one in result.samples)
    for number, sample in enumerate(result.samples):
        if number and has_lines:
            print_line("---", "dim")
        _write_prompt(sample.prompt)
        print(escape_controls(sample.text))
    _describe_alone(result)


def _write_prompt(prompt: str) -> None:
    """Not through Rich, which would turn its tabs into spaces."""
    text = escape_controls(prompt)
    sys.stdout.write(Style(bold=True).render(text) if sys.stdout.isatty() else text)


def _describe_alone(result: GenerateResult) -> None:
    (summary,), samples = result.presets, result.samples
    tokens = pluralize(len(samples[0].ids), "token")
    said = f"Stopped at {STOP_REASONS[samples[0].stop_reason]}, after {tokens}."
    if len(samples) > 1:
        said = f"Stopped: {_endings(samples)}."
    figures = [f"{name} {value}" for name, value in _figures(summary, len(samples)).items()]
    if len(samples) > 1 or summary.copied_sample_rate is not None:
        said += f" {', '.join(figures).capitalize()}."
    settings = (
        f"{summary.settings.preset}: {describe_settings(summary.settings)}. Seed {result.seed}."
    )
    Console(stderr=True).print(Text(escape_controls(f"{said}\n{settings}"), "dim"), soft_wrap=True)


def _print_side_by_side(result: GenerateResult) -> None:
    names = [one.settings.preset for one in result.presets]
    columns = [[one for one in result.samples if one.preset == name] for name in names]
    grid = Table(box=box.HORIZONTALS, show_lines=True, show_edge=False, pad_edge=False, expand=True)
    for name in names:
        grid.add_column(Text(escape_controls(name)), ratio=1, overflow="fold")
    for row in list(zip(*columns, strict=True))[:_MAX_SIDE_BY_SIDE]:
        grid.add_row(*map(_with_prompt, row))
    Console().print(grid)
    if (count := len(columns[0])) > _MAX_SIDE_BY_SIDE:
        print_line(f"The first {_MAX_SIDE_BY_SIDE} of {count:,} each; --json has all.", "dim")
    print_line("")
    figures = [_figures(one, count) for one in result.presets]
    print_table(["", *names], [[name, *(own[name] for own in figures)] for name in figures[0]])
    print_line("")
    for summary, samples in zip(result.presets, columns, strict=True):
        settings = summary.settings
        print_line(
            f"{settings.preset}: {describe_settings(settings)}. Stopped: {_endings(samples)}.",
            "dim",
        )
    print_line(f"Seed {result.seed}.", "dim")


def _figures(summary: PresetSummary, samples: int) -> dict[str, str]:
    found = {
        "Repetition": percent(summary.repetition),
        "Diversity": percent(summary.diversity),
        **({"Distinct samples": percent(summary.distinct_rate)} if samples > 1 else {}),
        "Mean log-probability": format_number(summary.mean_log_probability, 2),
    }
    if summary.copied_sample_rate is not None:
        found["Text copied"] = percent(summary.copied_rate)
        found["Whole samples copied"] = percent(summary.copied_sample_rate)
    return found


def _endings(samples: Sequence[Sample]) -> str:
    counts = Counter(one.stop_reason for one in samples)
    return join_names(
        f"{count:,} at {STOP_REASONS[reason]}" for reason, count in counts.most_common()
    )


def _with_prompt(sample: Sample) -> Text:
    return Text.assemble((escape_controls(sample.prompt), "bold"), escape_controls(sample.text))


def describe_settings(settings: Settings) -> str:
    """Such as "temperature 0.8, top-k 50, top-p 0.9". What is off goes unsaid."""
    parts = [
        f"temperature {settings.temperature:g}" if settings.temperature else "greedy",
        settings.top_k and f"top-k {settings.top_k}",
        settings.top_p < 1 and f"top-p {settings.top_p:g}",
        settings.min_p and f"min-p {settings.min_p:g}",
        settings.repetition_penalty != 1 and f"repetition penalty {settings.repetition_penalty:g}",
    ]
    return ", ".join(str(part) for part in parts if part)
