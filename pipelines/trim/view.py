"""Show the result of `trim` in the terminal and in an HTML report."""

from collections.abc import Iterator

from pipelines.check import view as check_view
from pipelines.check.result import Finding
from pipelines.deriving.result import BeforeAfter
from pipelines.deriving.view import (
    HEADERS,
    change_row,
    describe_loss,
    describe_repair,
    describe_vectors,
    format_change,
    format_cosine,
    more_or_fewer,
    print_changes,
    text_table,
)
from pipelines.reporting import terminal
from pipelines.reporting.charts import AMBER, BLUE, GREY, new_axes, to_svg
from pipelines.reporting.glossary import VOCABULARY, Term
from pipelines.reporting.report import Figure, Report
from pipelines.reporting.tables import Cell, Table, number_cell
from pipelines.reporting.terminal import print_heading, print_line, print_table, print_verdict
from pipelines.reporting.text import format_number
from pipelines.trim.result import (
    HELD_OUT_SHARE,
    MAX_QUALITY_LOSS,
    MAX_TOKEN_GROWTH,
    SizePoint,
    TrimResult,
)
from tokenizer_training.formatting import abbreviate, format_bytes, join_all, join_names

_BAR_WIDTH, _CHARTED_LOSS, _NAMED_SCRIPTS = 20, 0.05, 5
_PARAMETERS = Term("Parameters", "The model's weights. Tied ones count once.", "lower")
_ON_DISK = Term("Bytes on disk", "The size of the weights and of tokenizer.json.", "lower")
_QUALITY_LOSS = Term(
    "Quality lost",
    "For an encoder, how far its vectors move, over the distance between unrelated texts. For a "
    "causal model, the rise in bits per byte. For a tokenizer, the rise in tokens.",
    "lower",
)


def verdict(result: TrimResult) -> list[str]:
    """Return the sentences that lead the terminal's output, the card and the report."""
    if result.vocab_size_after == result.vocab_size_before:
        return ["Advice: keep it as it is. No smaller size keeps its quality on this text."]
    kind, verb = "model" if result.model else "vocabulary", "would be" if result.dry_run else "is"
    size = (
        f"With {result.vocab_size_after:,} of its {result.vocab_size_before:,} tokens, the {kind} "
        f"{verb} {result.saving:.0%} smaller."
    )
    if result.advice == "keep":
        size += " That is too little to repay new ids, and a worse fit to other text."
    if result.dry_run:
        size = f"Advice: {'trim it' if result.advice == 'trim' else 'keep it as it is'}. {size}"
    sentences = [size, *map(_describe_cost, result.results)]
    if (loss := max(text.quality_loss for text in result.results)) > MAX_QUALITY_LOSS:
        remedy = ", or repair it with --minutes" if result.model and not result.repair else ""
        sentences.append(f"That loses {loss:.1%} in quality. To lose less, keep more{remedy}.")
    sentences.append(_describe_other_text(result))
    if result.repair and result.repair.is_kept:
        sentences.append("The repair changed its weights, so no output is exactly the base's.")
    elif result.model and not result.dry_run:
        same = "logits for the kept tokens" if result.model.is_causal else "outputs"
        sentences.append(f"Text whose tokens were all kept gives the same {same} as before.")
    return sentences


def _describe_cost(text: BeforeAfter) -> str:
    if text.cosine is not None:
        return describe_vectors(text)
    if text.loss_change is not None:
        return f"In bits per byte, it is {describe_loss(text)}."
    return f"{text.domain} needs {more_or_fewer(text.token_change)} tokens."


def _describe_other_text(result: TrimResult) -> str:
    if not result.lost_scripts:
        return "Other kinds of text get longer."
    scripts = join_names(result.lost_scripts, _NAMED_SCRIPTS)
    return f"Other kinds of text get longer, and some scripts become the unknown token: {scripts}."


def describe_choice(result: TrimResult) -> Iterator[str]:
    """Say how `--keep auto` chooses, and list the scripts that the verdict has no room for."""
    if result.is_auto:
        yield (
            f"The size is the smallest that should lose under {MAX_QUALITY_LOSS:.0%} in quality, "
            f"and need under {MAX_TOKEN_GROWTH:.0%} more tokens. The corpus is only a sample, so "
            f"its validation text may use {HELD_OUT_SHARE:.0%} of each bound."
        )
    if result.lost_scripts[_NAMED_SCRIPTS:]:
        yield f"Some or all characters are now unknown in {join_all(result.lost_scripts, 'and')}."


def print_trimming(result: TrimResult) -> None:
    """Print the verdict, and then a dry run's sizes or else the before and after."""
    print_verdict(verdict(result))
    if not result.dry_run:
        print_changes(before_and_after_tables(result))
    elif table := sizes_table(result):
        print_heading(str(table.title), "* is the size that would be kept")
        rows = [
            [
                label.text + (" *" if label.text in table.bold_rows else ""),
                *(cell.text for cell in cells),
                "█" * round(_BAR_WIDTH * min(max(0, cells[-1].value or 0) / _CHARTED_LOSS, 1)),
            ]
            for label, *cells in table.rows
        ]
        print_table([*table.headers, ""], rows)
    if result.repair:
        print_line(f"\n{describe_repair(result.repair)}")
    for sentence in describe_choice(result):
        print_line(f"\n{sentence}", "dim")
    if not result.dry_run:
        check_view.print_problems(unexpected(result), folder := str(result.folder))
        is_causal = result.model and result.model.is_causal
        step = ["generate", folder] if is_causal else ["show", "Any text", "-t", folder]
        terminal.print_next_steps([step])


def unexpected(result: TrimResult) -> list[Finding]:
    """Return the findings, without those that only repeat what the verdict says of other text."""
    said = "script_costs", *(("unknown_tokens", "round_trip") if result.lost_scripts else ())
    return [finding for finding in result.findings if finding.check not in said]


def before_and_after_tables(result: TrimResult) -> list[Table]:
    """Return a table of the sizes, and one for each text."""
    rows = [
        change_row(VOCABULARY, result.vocab_size_before, result.vocab_size_after),
        change_row(_PARAMETERS, result.parameters_before, result.parameters_after),
        change_row(_ON_DISK, result.disk_bytes_before, result.disk_bytes_after, format_bytes),
    ]
    sizes = Table("Size", HEADERS, [row for row in rows if row[1].value], is_sortable=False)
    return [sizes, *(text_table(text.domain, text) for text in result.results)]


def sizes_table(result: TrimResult) -> Table | None:
    """Return what each size that was tried would save and cost."""
    if not result.curve:
        return None

    def cells(point: SizePoint) -> dict[str | Term, Cell]:
        row: dict[str | Term, Cell] = {VOCABULARY: number_cell(point.vocab_size)}
        if point.parameters and result.parameters_before:
            row[_PARAMETERS] = number_cell(point.parameters, abbreviate)
            saving = 1 - point.parameters / result.parameters_before
            row["Smaller by"] = number_cell(saving, lambda share: f"{share:.0%}")
        row["Tokens"] = number_cell(point.token_change, format_change)
        if point.cosine is not None:
            row["Cosine"] = number_cell(point.cosine, format_cosine)
        return row | {_QUALITY_LOSS: number_cell(point.quality_loss, lambda loss: f"{loss:z.2%}")}

    rows = [*map(cells, reversed(result.curve))]
    title, chosen = "Size against quality, on validation text", f"{result.vocab_size_after:,}"
    return Table(title, [*rows[0]], [[*row.values()] for row in rows], "", [chosen])


def sizes_chart(result: TrimResult) -> Figure | None:
    """Plot the quality that is lost against the tokens that are kept."""
    if not (curve := result.curve):
        return None
    axes = new_axes("Tokens kept", "Quality lost (%)")
    sizes, losses = [p.vocab_size for p in curve], [100 * p.quality_loss for p in curve]
    axes.semilogx([*sizes, result.vocab_size_before], [*losses, 0], "o-", color=BLUE, markersize=4)
    bound = 100 * HELD_OUT_SHARE * MAX_QUALITY_LOSS
    axes.axhline(bound, color=GREY, linestyle="--", linewidth=1, label="The most that auto allows")
    if result.vocab_size_after in sizes:
        loss = losses[sizes.index(result.vocab_size_after)]
        axes.plot(result.vocab_size_after, loss, "*", color=AMBER, markersize=14, label="Kept")
    axes.xaxis.set_major_formatter(lambda value, _: format_number(value))
    axes.xaxis.set_minor_formatter(lambda *_: "")
    axes.legend(frameon=False, fontsize="small")
    return Figure(to_svg(axes), "What each size costs on validation text, without a repair.")


REPORT = Report("trim/report.html")
