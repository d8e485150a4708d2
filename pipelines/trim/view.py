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
_TOO_LITTLE = "is too little to repay new ids, and a worse fit to other text"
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
    sentences = [_describe_advice(result)] if result.dry_run else []
    if result.vocab_size_after == result.vocab_size_before:
        return sentences
    kind, verb = "model" if result.model else "vocabulary", "would be" if result.dry_run else "is"
    sentences.append(
        f"With {result.vocab_size_after:,} of its {result.vocab_size_before:,} tokens, the {kind} "
        f"{verb} {result.saving:.0%} smaller."
    )
    if result.advice == "keep" and not result.dry_run:
        sentences.append(f"That {_TOO_LITTLE}.")
    sentences += map(_describe_cost, result.results)
    if any(text.quality_loss > MAX_QUALITY_LOSS for text in result.results):
        remedy = ", or repair it with --minutes" if result.could_repair else ""
        sentences.append(f"That loses over {MAX_QUALITY_LOSS:.0%} in quality. Keep more{remedy}.")
    return [*sentences, *_describe_limits(result)]


def _describe_advice(result: TrimResult) -> str:
    if result.auto_vocab_size == result.vocab_size_before:
        return "Advice: keep it as it is. No smaller size keeps its quality on this text."
    if result.advice == "keep":
        return f"Advice: keep it as it is. What can go without a loss of quality {_TOO_LITTLE}."
    if result.auto_vocab_size == result.vocab_size_after:
        return "Advice: trim it."
    return f"Advice: trim it to {result.auto_vocab_size:,} tokens."


def _describe_cost(text: BeforeAfter) -> str:
    sentence = f"{text.domain} needs {more_or_fewer(text.token_change)} tokens."
    if text.cosine is not None:
        sentence = describe_vectors(text)
    elif text.loss_change is not None:
        sentence = f"In bits per byte, it is {describe_loss(text)}."
    if text.unknown_after > text.unknown_before:
        sentence += (
            f" Its unknown tokens rise from {text.unknown_before:,} to {text.unknown_after:,}."
        )
    return sentence


def _describe_limits(result: TrimResult) -> Iterator[str]:
    """Say what was not measured, what becomes of other text, and what stays the same."""
    model, scripts = result.model, join_names(result.lost_scripts, _NAMED_SCRIPTS)
    if model and model.is_encoder_decoder and result.has_logits:
        yield (
            "What it writes was not measured, and it cannot write a removed token. Unless the "
            "corpora have such text too, its output gets worse."
        )
    elif model and not model.is_causal and "For" in model.architecture:
        yield "What its head predicts was not measured."
    if result.algorithm == "wordlevel":
        yield "Every removed word becomes the unknown token."
    elif scripts:
        yield f"Other text gets longer, and some scripts become the unknown token: {scripts}."
    else:
        yield "Other text gets longer."
    if result.repair and result.repair.is_kept:
        yield "The repair changed its weights, so no output is exactly the base's."
    elif model and not result.dry_run:
        same = "logits for the kept tokens" if result.has_logits else "outputs"
        yield f"Text whose tokens were all kept gives the same {same} as before."


def describe_choice(result: TrimResult) -> Iterator[str]:
    """Say how `--keep auto` chooses, and list the scripts that the verdict has no room for."""
    if result.auto_vocab_size:
        bound = f"need under {MAX_QUALITY_LOSS:.0%} more tokens"
        if any(text.cosine is not None or text.loss_change is not None for text in result.results):
            bound = (
                f"lose under {MAX_QUALITY_LOSS:.0%} in quality, and need under "
                f"{MAX_TOKEN_GROWTH:.0%} more tokens"
            )
        yield (
            f"--keep auto takes the smallest size that should {bound}. The corpus is only a "
            f"sample, so its validation text may use {HELD_OUT_SHARE:.0%} of that."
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
    axes.locator_params("x", subs=(1, 2, 5))  # The sizes may span less than a power of ten.
    axes.xaxis.set_major_formatter(lambda value, _: format_number(value))
    axes.xaxis.set_minor_formatter(lambda *_: "")
    axes.legend(frameon=False, fontsize="small")
    return Figure(to_svg(axes), "What each size costs on validation text, without a repair.")


REPORT = Report("trim/report.html")
