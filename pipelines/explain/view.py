"""`explain` in the terminal."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from pipelines.explain.result import (
    MAX_ALIGNED_LENGTH,
    AttentionResult,
    Cut,
    DistanceResult,
    EmbeddingsResult,
    MergesResult,
    NextResult,
    WindowsResult,
)
from pipelines.generate.view import describe_settings
from pipelines.reporting.terminal import (
    print_aligned,
    print_facts,
    print_heading,
    print_line,
    print_table,
)
from pipelines.reporting.text import (
    escape_controls,
    format_number,
    on_one_line,
    percent,
    show_whitespace,
)
from tokenizer_training.formatting import format_bytes, pluralize

_BAR_CELLS, _LABEL_CELLS = 16, 12
_MAX_EMBEDDED = 12


def print_merges(result: MergesResult) -> None:
    whose = f"of {result.tokenizer}, counted on" if result.tokenizer else "learned from"
    print_heading(f"Merges {whose} {result.corpus}", format_bytes(result.counted_bytes))
    print_table(
        ["Rank", "Left", "Right", "Token", "Count"],
        [
            [
                str(m.rank),
                *map(show_whitespace, (m.left, m.right, m.left + m.right)),
                format_number(m.count),
            ]
            for m in result.merges
        ],
    )
    print_heading("Applied to a text", "the earliest merge that fits goes first")
    rows = [("Start", result.start), *((f"Merge {one.rank}", one.tokens) for one in result.steps)]
    if rows[-1][1] != result.tokens:  # As when it takes a word of its vocabulary whole.
        rows.append(("Its own", result.tokens))
    Console().print()
    print_facts(
        {f"{number}. {name}": _spaced(tokens) for number, (name, tokens) in enumerate(rows)}
    )


def print_windows(result: WindowsResult) -> None:
    shape = f"{pluralize(len(result.inputs), 'row')} of {result.length}, stride {result.stride}"
    print_heading(f"Windows through {result.tokenizer}", shape)
    print_line("Each target is the token after its input.", "dim")
    rows = zip(
        result.inputs, result.input_tokens, result.targets, result.target_tokens, strict=True
    )
    for inputs, input_tokens, targets, target_tokens in rows:
        print_line("")
        print_facts(
            {
                "Input": f"{inputs}  {_spaced(input_tokens)}",
                "Target": f"{targets}  {_spaced(target_tokens)}",
            }
        )


def print_embeddings(result: EmbeddingsResult) -> None:
    print_heading(f"Embeddings of {result.model}")
    added = f" + position {result.position_shape}" if result.position_shape else ""
    print_facts(
        {
            "Token table": f"{result.table_shape}, {result.table_parameters:,} parameters",
            "Input": f"token {result.token_shape}{added} → {result.input_shape}",
        }
    )
    if not added:
        print_line("This model adds no positions here: it brings them in later.", "dim")
    for one in result.tokens[:_MAX_EMBEDDED]:
        print_heading(show_whitespace(one.token), f"id {one.id}, position {one.position}")
        vectors = {
            "token": one.token_values,
            "+ position": one.position_values,
            "= input": one.input_values,
        }
        rows = {
            name: " ".join(f"{value:+.3f}" for value in values) + " …"
            for name, values in vectors.items()
            if values
        }
        if one.neighbours:
            rows["nearest"] = ", ".join(
                f"{show_whitespace(n.token)} {n.cosine:.2f}" for n in one.neighbours
            )
        print_facts(rows)
    if len(result.tokens) > _MAX_EMBEDDED:
        print_line(f"The first {_MAX_EMBEDDED} tokens; --json has the whole first row.", "dim")


def print_attention(result: AttentionResult) -> None:
    print_heading(f"Attention in {result.model}", f"layer {result.layer}, head {result.head}")
    print_line(
        "Each row has the percent that its token takes from itself and from those before.", "dim"
    )
    console = Console()
    shown = min(len(result.tokens), max(1, (console.width - _LABEL_CELLS - 4) // 4))
    console.print(Text(" " * (_LABEL_CELLS + 4) + "".join(f"{n:>4}" for n in range(shown)), "dim"))
    for number, (token, weights) in enumerate(
        zip(result.tokens[:shown], result.weights, strict=False)
    ):
        line = Text.assemble(
            (f"{number:>3} ", "dim"), set_cell_size(show_whitespace(token), _LABEL_CELLS)
        )
        for weight in weights[: number + 1]:
            red, green = (round(255 - drop * weight**0.5) for drop in (190, 100))
            line.append(f"{100 * weight:>4.0f}", f"black on rgb({red},{green},255)")
        console.print(line)
    if shown < len(result.tokens):
        print_line(f"The first {shown} of {len(result.tokens)} tokens; --json has all.", "dim")


def print_next(result: NextResult) -> None:
    print_heading(
        f"After {result.prompt.text[-50:]!r}" if result.prompt.text else "The first token"
    )
    names, forced = [one.settings.preset for one in result.presets], result.forced
    tokens = result.tokens + (
        [forced.token] if forced and forced.token not in result.tokens else []
    )
    print_table(
        ["Token", "Model", "", *names],
        [
            [
                show_whitespace(one.token),
                percent(one.probability),
                _bar(one.probability / tokens[0].probability),
                *(percent(one.presets[name] or None) for name in names),
            ]
            for one in tokens
        ],
    )
    print_line("")
    print_facts(
        {
            escape_controls(one.settings.preset): f"{describe_cut(one, result.vocab_size)}\n"
            f"({describe_settings(one.settings)})"
            for one in result.presets
        }
    )
    if forced:
        print_heading(
            f"Forcing {show_whitespace(forced.token.token)}",
            f"rank {forced.token.rank:,}, then greedy",
        )
        print_facts({"Usual": on_one_line(forced.usual_text), "Forced": on_one_line(forced.text)})


def print_distance(result: DistanceResult) -> None:
    unit = f"tokens of {result.tokenizer}" if result.tokenizer else "characters"
    print_heading(f"Distance {result.distance:,}", f"in {escape_controls(unit)}")
    if result.lossy:
        print_line(
            "The tokenizer loses some of this text, so a difference may go uncounted.", "yellow"
        )
    if result.steps is None or result.table is None:
        print_line(
            f"Past {MAX_ALIGNED_LENGTH} in either text, there is no alignment or table.", "dim"
        )
        return
    print_aligned(
        [
            [
                show_whitespace(step.source or "*"),
                show_whitespace(step.target or "*"),
                "" if step.operation == "keep" else step.operation[0],
            ]
            for step in result.steps
        ]
    )
    print_line("d deletes, i inserts and s substitutes.\n", "dim")
    rows = [
        ["", "", *map(show_whitespace, result.target)],
        *(
            [show_whitespace(own), *map(str, row)]
            for own, row in zip(["", *result.source], result.table, strict=True)
        ),
    ]
    widths = [max(map(cell_len, column)) + 1 for column in zip(*rows, strict=True)]
    if sum(widths) > Console().width or len(rows) > 60:
        print_line("The table is too large for the terminal; --json has it.", "dim")
        return
    for row in rows:
        print_line(
            "".join(" " * (w - cell_len(cell)) + cell for cell, w in zip(row, widths, strict=True))
        )


def _spaced(tokens: Sequence[str]) -> str:
    return " ".join(map(show_whitespace, tokens))


def _bar(share: float) -> str:
    whole, eighths = divmod(max(1, round(8 * _BAR_CELLS * share)), 8)
    return ("█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()).ljust(_BAR_CELLS, "\u00a0")


def describe_cut(cut: Cut, vocab_size: int) -> str:
    kept = f"keeps {cut.kept_tokens:,} of {pluralize(vocab_size, 'token')}"
    return f"{kept}, and cuts {percent(cut.cut_probability)} of the probability"
