"""Add a run's comparison and score to the cards of its tokenizers and its model."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from pipelines.choosing.result import ChoiceResult
from pipelines.choosing.view import candidates_table
from pipelines.compare.view import describe_eval_text, summary_table
from pipelines.outputs import RESULTS_FILE, find_run
from pipelines.pretrain.card import model_card
from pipelines.rank.view import describe_setup, places_table
from pipelines.reporting.redaction import LABELS_KEY, redact
from pipelines.reporting.tables import markdown_paragraph, markdown_section, markdown_table
from pipelines.train_tokenizers.card import tokenizer_card
from pipelines.train_tokenizers.result import TrainedTokenizer
from pipelines.training.result import PretrainResult
from tokenizer_training.store.provenance import Provenance
from tokenizer_training.store.upgrade import upgrade_run_results


def folder_card(provenance: Provenance, folder: Path, run: ChoiceResult | None) -> str:
    """Return the card of a tokenizer or a model, with what its `run` found, if it has one."""
    choice = list(_choice_blocks(run)) if run else []
    if provenance.kind == "model":
        return model_card(provenance, folder, run.score.results[0] if run else None, choice)
    return tokenizer_card(provenance, folder, choice)


def rebuild_card(provenance: Provenance, folder: Path) -> str:
    """Make a card again from a public provenance, with its run's results if those describe it."""
    with suppress(OSError, KeyError, msgspec.DecodeError):
        if run_folder := find_run(folder):
            stored = msgspec.json.decode((run_folder / RESULTS_FILE).read_bytes(), type=dict)
            run = msgspec.convert(upgrade_run_results(stored), ChoiceResult)
            run = redact(run, provenance.result[LABELS_KEY])
            result_type = PretrainResult if provenance.kind == "model" else TrainedTokenizer
            saved = msgspec.convert(provenance.result, result_type)
            # The folder may have been trained again since the run.
            if saved in (run.pretraining, *run.tokenizers):
                return folder_card(provenance, folder, run)
    return folder_card(provenance, folder, None)


def _choice_blocks(run: ChoiceResult) -> Iterator[str]:
    yield markdown_paragraph(" ".join([*run.search.answer, run.chosen_because]))
    if len(run.search.candidates) > 1:
        yield from markdown_section(table := candidates_table(run), "###")
        yield markdown_paragraph(table.note)
    if ranking := run.ranking:
        yield "### Ranked by small models"
        yield markdown_table(places_table(ranking))
        yield markdown_paragraph(describe_setup(ranking))
    for domain in run.comparison.domains:
        yield f"### {markdown_paragraph(f'Compared on {domain.name}')}"
        yield markdown_table(summary_table(run.comparison, domain, chosen=run.chosen_tokenizer))
        yield markdown_paragraph(describe_eval_text(run.comparison, domain))
    note = "Fewer bits per byte are better. The ranges in brackets are 95% confidence intervals."
    if any(len(domain.sizes) > 1 for domain in run.comparison.domains):
        note += f" Embedding parameters are for a model of width {run.comparison.options.width:,}."
    yield note
