"""This benchmark checks `rank` against chance, against `bytes` and against a longer run.

python -m benchmarks.ranking itself CORPUS
python -m benchmarks.ranking domains CORPORA OUT
"""

import json
from dataclasses import replace
from itertools import combinations
from operator import attrgetter
from pathlib import Path

import msgspec
from cyclopts import App

import subwordlab
from benchmarks.measuring import SUBWORDLAB, measure, print_table, scratch_folder
from model_configs import load_sizes
from pipelines.rank.result import Ranked, RankResult

DOMAINS = {
    "English": "english/books",
    "Code": "code/python-stdlib.jsonl",
    "Chinese": "chinese/sanguo-yanyi.txt",
    "SMILES": "chemistry/hiv.csv",
    "DNA": "dna/ecoli-536.fna",
    "Finance": "finance/banking77-train.csv",
}
GPT2 = "openai-community/gpt2"
VOCAB_SIZE = 2048
LONGER_FLOPS_FACTOR, LONGER_MODEL_SIZE = 6, "tiny"
app = App(help=__doc__)


@app.command
def itself(corpus: Path, copies: int = 4, minutes: float = 3.5) -> None:
    """Rank copies of one BPE tokenizer, each with three seeds of its own, and `bytes`."""
    with scratch_folder() as folder:
        options = subwordlab.TokenizerOptions(algorithm=["bpe"], vocab_size=[VOCAB_SIZE])
        subwordlab.train_tokenizers(corpus, out=folder / "tokenizers", options=options)
        tokenizers = {
            f"BPE, set {number}": folder / "tokenizers" for number in range(1, copies + 1)
        }
        result = subwordlab.rank(
            corpus,
            tokenizers=tokenizers | {"bytes": "bytes"},
            out=folder / "rank",
            options=subwordlab.RankOptions(minutes=minutes),
        )
    print_table(
        ["Tokenizer", "Steps", "Bits per byte", "Each seed", "p", "Place"],
        (
            [
                ranked.tokenizer,
                ranked.steps,
                f"{ranked.bits_per_byte:.3f}",
                ", ".join(f"{run.bits_per_byte:.3f}" for run in ranked.runs),
                "" if ranked.p_value is None else f"{ranked.p_value:.2g}",
                ranked.place,
            ]
            for ranked in result.results
        ),
    )


@app.command
def domains(corpora: Path, out: Path, long_seeds: int = 2) -> None:
    """Check compression, the bigram and a default `rank` against a longer `rank`, on six domains.

    It trains three algorithms at 2,048 tokens, takes over an hour, and resumes from `out`.
    """
    default, seconds, longer = {}, {}, {}
    for domain, path in DOMAINS.items():
        default[domain], seconds[domain] = _rank_by_default(corpora / path, out / domain.lower())
    for domain, path in DOMAINS.items():
        folder = out / domain.lower()
        longer[domain] = _rank_for_longer(corpora / path, folder, default[domain], long_seeds)
    rows, orders = [], []
    for domain, path in DOMAINS.items():
        tokenizers = [out / domain.lower() / "tokenizers", f"GPT-2={GPT2}"]
        measurements = subwordlab.compare(corpora / path, tokenizers=tokenizers).results
        rankings = [
            {ranked.tokenizer: ranked for ranked in result.results}
            for result in (default[domain], longer[domain])
        ]
        for measurement in measurements:
            rows.append(
                [
                    domain,
                    measurement.tokenizer,
                    f"{measurement.bytes_per_token:.3f}",
                    f"{measurement.bigram_bits_per_byte:.3f}",
                    *(_score_cell(ranking.get(measurement.tokenizer)) for ranking in rankings),
                ]
            )
        trained = [row for row in measurements if row.tokenizer in rankings[0]]
        orders.append(
            [
                [row.tokenizer for row in sorted(trained, key=attrgetter("tokens"))],
                [row.tokenizer for row in sorted(trained, key=attrgetter("bigram_bits_per_byte"))],
                *map(list, rankings),
            ]
        )
    headers = ["Domain", "Tokenizer", "Bytes per token", "Bigram", "Default `rank`", "Longer"]
    print_table(headers, rows)
    print_table(
        ["Measure", "Same order", "Same first", "Pairs in the same order"],
        (
            [title, *_agreement_cells([(order[column], order[-1]) for order in orders])]
            for column, title in enumerate(["Compression", "Bigram", "Default `rank`"])
        ),
    )
    print_table(
        ["Domain", "Default: seconds", "Model", "Preliminary", "Longer: model", "Preliminary"],
        (
            [
                domain,
                f"{seconds[domain]:.0f}",
                *_plan_cells(default[domain]),
                *_plan_cells(longer[domain]),
            ]
            for domain in DOMAINS
        ),
    )


def _rank_by_default(corpus: Path, out: Path) -> tuple[RankResult, float]:
    """Return the result of `rank` with its default options, and the seconds that it took."""
    options = subwordlab.TokenizerOptions(vocab_size=[VOCAB_SIZE])
    subwordlab.train_tokenizers(corpus, out=out / "tokenizers", options=options)
    if not (seconds_file := out / "seconds.json").exists():
        usage = measure(
            *SUBWORDLAB, "rank", corpus, "-t", out / "tokenizers", "--out", out / "rank"
        )
        seconds_file.write_text(json.dumps(usage.seconds))
    result = msgspec.json.decode((out / "rank/results.json").read_bytes(), type=RankResult)
    return result, json.loads(seconds_file.read_text())


def _rank_for_longer(corpus: Path, out: Path, default: RankResult, seeds: int) -> RankResult:
    size = load_sizes()[LONGER_MODEL_SIZE]
    plan = replace(default.plan, layers=size.layers, width=size.width)
    steps = round(LONGER_FLOPS_FACTOR * default.results[0].flops / plan.flops_per_step(VOCAB_SIZE))
    return subwordlab.rank(
        corpus,
        tokenizers=out / "tokenizers",
        out=out / "long",
        options=subwordlab.RankOptions(steps=steps, seeds=seeds),
        model=subwordlab.ModelOptions(size=LONGER_MODEL_SIZE, context=default.plan.context),
    )


def _score_cell(ranked: Ranked | None) -> str:
    return f"{ranked.bits_per_byte:.3f} ({ranked.place})" if ranked else ""


def _agreement_cells(orders: list[tuple[list[str], list[str]]]) -> list[str]:
    """Count how often a predicted order matches the reference: in full, at the top, by pair."""
    same_order = [predicted == reference for predicted, reference in orders]
    same_first = [predicted[0] == reference[0] for predicted, reference in orders]
    same_pair = [
        pair in combinations(reference, 2)
        for predicted, reference in orders
        for pair in combinations(predicted, 2)
    ]
    return [f"{sum(matches)} of {len(matches)}" for matches in (same_order, same_first, same_pair)]


def _plan_cells(result: RankResult) -> list[str]:
    return [
        f"`{result.plan.size}`, {result.plan.steps:,} steps",
        "Yes" if result.is_screen else "No",
    ]


if __name__ == "__main__":
    app()
