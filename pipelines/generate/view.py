"""Print samples. With one preset, stdout has only the text, so it can be piped."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich import box
from rich.style import Style
from rich.table import Table
from rich.text import Text

from pipelines.generate.result import GenerateResult, PresetSummary
from pipelines.models.presets import Settings
from pipelines.models.prompts import Sample, Streamed
from pipelines.reporting import tables
from pipelines.reporting.blocks import Block, Heading, Quotation
from pipelines.reporting.glossary import Term
from pipelines.reporting.terminal import Console, print_line, print_tables
from pipelines.reporting.text import escape_controls, format_number, format_percent
from tokenizer_training.formatting import join_names, pluralize

_MAX_GRID_ROWS = 5
STOP_REASONS = {"eos": "EOS", "stop": "a stop string", "length": "the length limit"}
MOLECULE_TERMS = {
    "validity": Term("Valid molecules", "The share of samples that RDKit can parse.", "higher"),
    "uniqueness": Term("Unique among valid", "The share of valid ones that differ.", "higher"),
    "novelty": Term("Novel among unique", "The share of those that the corpus lacks.", "higher"),
}
_REPETITION = Term("Repetition", "The share of 4-grams that repeat within a sample.", "lower")
_DIVERSITY = Term("Diversity", "The share of distinct token bigrams over all samples.", "higher")
_TERMS = {term.title: term for term in (_REPETITION, _DIVERSITY, *MOLECULE_TERMS.values())}


class StreamPrinter:
    """An `on_token` callback that prints one sample as it is generated."""

    def __init__(self, prompt: str) -> None:
        # The prompt waits for the first token, so that an error leaves stdout empty.
        self._pending = _format_prompt(prompt)

    def __call__(self, token: Streamed) -> None:
        print(self._pending + escape_controls(token.text), end="", flush=True)
        self._pending = ""

    def finish(self, result: GenerateResult) -> None:
        """End the line, and print why the sample stopped."""
        print(flush=True)
        _print_footer(result)


def print_samples(result: GenerateResult) -> None:
    """Print the samples one after another, or side by side if there are several presets."""
    if len(result.presets) > 1:
        _print_side_by_side(result)
        return
    is_multiline = any("\n" in _shown_prompt(result, s) + s.text for s in result.samples)
    for index, sample in enumerate(result.samples):
        if index and is_multiline and not result.valid_only:
            print_line("---", "dim")
        print(_format_prompt(_shown_prompt(result, sample)) + escape_controls(sample.text))
    _print_footer(result)


def describe_settings(settings: Settings) -> str:
    """Describe the settings that are on, as in "temperature 0.8, top-k 50, top-p 0.9"."""
    parts = [
        f"temperature {settings.temperature:g}" if settings.temperature else "greedy",
        settings.top_k and f"top-k {settings.top_k}",
        settings.top_p < 1 and f"top-p {settings.top_p:g}",
        settings.min_p and f"min-p {settings.min_p:g}",
        settings.repetition_penalty != 1 and f"repetition penalty {settings.repetition_penalty:g}",
    ]
    return ", ".join(str(part) for part in parts if part)


def _shown_prompt(result: GenerateResult, sample: Sample) -> str:
    """Return the prompt to show. A reply does not continue it, so it only tells replies apart."""
    if not result.chat:
        return sample.prompt
    return f"{sample.prompt}\n" if len(result.prompts) > 1 else ""


def _format_prompt(prompt: str) -> str:
    """Make the prompt bold without Rich's console, which would turn its tabs into spaces."""
    text = escape_controls(prompt)
    return Style(bold=True).render(text) if sys.stdout.isatty() else text


def _print_footer(result: GenerateResult) -> None:
    (summary,), samples = result.presets, result.samples
    footer = _describe_stops(samples)
    if len(samples) == 1:
        tokens = pluralize(len(samples[0].ids), "token")
        footer = f"Stopped at {STOP_REASONS[samples[0].stop_reason]}, after {tokens}."
    if len(samples) > 1 or summary.copied_sample_rate is not None or summary.molecules:
        metrics = _format_metrics(summary, len(samples)).items()
        listing = ", ".join(f"{name} {value}" for name, value in metrics if value != "–")
        footer += f" {listing.capitalize()}."
    settings = summary.settings
    footer += f"\n{settings.preset}: {describe_settings(settings)}. Seed {result.seed}."
    Console(stderr=True).print(Text(escape_controls(footer), "dim"), soft_wrap=True)


def _print_side_by_side(result: GenerateResult) -> None:
    names = [summary.settings.preset for summary in result.presets]
    columns = [[sample for sample in result.samples if sample.preset == name] for name in names]
    grid = Table(box=box.HORIZONTALS, show_lines=True, show_edge=False, pad_edge=False, expand=True)
    for name in names:
        grid.add_column(Text(escape_controls(name)), ratio=1, overflow="fold")
    for row in list(zip_longest(*columns))[:_MAX_GRID_ROWS]:  # --valid-only leaves gaps.
        grid.add_row(*(_format_cell(_shown_prompt(result, s), s) if s else "" for s in row))
    Console().print(grid)
    if (count := max(map(len, columns))) > _MAX_GRID_ROWS:
        print_line(f"These are the first {_MAX_GRID_ROWS} of {count:,}; --json has all.", "dim")
    print_line("")
    print_tables(_metrics_table(result))
    print_line("")
    for name, summary, samples in zip(names, result.presets, columns, strict=True):
        settings = describe_settings(summary.settings)
        print_line(f"{name}: {settings}. {_describe_stops(samples)}", "dim")
    print_line(f"Seed {result.seed}.", "dim")


def _metrics_table(result: GenerateResult) -> tables.Table:
    count = len(result.samples) // len(result.presets)
    columns = [_format_metrics(summary, count) for summary in result.presets]
    rows = [
        [tables.Cell(name, term=_TERMS.get(name)), *(tables.Cell(c[name]) for c in columns)]
        for name in columns[0]
    ]
    names = [summary.settings.preset for summary in result.presets]
    return tables.Table("", ["", *names], rows, is_sortable=False)


def _format_metrics(summary: PresetSummary, sample_count: int) -> dict[str, str]:
    metrics = {
        _REPETITION.title: format_percent(summary.repetition),
        _DIVERSITY.title: format_percent(summary.diversity),
    }
    if sample_count > 1:
        metrics["Distinct samples"] = format_percent(summary.distinct_rate)
    metrics["Mean log-probability"] = format_number(summary.mean_log_probability, 2)
    if summary.copied_sample_rate is not None:
        metrics["Text copied"] = format_percent(summary.copied_rate)
        metrics["Whole samples copied"] = format_percent(summary.copied_sample_rate)
    if summary.molecules:
        for key, term in MOLECULE_TERMS.items():
            metrics[term.title] = format_percent(getattr(summary.molecules, key))
    return metrics


def _describe_stops(samples: Sequence[Sample]) -> str:
    if not samples:
        return "No sample was kept."
    counts = Counter(STOP_REASONS[sample.stop_reason] for sample in samples).most_common()
    return f"Stopped: {join_names(f'{count:,} at {reason}' for reason, count in counts)}."


def _format_cell(prompt: str, sample: Sample) -> Text:
    return Text.assemble((escape_controls(prompt), "bold"), escape_controls(sample.text))


def describe_samples(result: GenerateResult) -> Iterator[Block]:
    """Yield the samples for a page. The terminal gets them as text that can be piped."""
    yield Heading(f"Samples of {result.model}")
    for summary in result.presets:
        name = summary.settings.preset
        samples = [sample for sample in result.samples if sample.preset == name]
        for index, sample in enumerate(samples[:_MAX_GRID_ROWS]):
            title = "" if index else f"{name}: {describe_settings(summary.settings)}"
            yield Quotation(title, _shown_prompt(result, sample), sample.text)
        if samples[_MAX_GRID_ROWS:]:
            yield f"These are the first {_MAX_GRID_ROWS} of {len(samples):,} samples."
    yield _metrics_table(result)
    yield f"The seed was {result.seed}."
