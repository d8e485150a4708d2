"""This module shows the results of `explain` in a notebook or an HTML report."""

from collections.abc import Iterator

from markupsafe import Markup

from pipelines.explain import result as results
from pipelines.explain import view
from pipelines.reporting.charts import BLUE, new_axes, to_svg
from pipelines.reporting.report import Block, Figure, Quotation, Report
from pipelines.reporting.tables import Cell, Table, number_cell, tokens_cell
from pipelines.reporting.text import format_percent, show_whitespace


def _merges(result: results.MergesResult) -> Iterator[Block]:
    yield view.merges_title(result)
    yield view.merges_table(result)
    rows = [[Cell(name), tokens_cell(tokens)] for name, tokens in view.merge_steps(result)]
    yield Table("Applied to a text", ["Step", "Tokens"], rows, is_sortable=False)


def _windows(result: results.WindowsResult) -> Iterator[Block]:
    yield f"Windows through {result.tokenizer}"
    pairs = enumerate(zip(result.input_tokens, result.target_tokens, strict=True))
    rows = [[number_cell(index), *map(tokens_cell, pair)] for index, pair in pairs]
    note = f"Each target is the token after its input. The stride is {result.stride}."
    yield Table("", ["Row", "Input", "Target"], rows, note, is_sortable=False)


def _embeddings(result: results.EmbeddingsResult) -> Iterator[Block]:
    yield f"Embeddings of {result.model}"
    yield view.embedding_shapes(result)
    rows = [
        [
            tokens_cell([token.token]),
            Cell(view.format_vector(token.input_values)),
            Cell(view.describe_neighbours(token)),
        ]
        for token in result.tokens
    ]
    yield Table("", ["Token", "Input", "Nearest tokens, by cosine"], rows, is_sortable=False)


def _attention(result: results.AttentionResult) -> Iterator[Block]:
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


def _next(result: results.NextResult) -> Iterator[Block]:
    yield view.next_title(result)
    candidates = view.next_candidates(result)
    rows = [
        [
            tokens_cell([token.token]),
            *(
                Cell(format_percent(share or None), share, shade=share)
                for share in (token.probability, *token.presets.values())
            ),
        ]
        for token in candidates
    ]
    headers = ["Token", "Model", *(cut.settings.preset for cut in result.presets)]
    yield Table("", headers, rows, "A dash is a token that the preset cuts.", is_heat_map=True)
    yield {cut.settings.preset: view.describe_cut(cut, result.vocab_size) for cut in result.presets}
    if forced := result.forced:
        yield Quotation("Usual", result.prompt.text, forced.usual_text)
        yield Quotation("Forced", result.prompt.text, forced.text)


def _distance(result: results.DistanceResult) -> Iterator[Block]:
    yield f"Distance {result.distance:,}, in {view.distance_unit(result)}"
    yield result.note or ""
    if result.lossy:
        yield view.UNCOUNTED_DIFFERENCE
    if result.steps is None:
        yield view.NO_ALIGNMENT
        return
    rows = [
        [Cell(edit.operation), *(tokens_cell([t] if t else []) for t in (edit.source, edit.target))]
        for edit in result.steps
    ]
    yield Table("", ["Edit", "From", "To"], rows, is_sortable=False)


MERGES = Report.of_blocks(_merges)
WINDOWS = Report.of_blocks(_windows)
EMBEDDINGS = Report.of_blocks(_embeddings)
ATTENTION = Report.of_blocks(_attention)
NEXT = Report.of_blocks(_next)
DISTANCE = Report.of_blocks(_distance)
