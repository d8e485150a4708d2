"""This benchmark sets `extend` beside other ways to adapt a tokenizer or a model to a domain."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from timeit import repeat
from typing import Any
from unittest.mock import patch

from transformers import PreTrainedTokenizerFast

import subwordlab
from benchmarks.measuring import SUBWORDLAB, measure, median_seconds, print_table, scratch_folder
from pipelines.reporting.progress import show_progress
from pipelines.training import hardware
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.editing.extension import Extender
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import silent
from tokenizer_training.training.algorithms.bpe import BPE
from tokenizer_training.training.train import automatic_size, train_all

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M"
DOMAINS = {
    "Greek": "parallel/ell.txt",
    "Hindi": "parallel/hin.txt",
    "SMILES": "chemistry/hiv.csv",
    "Code": "code/python-stdlib.jsonl",
}
ADDED, BASE_MINUTES = 500, 3.0
TIMED_STEPS, ROUNDS = 16, 3


def texts_of(corpus: Corpus) -> list[str]:
    """Return a corpus as a list of strings."""
    return [chunk.text for chunk in corpus.chunks()]


def as_transformers(base: HFTokenizer) -> Any:
    """Return the same tokenizer for transformers. `AutoTokenizer` drops SmolLM2's digit rule."""
    return PreTrainedTokenizerFast(tokenizer_object=base.backend)


def with_ours(base: HFTokenizer, train: Corpus) -> Any:
    """Extend a tokenizer as `extend` does."""
    return Extender.learn(base, train, ADDED).extend(ADDED).tokenizer.backend


def with_add_tokens(base: HFTokenizer, train: Corpus) -> Any:
    """Train a tokenizer like the base on the text, and add its first tokens that the base lacks."""
    tokenizer: Any = as_transformers(base)
    fresh, known = (
        tokenizer.train_new_from_iterator(texts_of(train), 8000, show_progress=False),
        tokenizer.get_vocab(),
    )
    strings = [
        fresh.decode([i]) for i in range(len(fresh)) if fresh.convert_ids_to_tokens(i) not in known
    ]
    tokenizer.add_tokens([string for string in strings if "\ufffd" not in string][:ADDED])
    return tokenizer.backend_tokenizer


def with_peer(base: HFTokenizer, train: Corpus) -> Any:
    """Extend a tokenizer with the continued BPE training of Purason et al."""
    from tokenizer_extension.extension import extend_tokenizer
    from tokenizer_extension.train_vocab_extension import train_vocab_extension

    tokenizer = as_transformers(base)
    learned = train_vocab_extension(tokenizer, texts_of(train), ADDED)
    return extend_tokenizer(tokenizer, learned["vocab"], learned["merges"], ADDED).backend_tokenizer


def count_tokens(backend: Any, texts: list[str]) -> int:
    """Count the tokens of all the texts."""
    return sum(len(row.ids) for row in backend.encode_batch(texts, add_special_tokens=False))


def tokenizer_rows(base: str, corpora: Path) -> Iterator[list[str]]:
    """Yield how each method does on each domain's held-out text, and on English."""
    methods: dict[str, Callable[[HFTokenizer, Corpus], Any]] = {
        "`extend`": with_ours,
        "`add_tokens`": with_add_tokens,
    }
    if find_spec("tokenizer_extension"):
        methods["tokenizer-extension"] = with_peer
    original, english = load_hf_tokenizer(base), [(corpora / "parallel/eng.txt").read_text("utf-8")]
    for domain, file in DOMAINS.items():
        splits = read_splits([corpora / file], None, None, silent)
        held_out = texts_of(splits.validation) + texts_of(splits.test)
        size, before = len("".join(held_out).encode()), count_tokens(original.backend, held_out)
        yield [domain, "The base", f"{size / before:.3f}", "", "", "", "", ""]
        for name, method in methods.items():
            started = time.perf_counter()
            backend = method(original, splits.train)
            seconds, after = time.perf_counter() - started, count_tokens(backend, held_out)
            new_ids = range(original.vocab_size, backend.get_vocab_size())
            pieces = {i: backend.model.tokenize(backend.id_to_token(i)) for i in new_ids}
            unreachable = sum(
                [piece.id for piece in pieces[i]] != [i]
                for i in new_ids
                if i not in backend.get_added_tokens_decoder()
            )
            decoded = backend.decode_batch([row.ids for row in backend.encode_batch(held_out)])
            on_english = count_tokens(backend, english) / count_tokens(original.backend, english)
            yield [
                "",
                name,
                f"{size / after:.3f}",
                f"{1 - after / before:.1%}",
                f"{on_english - 1:+.2%}",
                str(unreachable),
                "Yes" if decoded == held_out else "No",
                f"{seconds:.1f} s",
            ]


def timing_rows(corpora: Path, scratch: Path) -> Iterator[list[str]]:
    """Yield the time to extend SmolLM2's tokenizer, and the time to train a BPE on that text."""
    for domain in ("Greek", "Hindi"):
        file = corpora / DOMAINS[domain]
        commands = [
            ["extend", SMOLLM2, file, "--tokenizer-only", "--add", ADDED],
            ["train-tokenizers", file, "--algorithm", "bpe"],
        ]
        whole = [
            statistics.median(
                measure(*SUBWORDLAB, *command, "--out", tempfile.mkdtemp(dir=scratch)).seconds
                for _ in range(3)
            )
            for command in commands
        ]
        train = read_splits([file], None, None, silent).train
        algorithm = BPE("lossless", "text", has_marks=domain == "Hindi")
        steps = (
            partial(with_ours, load_hf_tokenizer(SMOLLM2), train),
            partial(train_all, {algorithm: [automatic_size(train.bytes)]}, train, silent),
        )
        alone = [statistics.median(repeat(step, number=1, repeat=7)) for step in steps]
        for what, (ours, bpe) in {"The step alone": alone, "The whole command": whole}.items():
            yield [domain, what, f"{ours:.1f} s", f"{bpe:.1f} s", f"{ours / bpe:.2f}"]


def bits_per_byte(model: object, corpus: Path, split: str, context: int | None = None) -> str:
    """Score a model as `score` does or, given a context, in windows that do not overlap."""
    result = subwordlab.score(str(model), corpus, split=split, context=context, stride=context)
    return f"{result.results[0].bits_per_byte:.3f}"


def save_news(corpora: Path, out: Path) -> Path:
    """Save 200 lines of English news, to measure forgetting on."""
    lines = (corpora / "parallel/eng.txt").read_text("utf-8").splitlines(keepends=True)
    (path := out / "english.txt").write_text("".join(lines[:200]), "utf-8")
    return path


def greek_rows(base: str, corpora: Path, out: Path, minutes: float) -> Iterator[list[str]]:
    """Yield a pretrained model on Greek: as it is, extended, and continued without new tokens."""
    greek, english = corpora / DOMAINS["Greek"], save_news(corpora, out)
    with show_progress() as progress:
        domain, general = subwordlab.extend(
            base,
            greek,
            out=out / "extended",
            add=ADDED,
            general=english,
            minutes=minutes,
            progress=progress,
        ).results
        for name, when in (("The base", "before"), ("`extend`", "after")):
            scores = (f"{getattr(text, f'bits_per_byte_{when}'):.3f}" for text in (domain, general))
            speed = f"{getattr(domain, f'bytes_per_second_{when}'):.0f}"
            if when == "after" and (interval := domain.speed_change_interval):
                speed += f" ({interval.low:+.0%} to {interval.high:+.0%})"
            yield [name, *scores, speed]
    budget, continued = subwordlab.Budget(minutes=minutes), out / "continued"
    with show_progress() as progress:
        subwordlab.continue_pretraining(
            base, greek, out=continued, budget=budget, progress=progress
        )
    scores = (bits_per_byte(continued, *text, 1024) for text in ((greek, "test"), (english, "all")))
    yield ["`pretrain --from`", *scores, "As the base"]


def code_rows(corpora: Path, out: Path, minutes: float, vocab_size: int) -> Iterator[list[str]]:
    """Yield one of our English models on code: as it is, extended, and against a new model."""
    books, code = corpora / "english/books", corpora / DOMAINS["Code"]
    english = corpora / "english/the-verdict.txt"
    models = ("base", books, vocab_size, BASE_MINUTES), ("new", code, "auto", minutes)
    for name, corpus, size, its_minutes in models:
        options = subwordlab.TokenizerOptions(algorithm=["bpe"], vocab_size=[size])
        subwordlab.train_tokenizers(corpus, out=(tokenizer := out / f"{name}-bpe"), options=options)
        budget = subwordlab.Budget(minutes=its_minutes)
        subwordlab.pretrain(corpus, tokenizer=tokenizer, out=out / name, budget=budget)
    subwordlab.extend(out / "base", code, out=out / "extended", general=english, minutes=minutes)
    for name, title in {"base": "The base", "extended": "`extend`", "new": "A new model"}.items():
        texts = (code, "test"), (english, "all")
        yield [title, *(bits_per_byte(out / name, *text) for text in texts)]


def throughput_rows(base: str, corpora: Path, scratch: Path) -> Iterator[list[str]]:
    """Yield the speed of `pretrain --from` in float32 at 256 tokens a step, and by default."""
    greek, validation = corpora / DOMAINS["Greek"], scratch / "validation.txt"
    # So short a run would otherwise spend much of its time on validating.
    validation.write_text("Αυτή είναι η μόνη πρόταση.", "utf-8")
    tokens_per_step: dict[str, int] = {}

    def seconds_per_token(name: str, has_bf16: bool, batch_size: int | None) -> float:
        with (
            patch.object(hardware, "has_bf16_instructions", return_value=has_bf16),
            tempfile.TemporaryDirectory(dir=scratch) as out,
        ):
            result = subwordlab.continue_pretraining(
                base,
                greek,
                out=out,
                steps=TIMED_STEPS,
                batch_size=batch_size,
                validation=str(validation),
            )
        tokens_per_step[name] = result.plan.tokens_per_step
        return 1 / result.tokens_per_second

    settings = {"float32": (False, 1), "The default": (hardware.has_bf16_instructions(), None)}
    timers = {name: partial(seconds_per_token, name, *each) for name, each in settings.items()}
    seconds = median_seconds(timers, ROUNDS)
    for name, own in seconds.items():
        yield [
            name,
            str(tokens_per_step[name]),
            f"{1 / own:.0f}",
            f"{seconds['float32'] / own:.2f}",
        ]


def main() -> None:
    """Print one table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["tokenizers", "timing", "greek", "code", "throughput"])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--base", default=SMOLLM2)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--vocab-size", type=int, default=2048, help="of the English model")
    parser.add_argument("--out", type=Path, help="keep the models here, and resume from there")
    arguments = parser.parse_args()
    with scratch_folder() as scratch:
        corpora, out = arguments.corpora, arguments.out or scratch
        out.mkdir(parents=True, exist_ok=True)
        match arguments.table:
            case "tokenizers":
                headers = ["Text", "Method", "Bytes per token", "Tokens saved", "English tokens"]
                headers += ["Unreachable", "Decodes back", "Time"]
                print_table(headers, tokenizer_rows(arguments.base, corpora))
            case "timing":
                headers = ["Text", "What is timed", "Extending", "Training a BPE", "Ratio"]
                print_table(headers, timing_rows(corpora, scratch))
            case "greek":
                headers = ["Model", "Greek", "English", "Greek bytes generated a second"]
                print_table(headers, greek_rows(arguments.base, corpora, out, arguments.minutes))
            case "code":
                rows = code_rows(corpora, out, arguments.minutes, arguments.vocab_size)
                print_table(["Model", "Code", "English"], rows)
            case "throughput":
                has_bf16 = hardware.has_bf16_instructions()
                print(f"This CPU has {'' if has_bf16 else 'no '}bf16 instructions.")
                headers = ["Settings", "Tokens a step", "Tokens a second", "Ratio"]
                print_table(headers, throughput_rows(arguments.base, corpora, scratch))


if __name__ == "__main__":
    main()
