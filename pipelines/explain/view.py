"""This module prints the results of `explain` in the terminal."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from pipelines.explain import result as results
from pipelines.generate.view import describe_settings
from pipelines.reporting.terminal import (
    print_aligned,
    print_facts,
    print_heading,
    print_line,
    print_table,
)
from pipelines.reporting.text import escape_controls, format_percent, on_one_line, show_whitespace
from tokenizer_training.formatting import format_bytes, pluralize

_BAR_CELLS, _LABEL_CELLS, _MAX_SHOWN_EMBEDDINGS, _MAX_TABLE_ROWS = 16, 12, 12, 60


def print_merges(result: results.MergesResult) -> None:
    """Print the table of merges, and then the text's tokens after each merge that applies."""
    origin = f"of {result.tokenizer}, counted on" if result.tokenizer else "learned from"
    print_heading(f"Merges {origin} {result.corpus}", format_bytes(result.counted_bytes))
    rows = []
    for merge in result.merges:
        tokens = map(show_whitespace, (merge.left, merge.right, merge.token))
        rows.append([str(merge.rank), *tokens, f"{merge.count:,}"])
    print_table(["Rank", "Left", "Right", "Token", "Count"], rows)
    print_heading("Applied to a text", "the earliest merge that fits goes first")
    steps = [("Start", result.start)]
    steps += [(f"Merge {step.rank}", step.tokens) for step in result.steps]
    if steps[-1][1] != result.tokens:  # A tokenizer may take a word of its vocabulary whole.
        steps.append(("Actual tokens", result.tokens))
    print_line("")
    print_facts({f"{i}. {name}": _join_tokens(tokens) for i, (name, tokens) in enumerate(steps)})


def print_windows(result: results.WindowsResult) -> None:
    """Print each window's input above its target."""
    shape = f"{pluralize(len(result.inputs), 'row')} of {result.length}, stride {result.stride}"
    print_heading(f"Windows through {result.tokenizer}", shape)
    print_line("Each target is the token after its input.", "dim")
    for row in range(len(result.inputs)):
        inputs = f"{result.inputs[row]}  {_join_tokens(result.input_tokens[row])}"
        targets = f"{result.targets[row]}  {_join_tokens(result.target_tokens[row])}"
        print_line("")
        print_facts({"Input": inputs, "Target": targets})


def print_embeddings(result: results.EmbeddingsResult) -> None:
    """Print the shapes, and then the values and neighbours of the first few tokens."""
    print_heading(f"Embeddings of {result.model}")
    table = f"{result.table_shape}, {result.table_parameters:,} parameters"
    positions = f" + position {result.position_shape}" if result.position_shape else ""
    shapes = f"token {result.token_shape}{positions} → {result.input_shape}"
    print_facts({"Token table": table, "Input": shapes})
    if not positions:
        print_line("This model adds no position embeddings: it encodes positions later.", "dim")
    for token in result.tokens[:_MAX_SHOWN_EMBEDDINGS]:
        print_heading(show_whitespace(token.token), f"id {token.id}, position {token.position}")
        nearest = (f"{show_whitespace(n.token)} {n.cosine:.2f}" for n in token.neighbours)
        rows = {
            "token": _format_vector(token.token_values),
            "+ position": _format_vector(token.position_values),
            "= input": _format_vector(token.input_values),
            "nearest": ", ".join(nearest),
        }
        print_facts({name: text for name, text in rows.items() if text})
    if len(result.tokens) > _MAX_SHOWN_EMBEDDINGS:
        print_line(f"Only {_MAX_SHOWN_EMBEDDINGS} tokens are shown; --json has the row.", "dim")


def print_attention(result: results.AttentionResult) -> None:
    """Print as much of the attention matrix as fits the terminal, as a heat map."""
    print_heading(f"Attention in {result.model}", f"layer {result.layer}, head {result.head}")
    print_line("Each row shows a token's attention to itself and earlier tokens, in %.", "dim")
    console = Console()
    count = min(len(result.tokens), max(1, (console.width - _LABEL_CELLS - 4) // 4))
    console.print(Text(" " * (_LABEL_CELLS + 4) + "".join(f"{i:>4}" for i in range(count)), "dim"))
    for row, token in enumerate(result.tokens[:count]):
        label = set_cell_size(show_whitespace(token), _LABEL_CELLS)
        line = Text.assemble((f"{row:>3} ", "dim"), label)
        for weight in result.weights[row][: row + 1]:
            red, green = (round(255 - drop * weight**0.5) for drop in (190, 100))
            line.append(f"{100 * weight:>4.0f}", f"black on rgb({red},{green},255)")
        console.print(line)
    if count < len(result.tokens):
        print_line(f"Only {count} of {len(result.tokens)} tokens fit; --json has all.", "dim")


def print_next(result: results.NextResult) -> None:
    """Print the likeliest tokens, what each preset cuts, and any forced continuation."""
    prompt, forced, candidates = result.prompt.text, result.forced, result.tokens
    print_heading(f"After {prompt[-50:]!r}" if prompt else "The first token")
    if forced and forced.token not in candidates:
        candidates = [*candidates, forced.token]
    rows = []
    for token in candidates:
        bar = _format_bar(token.probability / candidates[0].probability)
        after_presets = (
            format_percent(probability or None) for probability in token.presets.values()
        )
        rows.append(
            [show_whitespace(token.token), format_percent(token.probability), bar, *after_presets]
        )
    print_table(["Token", "Model", "", *(cut.settings.preset for cut in result.presets)], rows)
    print_line("")
    cuts = {}
    for cut in result.presets:
        description = f"{describe_cut(cut, result.vocab_size)}\n({describe_settings(cut.settings)})"
        cuts[escape_controls(cut.settings.preset)] = description
    print_facts(cuts)
    if forced:
        detail = f"rank {forced.token.rank:,}, then greedy"
        print_heading(f"Forcing {show_whitespace(forced.token.token)}", detail)
        print_facts({"Usual": on_one_line(forced.usual_text), "Forced": on_one_line(forced.text)})


def describe_cut(cut: results.Cut, vocab_size: int) -> str:
    """Describe what a preset keeps and cuts, in a phrase that follows its name."""
    kept = f"keeps {cut.kept_tokens:,} of {pluralize(vocab_size, 'token')}"
    return f"{kept}, and cuts {format_percent(cut.cut_probability)} of the probability"


def print_distance(result: results.DistanceResult) -> None:
    """Print the distance, the alignment and, if it fits the terminal, the table."""
    unit = f"tokens of {result.tokenizer}" if result.tokenizer else "characters"
    print_heading(f"Distance {result.distance:,}", f"in {escape_controls(unit)}")
    if result.note:
        print_line(result.note, "dim", wrap=False)
    if result.lossy:
        print_line("The tokenizer loses some text, so a difference may go uncounted.", "yellow")
    if result.steps is None or result.table is None:
        print_line(f"Lengths over {results.MAX_ALIGNED_LENGTH} get no alignment or table.", "dim")
        return
    columns = []
    for edit in result.steps:
        mark = "" if edit.operation == "keep" else edit.operation[0]
        columns.append([*map(show_whitespace, (edit.source or "*", edit.target or "*")), mark])
    print_aligned(columns)
    print_line("d deletes, i inserts and s substitutes.\n", "dim")
    rows = [["", "", *map(show_whitespace, result.target)]]
    for label, distances in zip(["", *result.source], result.table, strict=True):
        rows.append([show_whitespace(label), *map(str, distances)])
    widths = [max(map(cell_len, column)) + 1 for column in zip(*rows, strict=True)]
    if sum(widths) > Console().width or len(rows) > _MAX_TABLE_ROWS:
        print_line("The table is too large for the terminal; --json has it.", "dim")
        return
    for row in rows:
        cells = zip(row, widths, strict=True)
        print_line("".join(" " * (width - cell_len(cell)) + cell for cell, width in cells))


def _join_tokens(tokens: Sequence[str]) -> str:
    return " ".join(map(show_whitespace, tokens))


def _format_vector(values: Sequence[float] | None) -> str:
    return " ".join(f"{value:+.3f}" for value in values) + " …" if values else ""


def _format_bar(share: float) -> str:
    cells, eighths = divmod(max(1, round(8 * _BAR_CELLS * share)), 8)
    return ("█" * cells + " ▏▎▍▌▋▊▉"[eighths].strip()).ljust(_BAR_CELLS, "\u00a0")
