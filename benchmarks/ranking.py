"""Whether `rank` can be trusted: against chance, against `bytes`, and against a longer run.

python -m benchmarks.ranking itself CORPUS
python -m benchmarks.ranking domains CORPORA OUT
"""

import json
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import msgspec
from cyclopts import App

import subwordlab
from benchmarks.measuring import SUBWORDLAB, measure, print_table, scratch_folder
from model_configs import load_sizes
from pipelines.gpt.training.plan import flops_per_step
from pipelines.rank.result import RankResult

DOMAINS = {
    "English": "english/books",
    "Code": "code/python-stdlib.jsonl",
    "Chinese": "chinese/sanguo-yanyi.txt",
    "SMILES": "chemistry/hiv.csv",
    "DNA": "dna/ecoli-536.fna",
    "Finance": "finance/banking77-train.csv",
}
GPT2 = "openai-community/gpt2"
LONGER, LONG_SIZE = 6, "tiny"
app = App(help=__doc__)


@app.command
def itself(corpus: Path, copies: int = 4, minutes: float = 3.5) -> None:
    """One BPE of 2,048 under several sets of three seeds, and `bytes`."""
    with scratch_folder() as folder:
        options = subwordlab.TokenizerOptions(algorithm=["bpe"], vocab_size=[2048])
        subwordlab.train_tokenizers(corpus, out=folder / "tokenizers", options=options)
        tokenizers = {f"BPE, set {n}": folder / "tokenizers" for n in range(1, copies + 1)}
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
                one.tokenizer,
                one.steps,
                f"{one.bits_per_byte:.3f}",
                ", ".join(f"{seed.bits_per_byte:.3f}" for seed in one.runs),
                "" if one.p_value is None else f"{one.p_value:.2g}",
                one.place,
            ]
            for one in result.results
        ),
    )


@app.command
def domains(corpora: Path, out: Path, long_seeds: int = 2) -> None:
    """Three algorithms at 2,048 on six domains. It takes an hour, and goes on from `out`."""
    short = {name: _default(corpora / path, out / name.lower()) for name, path in DOMAINS.items()}
    long = {
        name: _longer(corpora / path, out / name.lower(), short[name][0], long_seeds)
        for name, path in DOMAINS.items()
    }
    rows, orders = [], []
    for name, path in DOMAINS.items():
        tokenizers = [out / name.lower() / "tokenizers", f"GPT-2={GPT2}"]
        measured = subwordlab.compare(corpora / path, tokenizers=tokenizers).results
        ranked = [{r.tokenizer: r for r in one.results} for one in (short[name][0], long[name])]
        for one in measured:
            models = [found.get(one.tokenizer) for found in ranked]
            rows.append(
                [
                    name,
                    one.tokenizer,
                    f"{one.bytes_per_token:.3f}",
                    f"{one.bigram_bits_per_byte:.3f}",
                    *(f"{m.bits_per_byte:.3f} ({m.place})" if m else "" for m in models),
                ]
            )
        ours = [one for one in measured if one.tokenizer in ranked[0]]
        orders.append(
            [
                [one.tokenizer for one in sorted(ours, key=lambda one: one.tokens)],
                [one.tokenizer for one in sorted(ours, key=lambda one: one.bigram_bits_per_byte)],
                *map(list, ranked),
            ]
        )
    headers = ["Domain", "Tokenizer", "Bytes a token", "Bigram", "Default `rank`", "Longer"]
    print_table(headers, rows)
    print_table(
        ["Measure", "Same order", "Same first", "Pairs in the same order"],
        (
            [title, *_agreement([(one[column], one[-1]) for one in orders])]
            for column, title in enumerate(["Compression", "Bigram", "Default `rank`"])
        ),
    )
    print_table(
        ["Domain", "Default: seconds", "Model", "Is a screen", "Longer: model", "Is a screen"],
        (
            [name, f"{short[name][1]:.0f}", *_plan(short[name][0]), *_plan(long[name])]
            for name in DOMAINS
        ),
    )


def _default(corpus: Path, out: Path) -> tuple[RankResult, float]:
    options = subwordlab.TokenizerOptions(vocab_size=[2048])
    subwordlab.train_tokenizers(corpus, out=out / "tokenizers", options=options)
    if not (timed := out / "seconds.json").exists():
        usage = measure(
            *SUBWORDLAB, "rank", corpus, "-t", out / "tokenizers", "--out", out / "rank"
        )
        timed.write_text(json.dumps(usage.seconds))
    result = msgspec.json.decode((out / "rank/results.json").read_bytes(), type=RankResult)
    return result, json.loads(timed.read_text())


def _longer(corpus: Path, out: Path, default: RankResult, seeds: int) -> RankResult:
    size = load_sizes()[LONG_SIZE]
    shape = replace(default.plan, layers=size.layers, width=size.width)
    steps = round(LONGER * default.results[0].flops / flops_per_step(shape, 2048))
    return subwordlab.rank(
        corpus,
        tokenizers=out / "tokenizers",
        out=out / "long",
        options=subwordlab.RankOptions(steps=steps, seeds=seeds),
        model=subwordlab.ModelOptions(size=LONG_SIZE, context=default.plan.context),
    )


def _agreement(orders: list[tuple[list[str], list[str]]]) -> list[str]:
    pairs = [
        pair in combinations(true, 2) for guess, true in orders for pair in combinations(guess, 2)
    ]
    whole = [guess == true for guess, true in orders]
    firsts = [guess[0] == true[0] for guess, true in orders]
    return [f"{sum(found)} of {len(found)}" for found in (whole, firsts, pairs)]


def _plan(result: RankResult) -> list[str]:
    return [
        f"`{result.plan.size}`, {result.plan.steps:,} steps",
        "Yes" if result.is_screen else "No",
    ]


if __name__ == "__main__":
    app()
