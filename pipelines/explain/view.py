"""Show each result of `explain` in the terminal, and in a notebook or an HTML report."""

from collections.abc import Iterator, Sequence

from markupsafe import Markup
from rich.cells import cell_len, set_cell_size
from rich.text import Text

from pipelines.explain import result as results
from pipelines.generate.view import describe_settings
from pipelines.reporting import terminal
from pipelines.reporting.charts import BLUE, new_axes, to_svg
from pipelines.reporting.report import Block, Figure, Quotation, Report
from pipelines.reporting.tables import Cell, Table, number_cell, tokens_cell
from pipelines.reporting.terminal import Console, print_facts, print_heading, print_line
from pipelines.reporting.text import (
    escape_controls,
    format_bar,
    format_percent,
    on_one_line,
    show_whitespace,
)
from tokenizer_training.formatting import format_bytes, pluralize

_BAR_CELLS, _LABEL_CELLS, _MAX_SHOWN_EMBEDDINGS, _MAX_TABLE_ROWS = 16, 12, 12, 60
_UNCOUNTED_DIFFERENCE = "The tokenizer loses some text, so a difference may go uncounted."
_NO_ALIGNMENT = f"Lengths over {results.MAX_ALIGNED_LENGTH} get no alignment or table."


def print_merges(result: results.MergesResult) -> None:
    """Print the table of merges, and then the text's tokens after each merge that applies."""
    print_heading(_merges_title(result), format_bytes(result.counted_bytes))
    terminal.print_cells(_merges_table(result))
    print_heading("Applied to a text", "the earliest merge that fits goes first")
    print_line("")
    steps = enumerate(_merge_steps(result))
    print_facts({f"{index}. {name}": _join_tokens(tokens) for index, (name, tokens) in steps})


def _merges_blocks(result: results.MergesResult) -> Iterator[Block]:
    yield _merges_title(result)
    yield _merges_table(result)
    rows = [[Cell(name), tokens_cell(tokens)] for name, tokens in _merge_steps(result)]
    yield Table("Applied to a text", ["Step", "Tokens"], rows, is_sortable=False)


def _merges_title(result: results.MergesResult) -> str:
    """Say whose merges these are."""
    origin = f"of {result.tokenizer}, counted on" if result.tokenizer else "learned from"
    return f"Merges {origin} {result.corpus}"


def _merges_table(result: results.MergesResult) -> Table:
    """Return a table with a row for each merge."""
    rows = [
        [
            number_cell(merge.rank),
            *(tokens_cell([token]) for token in (merge.left, merge.right, merge.token)),
            number_cell(merge.count),
        ]
        for merge in result.merges
    ]
    return Table("", ["Rank", "Left", "Right", "Token", "Count"], rows)


def _merge_steps(result: results.MergesResult) -> list[tuple[str, list[str]]]:
    """Return the text's tokens at the start and after each merge that applies, with labels."""
    steps = [("Start", result.start)]
    steps += [(f"Merge {step.rank}", step.tokens) for step in result.steps]
    if steps[-1][1] != result.tokens:  # A tokenizer may take a word of its vocabulary whole.
        steps.append(("Actual tokens", result.tokens))
    return steps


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


def _windows_blocks(result: results.WindowsResult) -> Iterator[Block]:
    yield f"Windows through {result.tokenizer}"
    pairs = enumerate(zip(result.input_tokens, result.target_tokens, strict=True))
    rows = [[number_cell(index), *map(tokens_cell, pair)] for index, pair in pairs]
    note = f"Each target is the token after its input. The stride is {result.stride}."
    yield Table("", ["Row", "Input", "Target"], rows, note, is_sortable=False)


def print_embeddings(result: results.EmbeddingsResult) -> None:
    """Print the shapes, and then the values and neighbours of the first few tokens."""
    print_heading(f"Embeddings of {result.model}")
    print_facts(_embedding_shapes(result))
    if not result.position_shape:
        print_line("This model adds no position embeddings: it encodes positions later.", "dim")
    for token in result.tokens[:_MAX_SHOWN_EMBEDDINGS]:
        print_heading(show_whitespace(token.token), f"id {token.id}, position {token.position}")
        rows = {
            "token": _format_vector(token.token_values),
            "+ position": _format_vector(token.position_values),
            "= input": _format_vector(token.input_values),
            "nearest": _describe_neighbours(token),
        }
        print_facts({name: text for name, text in rows.items() if text})
    if len(result.tokens) > _MAX_SHOWN_EMBEDDINGS:
        print_line(f"Only {_MAX_SHOWN_EMBEDDINGS} tokens are shown; --json has the row.", "dim")


def _embeddings_blocks(result: results.EmbeddingsResult) -> Iterator[Block]:
    yield f"Embeddings of {result.model}"
    yield _embedding_shapes(result)
    rows = [
        [
            tokens_cell([token.token]),
            Cell(_format_vector(token.input_values)),
            Cell(_describe_neighbours(token)),
        ]
        for token in result.tokens
    ]
    yield Table("", ["Token", "Input", "Nearest tokens, by cosine"], rows, is_sortable=False)


def _embedding_shapes(result: results.EmbeddingsResult) -> dict[str, str]:
    """Return the shapes of the embedding table and of the model's input, as facts."""
    positions = f" + position {result.position_shape}" if result.position_shape else ""
    return {
        "Token table": f"{result.table_shape}, {result.table_parameters:,} parameters",
        "Input": f"token {result.token_shape}{positions} → {result.input_shape}",
    }


def _describe_neighbours(token: results.Embedded) -> str:
    """List a token's nearest tokens, each with its cosine similarity."""
    return ", ".join(f"{show_whitespace(n.token)} {n.cosine:.2f}" for n in token.neighbours)


def _format_vector(values: Sequence[float] | None) -> str:
    """Format the first few values of an embedding."""
    return " ".join(f"{value:+.3f}" for value in values) + " …" if values else ""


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


def _attention_blocks(result: results.AttentionResult) -> Iterator[Block]:
    yield f"Attention in {result.model}, layer {result.layer}, head {result.head}"
    caption = "Each row is a token's attention to itself and to earlier tokens."
    yield Figure(_attention_plot(result), caption)
    rows = []
    for position, (token, weights) in enumerate(zip(result.tokens, result.weights, strict=True)):
        most = max(range(len(weights)), key=weights.__getitem__)
        tokens = tokens_cell([token]), Cell(f"{show_whitespace(result.tokens[most])} at {most}")
        rows.append([number_cell(position), *tokens, number_cell(weights[most], format_percent)])
    yield Table("", ["Position", "Token", "Attends most to", "Weight"], rows)


def _attention_plot(result: results.AttentionResult) -> Markup:
    axes = new_axes("Position that is attended to", "Position of the token")
    # The page allows no images, so the cells are shapes, and those too faint to see are left out.
    cells = [
        (key, query, weight)
        for query, weights in enumerate(result.weights)
        for key, weight in enumerate(weights)
        if weight >= 0.01
    ]
    keys, queries, weights = zip(*cells, strict=True)
    size, count = (170 / len(result.tokens)) ** 2, len(result.tokens)
    colours = [f"{BLUE}{round(255 * weight**0.5):02x}" for weight in weights]
    axes.scatter(keys, queries, size, colours, marker="s", linewidths=0)
    axes.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5), aspect="equal")
    axes.locator_params(integer=True)
    return to_svg(axes)


def print_next(result: results.NextResult) -> None:
    """Print the likeliest tokens, what each preset cuts, and any forced continuation."""
    print_heading(_next_title(result))
    forced, candidates, rows = result.forced, _next_candidates(result), []
    for token in candidates:
        eighths = max(1, round(8 * _BAR_CELLS * (token.probability / candidates[0].probability)))
        bar = format_bar(eighths).ljust(_BAR_CELLS, "\u00a0")
        shares = (format_percent(share or None) for share in token.presets.values())
        rows.append([show_whitespace(token.token), format_percent(token.probability), bar, *shares])
    terminal.print_table(
        ["Token", "Model", "", *(cut.settings.preset for cut in result.presets)], rows
    )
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


def _next_blocks(result: results.NextResult) -> Iterator[Block]:
    yield _next_title(result)
    rows = [
        [
            tokens_cell([token.token]),
            *(
                Cell(format_percent(share or None), share, shade=share)
                for share in (token.probability, *token.presets.values())
            ),
        ]
        for token in _next_candidates(result)
    ]
    headers = ["Token", "Model", *(cut.settings.preset for cut in result.presets)]
    yield Table("", headers, rows, "A dash is a token that the preset cuts.", is_heat_map=True)
    yield {cut.settings.preset: describe_cut(cut, result.vocab_size) for cut in result.presets}
    if forced := result.forced:
        yield Quotation("Usual", result.prompt.text, forced.usual_text)
        yield Quotation("Forced", result.prompt.text, forced.text)


def _next_title(result: results.NextResult) -> str:
    """Say which text the candidates follow."""
    return f"After {result.prompt.text[-50:]!r}" if result.prompt.text else "The first token"


def _next_candidates(result: results.NextResult) -> list[results.NextToken]:
    """Return the likeliest tokens, and then a forced one that is not among them."""
    forced = [result.forced.token] if result.forced else []
    return [*result.tokens, *(token for token in forced if token not in result.tokens)]


def describe_cut(cut: results.Cut, vocab_size: int) -> str:
    """Describe what a preset keeps and cuts, in a phrase that follows its name."""
    kept = f"keeps {cut.kept_tokens:,} of {pluralize(vocab_size, 'token')}"
    return f"{kept}, and cuts {format_percent(cut.cut_probability)} of the probability"


def print_distance(result: results.DistanceResult) -> None:
    """Print the distance, the alignment and, if it fits the terminal, the table."""
    print_heading(f"Distance {result.distance:,}", f"in {escape_controls(_distance_unit(result))}")
    if result.note:
        print_line(result.note, "dim", wrap=False)
    if result.lossy:
        print_line(_UNCOUNTED_DIFFERENCE, "yellow")
    if result.steps is None or result.table is None:
        print_line(_NO_ALIGNMENT, "dim")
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


def _distance_blocks(result: results.DistanceResult) -> Iterator[Block]:
    yield f"Distance {result.distance:,}, in {_distance_unit(result)}"
    yield result.note or ""
    if result.lossy:
        yield _UNCOUNTED_DIFFERENCE
    if result.steps is None:
        yield _NO_ALIGNMENT
        return
    rows = [
        [Cell(edit.operation), *(tokens_cell([t] if t else []) for t in (edit.source, edit.target))]
        for edit in result.steps
    ]
    yield Table("", ["Edit", "From", "To"], rows, is_sortable=False)


def _distance_unit(result: results.DistanceResult) -> str:
    """Say what the distance counts."""
    return f"tokens of {result.tokenizer}" if result.tokenizer else "characters"


def _join_tokens(tokens: Sequence[str]) -> str:
    return " ".join(map(show_whitespace, tokens))


MERGES = Report.of_blocks(_merges_blocks)
WINDOWS = Report.of_blocks(_windows_blocks)
EMBEDDINGS = Report.of_blocks(_embeddings_blocks)
ATTENTION = Report.of_blocks(_attention_blocks)
NEXT = Report.of_blocks(_next_blocks)
DISTANCE = Report.of_blocks(_distance_blocks)
