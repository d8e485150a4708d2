"""Comparisons and rankings in the terminal: a few columns, and the verdict."""

from pipelines.results.comparison import ComparedDomain, CompareResult, Measurement
from pipelines.results.ranking import Ranked, RankResult
from pipelines.views.printing import heading, say, table
from pipelines.writing.tables import costs_table, leaders_of, name_of, parity_table, rows_of
from pipelines.writing.text import figure, percent, ranking_setup, split_name
from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.wording import byte_size

_PARITY_COLUMNS = 3


def print_comparison(result: CompareResult) -> None:
    if result.parity_verdict:
        _print_parity(result, result.parity_verdict)
        return
    for domain in result.domains:
        _print_domain(domain, rows_of(result, domain))
    say("Exact is the texts that decode back. Bigram is bits per byte: lower is better.", "dim")
    if any(map(leaders_of, result.domains)):
        say("± is a 95% interval. Places allow for several tests.", "dim")
    _warn_of_lossy(result)


def print_ranking(result: RankResult) -> None:
    text = f"{byte_size(result.scored_bytes)} of {split_name(result.split)}"
    heading(f"Ranking on {result.corpus.name}", text)
    say(ranking_setup(result), "dim")
    table(
        ["Tokenizer", "Place", "Bits/byte", "Behind", "Bigram", "Bytes/token"],
        [
            [
                one.tokenizer,
                str(one.place),
                f"{one.bits_per_byte:.3f}{_reach(one.interval)}",
                _gap(one),
                figure(one.bigram_bits_per_byte, 3),
                figure(one.bytes_per_token, 3),
            ]
            for one in result.results
        ],
    )
    say("")
    table(
        ["Each model", "Steps", "Text", "Tokens", "Epochs", "FLOPs", "Params", "Context"],
        [[*(c.text for c in row[:-1]), f"{row[-1].text} B"] for row in costs_table(result).rows],
    )
    for one in result.excluded:
        say(f"Excluded: {one.tokenizer}. {one.reason}", "yellow")
    say("")
    say(result.verdict)


def _print_domain(domain: ComparedDomain, rows: list[Measurement]) -> None:
    heading(
        f"Tokenizers on {domain.name}", f"{byte_size(rows[0].bytes)} of {split_name(domain.split)}"
    )
    columns = {
        "Tokenizer": [name_of(one) for one in rows],
        "Vocab": [figure(one.vocab_size) for one in rows],
        "Bytes/token": [figure(one.bytes_per_token, 3) for one in rows],
        "Exact": [percent(one.round_trip_rate) for one in rows],
        "Bigram": [figure(one.bigram_bits_per_byte, 3) for one in rows],
    }
    if leaders_of(domain):
        columns["Behind"] = [_gap(one) for one in rows]
        columns["Place"] = [str(one.place or "") for one in rows]
    table(list(columns), list(zip(*columns.values(), strict=True)))
    say(domain.verdict)


def _print_parity(result: CompareResult, verdict: str) -> None:
    first, whole = result.domains[0], parity_table(result)
    heading(
        f"Tokens as a multiple of those for {first.name}",
        f"the same lines of {split_name(first.split)}",
    )
    for start in range(1, len(whole.headers), _PARITY_COLUMNS):
        columns = [0, *range(len(whole.headers))[start : start + _PARITY_COLUMNS]]
        table(
            [whole.headers[column] for column in columns],
            [[row[column].text for column in columns] for row in whole.rows],
        )
        say("")
    say(verdict)
    _warn_of_lossy(result)
    say("--json and --report have every metric for each language.", "dim")


def _warn_of_lossy(result: CompareResult) -> None:
    if not (lossy := [one for one in result.results if one.lossy and one.vocab_size]):
        return
    warning = "A lossy tokenizer can look cheap, since text that it loses costs it few tokens."
    worst = max(lossy, key=lambda one: one.unknown_rate or 0)
    if worst.unknown_rate:
        warning += (
            f" On {worst.domain}, {percent(worst.unknown_rate)} of the tokens of {worst.tokenizer} "
            "are its unknown token."
        )
    say(warning, "yellow")


def _gap(one: Measurement | Ranked) -> str:
    return "" if one.gap is None else f"{one.gap:+.3f}{_reach(one.gap_interval)}"


def _reach(interval: Interval | None) -> str:
    return f" ±{(interval.high - interval.low) / 2:.3f}" if interval else ""
