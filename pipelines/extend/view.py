"""Show the result of `extend` in the terminal and in an HTML report."""

from pipelines.check import view as check_view
from pipelines.deriving.result import BeforeAfter
from pipelines.deriving.view import HEADERS, describe_repair, print_changes, text_table
from pipelines.extend.result import ExtendResult, RepliesChange
from pipelines.extend.verdict import describe_advice, verdict
from pipelines.pretrain.view import describe_training
from pipelines.reporting import terminal
from pipelines.reporting.charts import AMBER, BLUE, GREY, new_axes, to_svg
from pipelines.reporting.glossary import Term
from pipelines.reporting.report import Figure, Report
from pipelines.reporting.tables import Cell, Table, number_cell
from pipelines.reporting.terminal import print_heading, print_line, print_table, print_verdict
from pipelines.reporting.text import format_number, show_whitespace
from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.formatting import abbreviate, pluralize

_BAR_WIDTH, _PRINTED_TOKENS = 24, 12
_ENDED = Term("Replies that end", "Those that have some text and then end their turn.", "higher")
_LOOPING = Term("Replies that loop", "Those that have 40 characters three times.", "lower")
_NEW_WRITTEN = Term("New tokens written", "Their share of the tokens in the replies.", "higher")
_NEW_EXPECTED = Term("New tokens possible", "Their share if the replies are encoded again.")


def print_extension(result: ExtendResult) -> None:
    """Print a dry run's savings and advice, or else the verdict and the before and after."""
    if result.terms or not result.dry_run:
        print_verdict(verdict(result))
    print_changes(before_and_after_tables(result))
    if result.dry_run:
        if table := savings_table(result):
            _print_savings(result, table)
            print_line("")
            print_verdict(verdict(result))
        return
    if result.training:
        print_line(f"\n{describe_training(result.training)}")
    if result.repair:
        print_line(f"\n{describe_repair(result.repair)}")
    if result.advice != "extend":
        print_line(f"\n{describe_advice(result)}", "yellow")
    folder = str(result.folder)
    check_view.print_problems(result.findings, folder)
    steps = [["show", "Any text", "-t", folder]]
    if result.model and result.model.is_causal:
        steps = [["generate", folder], ["score", folder, "CORPUS"]]
    terminal.print_next_steps(steps)


def _print_savings(result: ExtendResult, table: Table) -> None:
    print_heading(str(table.title), "* is the number that would be added")
    rows = [
        [
            label.text + (" *" if label.text in table.bold_rows else ""),
            *(cell.text for cell in cells),
            "█" * round(_BAR_WIDTH * max(0, cells[0].value or 0)),
        ]
        for label, *cells in table.all_rows
    ]
    print_table([*table.headers, ""], rows)
    if tokens := result.useful_tokens[:_PRINTED_TOKENS]:
        print_heading("The most useful new tokens")
        print_line("  ".join(show_whitespace(token.token) for token in tokens))


def before_and_after_tables(result: ExtendResult) -> list[Table]:
    """Return a table for the domain's text, one for the general text, and any for replies."""
    tables = [
        text_table(f"{kind}: {text.domain}", text, with_speed=not text.has_same_tokens)
        for kind, text in zip(("Domain", "General"), result.results, strict=True)
        if result.has_corpus or kind == "General"
    ]
    chats = {"Domain": result.chat.domain, "General": result.chat} if result.chat else {}
    for kind, replies in chats.items():
        note = f"greedy replies to {pluralize(replies.prompts, 'prompt')}"
        tables.append(Table(f"{kind} chat", HEADERS, _chat_rows(replies), note, is_sortable=False))
    return tables


def _chat_rows(replies: RepliesChange) -> list[list[Cell]]:
    def row(term: Term, before: float | None, after: float, change: Interval | None) -> list[Cell]:
        shares = (number_cell(share, lambda share: f"{share:.0%}") for share in (before, after))
        points = None if before is None else after - before
        cell = number_cell(points, lambda points: f"{100 * points:+z.0f}", change)
        return [Cell(term.title, term=term), *shares, cell]

    return [
        row(_ENDED, replies.ended_before, replies.ended_after, replies.ended_change_interval),
        row(
            _LOOPING, replies.looping_before, replies.looping_after, replies.looping_change_interval
        ),
        row(_NEW_WRITTEN, None, replies.new_tokens_written, None),
        row(_NEW_EXPECTED, None, replies.new_tokens_expected, None),
    ]


def savings_table(result: ExtendResult) -> Table | None:
    """Return what each number of new tokens would save, and what a fresh tokenizer would."""
    (domain, general), fresh = result.results, result.fresh
    if not fresh:
        return None

    def saved(tokens: int | None, text: BeforeAfter = domain) -> Cell:
        return number_cell(
            tokens and 1 - tokens / text.tokens_before, lambda share: f"{share:z.1%}"
        )

    curve, label = result.curve, Cell(f"Fresh, of {fresh.vocab_size:,}")
    columns = {
        "New tokens": [*(number_cell(p.added) for p in curve), label],
        "Domain": [*(saved(p.tokens) for p in curve), saved(fresh.tokens)],
    }
    if other := _other_kind(result):
        columns[other[0]] = [*map(saved, other[1]), Cell("")]
    counts = *(p.general_tokens for p in curve), fresh.general_tokens
    columns["General"] = [saved(tokens, general) for tokens in counts]
    if result.model:
        parameters = (number_cell(p.parameters, abbreviate) for p in curve)
        columns["Parameters"] = [*parameters, Cell("new model")]
    headers, (*rows, footer) = [*columns], zip(*columns.values(), strict=True)
    return Table("Tokens saved on held-out text", headers, rows, "", [f"{result.added:,}"], footer)


def _other_kind(result: ExtendResult) -> tuple[str, list[int]] | None:
    """Return the domain's tokens with phrases or, if those were added, without them."""
    counts = [p.word_tokens if result.phrases else p.phrase_tokens for p in result.curve]
    if None in counts or counts == [point.tokens for point in result.curve]:
        return None
    return "Without phrases" if result.phrases else "With phrases", [*filter(None, counts)]


def savings_chart(result: ExtendResult) -> Figure | None:
    """Plot the share of tokens saved against the tokens added, if any can be added."""
    if not (result.curve and result.fresh):
        return None
    (domain, general), curve = result.results, result.curve
    axes, added = new_axes("New tokens", "Tokens saved (%)"), [point.added for point in curve]
    saved = [100 * (1 - point.tokens / domain.tokens_before) for point in curve]
    axes.semilogx(added, saved, "o-", color=BLUE, markersize=4, label="Domain")
    if other := _other_kind(result):
        saved = [100 * (1 - tokens / domain.tokens_before) for tokens in other[1]]
        axes.semilogx(added, saved, "^:", color=BLUE, markersize=4, label=other[0])
    saved_on_general = [100 * (1 - p.general_tokens / general.tokens_before) for p in curve]
    axes.semilogx(added, saved_on_general, "s-", color=GREY, markersize=3, label="General")
    fresh = 100 * (1 - result.fresh.tokens / domain.tokens_before)
    axes.axhline(fresh, color=BLUE, linestyle="--", linewidth=1, label="Domain, fresh tokenizer")
    if result.added:
        axes.plot(result.added, -100 * domain.token_change, "*", color=AMBER, markersize=14)
    axes.xaxis.set_major_formatter(lambda value, _: format_number(value))
    axes.xaxis.set_minor_formatter(lambda *_: "")
    axes.legend(frameon=False, fontsize="small")
    star = " The star is this extension." if result.added else ""
    return Figure(to_svg(axes), f"The share of tokens saved on held-out text.{star}")


REPORT = Report("extend/report.html")
