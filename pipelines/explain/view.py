"""Show each result of `explain` in the terminal, and in a notebook or an HTML report."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from pipelines.explain import result as results
from pipelines.generate.view import describe_settings
from pipelines.reporting import terminal
from pipelines.reporting.blocks import Block, Heading, Line, PageOnly, Quotation, print_blocks
from pipelines.reporting.charts import BLUE, new_axes, to_svg
from pipelines.reporting.report import Figure
from pipelines.reporting.tables import Cell, Table, number_cell, tokens_cell
from pipelines.reporting.terminal import Console, print_line
from pipelines.reporting.text import (
    escape_controls,
    format_bar,
    format_percent,
    on_one_line,
    show_whitespace,
)
from tokenizer_training.formatting import format_bytes, pluralize

_BAR_CELLS, _LABEL_CELLS, _MAX_SHOWN_EMBEDDINGS, _MAX_TABLE_ROWS = 16, 12, 12, 60


def describe_merges(result: results.MergesResult) -> Iterator[Block]:
    """Yield the table of merges, and then the text's tokens after each merge that applies."""
    origin = f"of {result.tokenizer}, counted on" if result.tokenizer else "learned from"
    yield Heading(f"Merges {origin} {result.corpus}", format_bytes(result.counted_bytes))
    rows = [
        [
            number_cell(merge.rank),
            *(tokens_cell([token]) for token in (merge.left, merge.right, merge.token)),
            number_cell(merge.count),
        ]
        for merge in result.merges
    ]
    yield Table("", ["Rank", "Left", "Right", "Token", "Count"], rows)
    yield Heading("Applied to a text", "the earliest merge that fits goes first")
    yield ""
    steps = [("Start", result.start)]
    steps += [(f"Merge {step.rank}", step.tokens) for step in result.steps]
    if steps[-1][1] != result.tokens:  # A tokenizer may take a word of its vocabulary whole.
        steps.append(("Actual tokens", result.tokens))
    yield {f"{i}. {name}": tokens_cell(tokens, " ") for i, (name, tokens) in enumerate(steps)}


def describe_windows(result: results.WindowsResult) -> Iterator[Block]:
    """Yield each window's input above its target."""
    shape = f"{pluralize(len(result.inputs), 'row')} of {result.length}, stride {result.stride}"
    yield Heading(f"Windows through {result.tokenizer}", shape)
    yield Line("Each target is the token after its input.", "dim")
    for row in range(len(result.inputs)):
        yield ""
        yield {
            "Input": _ids_and_tokens(result.inputs[row], result.input_tokens[row]),
            "Target": _ids_and_tokens(result.targets[row], result.target_tokens[row]),
        }


def _ids_and_tokens(ids: list[int], tokens: Sequence[str]) -> Cell:
    return Cell(f"{ids}  {tokens_cell(tokens, ' ')}", tokens=tokens)


def describe_embeddings(result: results.EmbeddingsResult) -> Iterator[Block]:
    """Yield the shapes, and then the values and neighbours of the first few tokens."""
    yield Heading(f"Embeddings of {result.model}")
    positions = f" + position {result.position_shape}" if result.position_shape else ""
    yield {
        "Token table": f"{result.table_shape}, {result.table_parameters:,} parameters",
        "Input": f"token {result.token_shape}{positions} → {result.input_shape}",
    }
    if not result.position_shape:
        yield Line("This model adds no position embeddings: it encodes positions later.", "dim")
    yield from _embedded(result.tokens[:_MAX_SHOWN_EMBEDDINGS])
    if others := result.tokens[_MAX_SHOWN_EMBEDDINGS:]:
        note = Line(f"Only {_MAX_SHOWN_EMBEDDINGS} tokens are shown; --json has the row.", "dim")
        yield PageOnly(_embedded, others, instead=note)


def _embedded(tokens: Sequence[results.Embedded]) -> Iterator[Block]:
    for token in tokens:
        yield Heading(show_whitespace(token.token), f"id {token.id}, position {token.position}")
        nearest = (f"{show_whitespace(n.token)} {n.cosine:.2f}" for n in token.neighbours)
        rows = {
            "token": _format_vector(token.token_values),
            "+ position": _format_vector(token.position_values),
            "= input": _format_vector(token.input_values),
            "nearest": ", ".join(nearest),
        }
        yield {name: text for name, text in rows.items() if text}


def _format_vector(values: Sequence[float] | None) -> str:
    """Format the first few values of an embedding."""
    return " ".join(f"{value:+.3f}" for value in values) + " …" if values else ""


def describe_attention(result: results.AttentionResult) -> Iterator[Block]:
    """Yield the head, and for a page its chart."""
    yield Heading(f"Attention in {result.model}", f"layer {result.layer}, head {result.head}")
    yield PageOnly(_attention_chart, result)


def print_attention(result: results.AttentionResult) -> None:
    """Print as much of the attention matrix as fits the terminal, as a heat map."""
    print_blocks(describe_attention(result))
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


def _attention_chart(result: results.AttentionResult) -> Iterator[Block | Figure]:
    axes = new_axes("Position that is attended to", "Position of the token")
    # The page allows no images, so the cells are shapes, and those too faint to see are left out.
    cells = [
        (key, query, weight)
        for query, weights in enumerate(result.weights)
        for key, weight in enumerate(weights)
        if weight >= 0.01
    ]
    keys, queries, shades = zip(*cells, strict=True)
    size, count = (170 / len(result.tokens)) ** 2, len(result.tokens)
    colours = [f"{BLUE}{round(255 * weight**0.5):02x}" for weight in shades]
    axes.scatter(keys, queries, size, colours, marker="s", linewidths=0)
    axes.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5), aspect="equal")
    axes.locator_params(integer=True)
    yield Figure(to_svg(axes), "Each row is a token's attention to itself and to earlier tokens.")
    rows = []
    for position, (token, weights) in enumerate(zip(result.tokens, result.weights, strict=True)):
        most = max(range(len(weights)), key=weights.__getitem__)
        tokens = tokens_cell([token]), Cell(f"{show_whitespace(result.tokens[most])} at {most}")
        rows.append([number_cell(position), *tokens, number_cell(weights[most], format_percent)])
    yield Table("", ["Position", "Token", "Attends most to", "Weight"], rows)


def describe_next(result: results.NextResult) -> Iterator[Block]:
    """Yield the likeliest tokens, what each preset cuts, and any forced continuation."""
    prompt, forced, candidates, rows = result.prompt.text, result.forced, [*result.tokens], []
    place = "Starting the reply to" if result.chat else "After"
    yield Heading(f"{place} {prompt[-50:]!r}" if prompt else "The first token")
    if forced and forced.token not in candidates:
        candidates.append(forced.token)
    for token in candidates:
        eighths = max(1, round(8 * _BAR_CELLS * (token.probability / candidates[0].probability)))
        bar = Cell(format_bar(eighths).ljust(_BAR_CELLS, "\u00a0"))
        model = number_cell(token.probability, format_percent)
        shares = (Cell(format_percent(p or None), p, shade=p) for p in token.presets.values())
        rows.append([tokens_cell([token.token]), model, bar, *shares])
    headers = ["Token", "Model", "", *(cut.settings.preset for cut in result.presets)]
    yield Table("", headers, rows, is_sortable=False, terminal_columns=len(headers))
    yield PageOnly(list, [Line("A dash is a token that the preset cuts.", "dim")], instead="")
    cuts = {}
    for cut in result.presets:
        description = f"{describe_cut(cut, result.vocab_size)}\n({describe_settings(cut.settings)})"
        cuts[escape_controls(cut.settings.preset)] = description
    yield cuts
    if forced:
        detail = f"rank {forced.token.rank:,}, then greedy"
        yield Heading(f"Forcing {show_whitespace(forced.token.token)}", detail)
        yield PageOnly(list, [Quotation("", prompt, "…")])
        yield {"Usual": on_one_line(forced.usual_text), "Forced": on_one_line(forced.text)}


def describe_cut(cut: results.Cut, vocab_size: int) -> str:
    """Describe what a preset keeps and cuts, in a phrase that follows its name."""
    kept = f"keeps {cut.kept_tokens:,} of {pluralize(vocab_size, 'token')}"
    return f"{kept}, and cuts {format_percent(cut.cut_probability)} of the probability"


def describe_distance(result: results.DistanceResult) -> Iterator[Block]:
    """Yield the distance, and for a page its edits."""
    unit = f"tokens of {result.tokenizer}" if result.tokenizer else "characters"
    yield Heading(f"Distance {result.distance:,}", f"in {unit}")
    if result.note:
        yield Line(result.note, "dim", wrap=False)
    if result.lossy:
        yield Line("The tokenizer loses some text, so a difference may go uncounted.", "yellow")
    if result.steps is None:
        yield Line(f"Lengths over {results.MAX_ALIGNED_LENGTH} get no alignment or table.", "dim")
        return
    rows = [
        [Cell(edit.operation), *(tokens_cell([t] if t else []) for t in (edit.source, edit.target))]
        for edit in result.steps
    ]
    yield PageOnly(list, [Table("", ["Edit", "From", "To"], rows, is_sortable=False)])


def print_distance(result: results.DistanceResult) -> None:
    """Print the distance, the alignment and, if it fits the terminal, the table."""
    print_blocks(describe_distance(result))
    if result.steps is None or result.table is None:
        return
    columns = []
    for edit in result.steps:
        mark = "" if edit.operation == "keep" else edit.operation[0]
        columns.append([*map(show_whitespace, (edit.source or "*", edit.target or "*")), mark])
    terminal.print_aligned(columns)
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
