"""Each command's result in the terminal. All text goes in as `Text`, so none is read as markup."""

import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from pipelines import results
from pipelines.views.text import figure, harmless, percent, script_shares, split_name, visible
from tokenizer_training.wording import byte_size, counted, listed

# Blue and amber, which people who confuse red and green can tell apart.
_TOKEN_STYLES = "black on #a8d0f0", "black on #f5d58c"


def print_stats(result: results.StatsResult) -> None:
    for domain in result.domains:
        heaps = domain.heaps
        rows = {
            "Documents": f"{domain.documents:,} ({counted(domain.duplicates, 'duplicate')})",
            "Bytes": figure(domain.bytes),
            "Characters": f"{domain.characters:,} ({domain.bytes_per_character:.2f} bytes each)",
            "Scripts": script_shares(domain.scripts),
            "Words": f"{domain.words:,} (pattern {result.pattern})",
            "Types": figure(domain.types),
            "Commonest": ", ".join(
                f"{visible(w.word)[:20]} {w.count:,}" for w in domain.commonest_words[:6]
            ),
        }
        if heaps.k is not None:
            rows["Heaps' law"] = f"V = {heaps.k:.2f} T^{heaps.beta:.3f} (r² {figure(heaps.r2, 4)})"
            rows["At 10× the size"] = f"about {figure(heaps.types_at_ten_times)} types"
        _heading(domain.name)
        grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
        for name, value in rows.items():
            grid.add_row(Text(name, "dim"), Text(harmless(value)))
        Console().print(grid)
        for warning in domain.warnings:
            _say(warning, "yellow")


def print_tokenizers(result: results.TokenizersResult, folder: Path) -> None:
    _heading(
        f"Tokenizers trained on {byte_size(result.tokenizers[0].trained_bytes)} of "
        f"{result.corpus.name}"
    )
    _table(
        ["Tokenizer", "Vocabulary", "Profile", "Text"],
        [
            [
                t.tokenizer,
                figure(t.vocab_size),
                t.profile or "–",
                "lossy" if t.lossy else "lossless",
            ]
            for t in result.tokenizers
        ],
    )
    _next_steps(
        [["show", "Any text you like", "-t", str(folder)], ["compare", "CORPUS", "-t", str(folder)]]
    )


def print_show(result: results.ShowResult) -> None:
    console = Console()
    for one in result.results:
        trip = "round trip exact" if one.round_trip else "round trip differs"
        _heading(
            f"{one.tokenizer}{' (lossy)' * one.lossy}",
            f"{counted(len(one.tokens), 'token')}, {trip}",
        )
        for line in _token_lines(one, console.width):
            console.print(line, soft_wrap=True)


def print_comparison(result: results.CompareResult) -> None:
    for domain in result.domains:
        rows = [row for row in result.results if row.domain == domain.name]
        _heading(
            f"Tokenizers on {domain.name}",
            f"{byte_size(rows[0].bytes)} of {split_name(domain.split)}",
        )
        _table(
            ["Tokenizer", "Vocabulary", "Bytes/token", "Bigram bits/byte", "Round trips"],
            [
                [
                    row.tokenizer + " (lossy)" * row.lossy,
                    figure(row.vocab_size),
                    figure(row.bytes_per_token, 3),
                    figure(row.bigram_bits_per_byte, 3),
                    percent(row.round_trip_rate),
                ]
                for row in rows
            ],
        )
        _say(domain.verdict)


def print_pretraining(result: results.PretrainResult, folder: Path) -> None:
    _describe_model(result)
    if result.validation_bits_per_byte is not None:
        _say(
            f"Validation: {result.validation_bits_per_byte:.3f} bits per byte, at step "
            f"{result.kept_step:,}."
        )
    _next_steps([["score", str(folder), "CORPUS"], ["generate", str(folder)]])


def print_score(result: results.ScoreResult) -> None:
    _heading(f"Scores of {result.model}", f"context {result.context}, stride {result.stride}")
    _table(
        ["Domain", "Split", "Bytes", "Tokens", "Bits/byte", "Perplexity"],
        [
            [
                s.domain,
                s.split,
                figure(s.bytes),
                figure(s.tokens),
                figure(s.bits_per_byte, 4),
                figure(s.perplexity, 2),
            ]
            for s in result.results
        ],
    )
    for reason in {score.reason for score in result.results if score.reason}:
        _say(reason, "yellow")


def print_samples(result: results.GenerateResult) -> None:
    """With one preset, only the samples, so that they can be piped."""
    presets = list(dict.fromkeys(sample.preset for sample in result.samples))
    for preset in presets:
        if len(presets) > 1:
            _heading(preset)
        for sample in result.samples:
            if sample.preset == preset:
                text = Text.assemble((harmless(result.prompt), "bold"), harmless(sample.text))
                Console().print(text, soft_wrap=True)


def print_run(result: results.RunResult, folder: Path) -> None:
    print_comparison(result.comparison)
    if result.chosen_by == "round_trip_rate":
        _say(f"The model uses {result.chosen_tokenizer}, which gives back most texts exactly.")
    _describe_model(result.pretraining)
    score = result.score.results[0]
    bits = "" if score.bits_per_byte is None else f"{score.bits_per_byte:.3f} bits per byte, "
    _say(
        f"On {byte_size(score.bytes)} of {split_name(score.split)}: {bits}perplexity "
        f"{score.perplexity:,.1f}."
    )
    if score.reason:
        _say(score.reason, "yellow")
    _heading("Samples")
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", min_width=8)
    grid.add_column(no_wrap=True, overflow="ellipsis", max_width=max(20, Console().width - 12))
    for sample in result.generation.samples:
        parts = (
            harmless(part).replace("\n", "↵") for part in (result.generation.prompt, sample.text)
        )
        grid.add_row(Text(sample.preset), Text.assemble((next(parts), "bold"), next(parts)))
    Console().print(grid)
    _heading("Report")
    _say(str(folder / "report.html"), wrap=False)
    prompt = result.generation.prompt
    prompt = prompt if prompt.isprintable() and not prompt.startswith("-") else "Any text"
    _next_steps(
        [
            ["show", prompt, "-t", str(folder / "tokenizers")],
            ["generate", str(folder / "model"), prompt, "--preset", "creative"],
        ]
    )


def _describe_model(result: results.PretrainResult) -> None:
    _heading(
        f"GPT-2 on {result.tokenizer}", f"size {result.plan.size}, {result.parameters:,} parameters"
    )
    amounts = [
        counted(result.plan.steps, "step"),
        f"{result.epochs:.1f} epochs",
        f"{result.seconds:.0f} s",
    ]
    _say(f"Trained for {listed(amounts)} on the {'CPU' if result.device == 'cpu' else 'GPU'}.")


def _token_lines(one: results.Tokenized, width: int) -> Iterator[Text]:
    """Each token above its id, so that the edges show without colour too."""
    tokens, ids = Text(), Text(style="dim")
    for number, token in enumerate(map(visible, one.tokens)):
        label = "" if one.ids is None else str(one.ids[number])
        cells = max(cell_len(token), len(label)) + 1
        if tokens and tokens.cell_len + cells > width:
            yield from filter(lambda line: line.plain.strip(), (tokens, ids))
            tokens, ids = Text(), Text(style="dim")
        tokens.append(token, _TOKEN_STYLES[number % 2]).append(" " * (cells - cell_len(token)))
        ids.append(label.ljust(cells))
    yield from filter(lambda line: line.plain.strip(), (tokens, ids))


def _heading(title: str, detail: str = "") -> None:
    Console().print(
        Text.assemble("\n", (harmless(title), "bold"), (f" ({detail})" if detail else "", "dim"))
    )


def _say(sentence: str, style: str = "", *, wrap: bool = True) -> None:
    Console().print(Text(harmless(sentence), style), soft_wrap=not wrap)


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style=""
    )
    table.add_column(headers[0], overflow="fold")
    for header in headers[1:]:
        table.add_column(header, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(harmless(cell)) for cell in row))
    Console().print(table)


def _next_steps(commands: Sequence[Sequence[str]]) -> None:
    _heading("Try next")
    for command in commands:
        _say(f"{_program()} {shlex.join(command)}", "cyan", wrap=False)


def _program() -> str:
    """As it can be typed here: after `make demo` it is in .venv, and not on the PATH."""
    is_ours = Path(sys.argv[0]).name == "subwordlab"
    if not is_ours or shutil.which("subwordlab"):
        return "subwordlab"
    path = Path(sys.argv[0]).absolute()
    return shlex.quote(
        str(path.relative_to(Path.cwd()) if path.parent.is_relative_to(Path.cwd()) else path)
    )
