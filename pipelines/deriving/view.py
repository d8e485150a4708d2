"""Show the before and after of a change of vocabulary."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from pipelines.deriving.result import BeforeAfter
from pipelines.reporting.glossary import BITS_PER_BYTE, Term
from pipelines.reporting.tables import Cell, Table, number_cell
from pipelines.reporting.terminal import print_heading, print_table
from pipelines.reporting.text import format_duration, format_number, split_label, three_decimals
from pipelines.training.result import Distillation
from tokenizer_training.formatting import format_bytes, pluralize

HEADERS = "", "Before", "After", "Change"
_TOKENS = Term("Tokens", "The tokens that the held-out text takes.", "lower")
_UNKNOWN = Term("Unknown tokens", "The tokens that stand for text that is lost.", "lower")
_CONTEXT = Term("Text in the context", "How much such text fits in the model's context.", "higher")
_SPEED = Term(
    "Bytes generated/s",
    "How fast the model continues a batch of prompts from that text, on the machine that made this "
    "report. The two models were timed in turns, so its load affects both alike.",
    "higher",
)
_AFTER_CUT = Term(
    "After a cut prompt",
    "Bits per byte on the rest of a line, after a prompt that ends at a random space.",
    "lower",
)
_EMBEDDING_SPEED = Term(
    "Bytes embedded/s",
    "How fast the model turns a batch of that text into vectors, timed in turns with its base.",
    "higher",
)
COSINE = Term("Cosine to the base", "The mean cosine of a text's two vectors.", "higher")
_NEIGHBOURS = Term(
    "Neighbours kept",
    "The share of each text's 10 nearest neighbours, among the measured texts, that stay so.",
    "higher",
)


def text_table(title: str, text: BeforeAfter, *, with_speed: bool = True) -> Table:
    """Return all that was measured on one text."""
    note = f"{format_bytes(text.bytes)} of {split_label(text.split)}"
    return Table(title, HEADERS, _rows(text, with_speed), note, is_sortable=False)


def print_changes(tables: Iterable[Table]) -> None:
    """Print tables of before and after, with each interval on a line of its own."""
    for table in tables:
        print_heading(str(table.title), table.note)
        rows = []
        for row in table.rows:
            rows.append([cell.text for cell in row])
            if any(cell.interval for cell in row):
                rows.append(["  95% interval", *(cell.interval for cell in row[1:])])
        print_table(table.headers, rows)


def _rows(text: BeforeAfter, with_speed: bool) -> list[list[Cell]]:
    rows = [
        change_row(_TOKENS, text.tokens_before, text.tokens_after),
        change_row(_UNKNOWN, text.unknown_before, text.unknown_after),
        change_row(_CONTEXT, text.context_bytes_before, text.context_bytes_after, format_bytes),
    ]
    if (interval := text.speed_change_interval) and with_speed:
        term = _SPEED if text.cosine is None else _EMBEDDING_SPEED
        *speeds, _ = change_row(term, text.bytes_per_second_before, text.bytes_per_second_after)
        cell = number_cell(text.speed_change or 0, format_change, interval)
        rows.append([*speeds, cell if text.speed_change else replace(cell, text="within noise")])
    if before := text.bits_per_byte_before:
        change = text.change_interval
        share = change and replace(change, low=change.low / before, high=change.high / before)
        loss = [
            Cell(BITS_PER_BYTE.title, term=BITS_PER_BYTE),
            number_cell(before, three_decimals, text.interval_before),
            number_cell(text.bits_per_byte_after, three_decimals, text.interval_after),
            number_cell(text.loss_change, format_change, share),
        ]
        cut = text.cut_bits_per_byte_before, text.cut_bits_per_byte_after
        rows[2:2] = [loss, change_row(_AFTER_CUT, *cut, three_decimals)]
    if text.cosine is not None:
        cosine = number_cell(text.cosine, format_cosine, text.cosine_interval)
        kept = number_cell(text.neighbours_kept, lambda share: f"{share:.1%}")
        rows[2:2] = [
            [Cell(term.title, term=term), Cell("–"), cell, Cell("–")]
            for term, cell in ((COSINE, cosine), (_NEIGHBOURS, kept))
        ]
    return [row for row in rows if row[1].value or row[2].value]


def change_row(
    term: Term,
    before: float | None,
    after: float | None,
    formatter: Callable[[float], str] = format_number,
) -> list[Cell]:
    """Return a row with two values and their change."""
    change = after / before - 1 if before and after is not None else None
    values = (number_cell(value, formatter) for value in (before, after))
    return [Cell(term.title, term=term), *values, number_cell(change, format_change)]


def format_change(change: float) -> str:
    """Format a share with its sign."""
    return f"{change:+z.1%}"


def format_cosine(cosine: float) -> str:
    """Format a cosine with enough digits to tell it from 1."""
    return f"{min(cosine, 1):.4f}"


def more_or_fewer(change: float) -> str:
    """Put a change in a count into words."""
    if abs(change) < 0.0005:
        return "the same number of"
    return f"{abs(change):.1%} {'more' if change > 0 else 'fewer'}"


def describe_loss(text: BeforeAfter) -> str:
    """Say how much better or worse the bits per byte are on a text."""
    change, noise = text.loss_change or 0, " (too little text for an interval)"
    if interval := text.change_interval:
        noise = " (within noise)" if interval.low <= 0 <= interval.high else ""
    amount = "under 0.1%" if abs(change) < 0.0005 else f"{abs(change):.1%}"
    return f"{amount} {'worse' if change > 0 else 'better'} on {text.domain}{noise}"


def describe_vectors(text: BeforeAfter) -> str:
    """Say how close an encoder's vectors are to its base's."""
    cosine, kept = format_cosine(text.cosine or 0), text.neighbours_kept
    neighbours = "" if kept is None else f", and keep {kept:.0%} of their nearest neighbours"
    return (
        f"On {text.domain}, its vectors have a mean cosine of {cosine} to the base's{neighbours}."
    )


def describe_repair(repair: Distillation) -> str:
    """Say how long distillation took, and what it gained."""
    length = f"{pluralize(repair.steps, 'step')} ({format_duration(repair.seconds)})"
    after = "diverged"
    if repair.loss_after is not None:
        after = (
            f"took the loss of quality on validation text from {repair.loss_before:z.2%} to "
            f"{repair.loss_after:z.2%}"
        )
    return f"Distilling for {length} {after}, so it was {'kept' if repair.is_kept else 'undone'}."
