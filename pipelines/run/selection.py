"""This module is a run's first stage: it trains tokenizers, chooses one, and compares them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pipelines.compare.result import CompareResult
from pipelines.outputs import TOKENIZERS_FOLDER
from pipelines.run.candidates import Candidate, Choice, RunSetup, default_candidate
from pipelines.run.choice import choose_among
from pipelines.run.earlier import release_1_method
from pipelines.run.search.steps import Search
from pipelines.train_tokenizers.api import OUTPUT_KIND, train_tokenizers_on_splits
from pipelines.train_tokenizers.result import TrainedTokenizer
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note


@dataclass(frozen=True)
class Selection:
    """A selection has the tokenizers that were saved, their comparison, and the choice."""

    saved: list[TrainedTokenizer]
    """Those that were asked for, and then the search's winner if it is another."""
    comparison: CompareResult
    choice: Choice
    chosen: HFTokenizer
    default: Candidate


def select_tokenizer(
    setup: RunSetup, choose_by: str, compare: Callable[[Sequence[HFTokenizer]], CompareResult]
) -> Selection:
    """Train the tokenizers that were asked for, and choose by a search or among them alone."""
    output = setup.output.child(TOKENIZERS_FOLDER, OUTPUT_KIND)
    folder, seed = output.path, setup.request.seed
    saved = train_tokenizers_on_splits(
        setup.splits, output, setup.options, seed, setup.progress
    ).tokenizers
    tokenizers = {row.tokenizer: load_hf_tokenizer(folder / row.tokenizer) for row in saved}
    asked = [Candidate.of(tokenizers[row.tokenizer], row, setup.options) for row in saved]

    if (method := _choice_method(choose_by, setup, asked)) == "auto":
        choice = (search := Search(setup)).choose(asked)
        if (name := choice.tokenizer) not in tokenizers:
            saved = [*saved, search.save(choice.measured[name].candidate)]
            tokenizers[name] = load_hf_tokenizer(folder / name)
        comparison = compare([*tokenizers.values()])
    else:
        comparison = compare([*tokenizers.values()])
        choice = choose_among(method, setup, asked, comparison.rows_of(comparison.domains[0]))
    chosen = tokenizers[choice.tokenizer]
    return Selection(saved, comparison, choice, chosen, default_candidate(asked))


def _choice_method(choose_by: str, setup: RunSetup, asked: Sequence[Candidate]) -> str:
    """Return `choose_by`, unless that is `auto` and there is nothing that a search may change."""
    if choose_by != "auto":
        return choose_by
    if all(candidate.tokenizer.is_lossy_by_design for candidate in asked):
        return "bigram"
    if not setup.output.overwrite and (method := release_1_method(setup, asked)):
        message = (
            "This run was begun without a search, so it goes on without one. To search, choose "
            "another --out, or add --overwrite."
        )
        setup.progress(Note(message))
        return method
    return "auto"
