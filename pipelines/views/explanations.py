"""`explain` in the terminal."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from pipelines.results import explanations as results
from pipelines.stages.explaining.distance import LONGEST_ALIGNED
from pipelines.views.printing import facts, heading, print_aligned, say, table
from pipelines.writing.text import (
    figure,
    harmless,
    in_force,
    kept_and_cut,
    on_one_line,
    percent,
    visible,
)
from tokenizer_training.wording import byte_size, counted

_BAR_CELLS, _LABEL_CELLS = 16, 12
_MOST_EMBEDDED = 12


def print_merges(result: results.MergesResult) -> None:
    whose = f"of {result.tokenizer}, counted on" if result.tokenizer else "learned from"
    heading(f"Merges {whose} {result.corpus}", byte_size(result.counted_bytes))
    table(
        ["Rank", "Left", "Right", "Token", "Count"],
        [
            [str(m.rank), *map(visible, (m.left, m.right, m.left + m.right)), figure(m.count)]
            for m in result.merges
        ],
    )
    heading("Applied to a text", "the earliest merge that fits goes first")
    rows = [("Start", result.start), *((f"Merge {one.rank}", one.tokens) for one in result.steps)]
    if rows[-1][1] != result.tokens:  # As when it takes a word of its vocabulary whole.
        rows.append(("Its own", result.tokens))
    Console().print()
    facts({f"{number}. {name}": _spaced(tokens) for number, (name, tokens) in enumerate(rows)})


def print_windows(result: results.WindowsResult) -> None:
    shape = f"{counted(len(result.inputs), 'row')} of {result.length}, stride {result.stride}"
    heading(f"Windows through {result.tokenizer}", shape)
    say("Each target is the token after its input.", "dim")
    rows = zip(
        result.inputs, result.input_tokens, result.targets, result.target_tokens, strict=True
    )
    for inputs, input_tokens, targets, target_tokens in rows:
        say("")
        facts(
            {
                "Input": f"{inputs}  {_spaced(input_tokens)}",
                "Target": f"{targets}  {_spaced(target_tokens)}",
            }
        )


def print_embeddings(result: results.EmbeddingsResult) -> None:
    heading(f"Embeddings of {result.model}")
    added = f" + position {result.position_shape}" if result.position_shape else ""
    facts(
        {
            "Token table": f"{result.table_shape}, {result.table_parameters:,} parameters",
            "Input": f"token {result.token_shape}{added} → {result.input_shape}",
        }
    )
    if not added:
        say("This model adds no positions here: it brings them in later.", "dim")
    for one in result.tokens[:_MOST_EMBEDDED]:
        heading(visible(one.token), f"id {one.id}, position {one.position}")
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
                f"{visible(n.token)} {n.cosine:.2f}" for n in one.neighbours
            )
        facts(rows)
    if len(result.tokens) > _MOST_EMBEDDED:
        say(f"The first {_MOST_EMBEDDED} tokens; --json has the whole first row.", "dim")


def print_attention(result: results.AttentionResult) -> None:
    heading(f"Attention in {result.model}", f"layer {result.layer}, head {result.head}")
    say("Each row has the percent that its token takes from itself and from those before.", "dim")
    console = Console()
    shown = min(len(result.tokens), max(1, (console.width - _LABEL_CELLS - 4) // 4))
    console.print(Text(" " * (_LABEL_CELLS + 4) + "".join(f"{n:>4}" for n in range(shown)), "dim"))
    for number, (token, weights) in enumerate(
        zip(result.tokens[:shown], result.weights, strict=False)
    ):
        line = Text.assemble((f"{number:>3} ", "dim"), set_cell_size(visible(token), _LABEL_CELLS))
        for weight in weights[: number + 1]:
            red, green = (round(255 - drop * weight**0.5) for drop in (190, 100))
            line.append(f"{100 * weight:>4.0f}", f"black on rgb({red},{green},255)")
        console.print(line)
    if shown < len(result.tokens):
        say(f"The first {shown} of {len(result.tokens)} tokens; --json has all.", "dim")


def print_next(result: results.NextResult) -> None:
    heading(f"After {result.prompt.text[-50:]!r}" if result.prompt.text else "The first token")
    names, forced = [one.settings.preset for one in result.presets], result.forced
    tokens = result.tokens + (
        [forced.token] if forced and forced.token not in result.tokens else []
    )
    table(
        ["Token", "Model", "", *names],
        [
            [
                visible(one.token),
                percent(one.probability),
                _bar(one.probability / tokens[0].probability),
                *(percent(one.presets[name] or None) for name in names),
            ]
            for one in tokens
        ],
    )
    say("")
    facts(
        {
            harmless(one.settings.preset): f"{kept_and_cut(one, result.vocab_size)}\n"
            f"({in_force(one.settings)})"
            for one in result.presets
        }
    )
    if forced:
        heading(
            f"Forcing {visible(forced.token.token)}", f"rank {forced.token.rank:,}, then greedy"
        )
        facts({"Usual": on_one_line(forced.usual_text), "Forced": on_one_line(forced.text)})


def print_distance(result: results.DistanceResult) -> None:
    unit = f"tokens of {result.tokenizer}" if result.tokenizer else "characters"
    heading(f"Distance {result.distance:,}", f"in {harmless(unit)}")
    if result.lossy:
        say("The tokenizer loses some of this text, so a difference may go uncounted.", "yellow")
    if result.steps is None or result.table is None:
        say(f"Past {LONGEST_ALIGNED} in either text, there is no alignment or table.", "dim")
        return
    print_aligned(
        [
            [
                visible(step.source or "*"),
                visible(step.target or "*"),
                "" if step.operation == "keep" else step.operation[0],
            ]
            for step in result.steps
        ]
    )
    say("d deletes, i inserts and s substitutes.\n", "dim")
    rows = [
        ["", "", *map(visible, result.target)],
        *(
            [visible(own), *map(str, row)]
            for own, row in zip(["", *result.source], result.table, strict=True)
        ),
    ]
    widths = [max(map(cell_len, column)) + 1 for column in zip(*rows, strict=True)]
    if sum(widths) > Console().width or len(rows) > 60:
        say("The table is too large for the terminal; --json has it.", "dim")
        return
    for row in rows:
        say("".join(" " * (w - cell_len(cell)) + cell for cell, w in zip(row, widths, strict=True)))


def _spaced(tokens: Sequence[str]) -> str:
    return " ".join(map(visible, tokens))


def _bar(share: float) -> str:
    whole, eighths = divmod(max(1, round(8 * _BAR_CELLS * share)), 8)
    return ("█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()).ljust(_BAR_CELLS, "\u00a0")
