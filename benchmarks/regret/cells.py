"""A cell of the grid is one tokenizer, pretrained on with a final model's budget and scored."""

import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import subwordlab
from benchmarks.measuring import SUBWORDLAB
from pipelines.training.plan import TokenEstimate
from pipelines.training.planner import make_plan
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.progress import Progress


class BenchmarkCorpus(NamedTuple):
    """This is a corpus of the grid, with the tokenizer that it gets without a search."""

    path: str
    default_vocab_size: int
    default_profile: str


CORPORA = {
    "novels": BenchmarkCorpus("english/books", 8192, "text"),
    "hindi": BenchmarkCorpus("parallel/hin.txt", 2048, "text"),
    "smiles": BenchmarkCorpus("chemistry/hiv.csv", 2048, "smiles"),
    "dna": BenchmarkCorpus("dna/ecoli-536.fna", 4096, "dna"),
    "code": BenchmarkCorpus("code/python-stdlib.jsonl", 2048, "code"),
    "chinese": BenchmarkCorpus("chinese/sanguo-yanyi.txt", 2048, "cjk"),
    "proteins": BenchmarkCorpus("protein/uniprot-sample.fasta", 1024, "protein"),
    "finance": BenchmarkCorpus("finance/banking77-train.csv", 2048, "text"),
}
OTHER_CORPORA = {
    "go": BenchmarkCorpus("large/go-compiler.txt", 8192, "code"),
    "tox21": BenchmarkCorpus("molecules/tox21.csv", 1024, "smiles"),
    "lipophilicity": BenchmarkCorpus("molecules/Lipophilicity.csv", 1024, "smiles"),
}
TERAFLOPS = {5: 14, 1.5: 6}
"""For each `--minutes`, about what the final model gets after the search, on 2 cores."""
LONG_TERAFLOPS = {"novels": 49, "go": 26, "dna": 23}
"""A hundred times what one of the search's models gets with `--minutes 5`, on 2 slow cores."""


@dataclass(frozen=True)
class Cell:
    """A cell names a corpus, a budget and a tokenizer."""

    corpus: str
    teraflops: float
    algorithm: str
    vocab_size: int
    profile: str
    digits: str = ""
    size: str = ""
    """The model's size. Without one, the budget chooses it, and its head is tied."""
    bits_per_byte: float | None = None

    @property
    def name(self) -> str:
        """The tokenizer's name, as `run` would give it."""
        profile = (
            self.profile != (CORPORA | OTHER_CORPORA)[self.corpus].default_profile and self.profile
        )
        parts = self.algorithm, self.vocab_size, profile, self.digits and f"digits-{self.digits}"
        return "-".join(str(part) for part in parts if part)

    def unscored(self) -> "Cell":
        """Return the same cell without its score."""
        return replace(self, bits_per_byte=None)


def corpus_path(corpora: Path, name: str) -> Path:
    """Return where one of the grid's corpora is."""
    return (corpora / (CORPORA | OTHER_CORPORA)[name].path).absolute()


def train_cell(corpora: Path, cell: Cell, progress: Progress) -> float:
    """Train the cell's tokenizer and model, and return the bits per byte on the test split."""
    from pipelines.training.hardware import detect_machine

    corpus = corpus_path(corpora, cell.corpus)
    with tempfile.TemporaryDirectory() as scratch:
        tokenizers, model = Path(scratch, "tokenizers"), Path(scratch, "model")
        command = [*SUBWORDLAB, "train-tokenizers", corpus, "--out", tokenizers]
        command += ["--algorithm", cell.algorithm, "--vocab-size", str(cell.vocab_size or "auto")]
        command += ["--profile", cell.profile, *(["--digits", cell.digits] if cell.digits else [])]
        subprocess.run(command, capture_output=True, check=True)
        train = read_splits([corpus], None, None, progress, None).train
        estimate = TokenEstimate.of(train, load_hf_tokenizer(tokenizers))
        options = subwordlab.ModelOptions(size=cell.size or "auto", untied_head=bool(cell.size))
        # This is the plan of a budget in minutes, with FLOPs in place of the clock.
        plan = make_plan(
            options,
            subwordlab.Budget(),
            estimate,
            detect_machine(1),
            lambda draft: draft.total_flops_per_step(estimate.vocab_size),
            lambda: cell.teraflops * 1e12,
        )
        subwordlab.pretrain(
            corpus,
            tokenizer=tokenizers,
            out=model,
            model=replace(options, size=plan.size, context=plan.context),
            budget=subwordlab.Budget(steps=plan.steps),
        )
        bits_per_byte = subwordlab.score(model, corpus, count_eos=True).results[0].bits_per_byte
    assert bits_per_byte is not None
    return bits_per_byte
