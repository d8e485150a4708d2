"""Show a run, in the terminal and as an HTML report."""

from collections.abc import Callable, Sequence

from pipelines.check.result import problems
from pipelines.choosing.answer import format_parameters, format_roughly
from pipelines.choosing.view import describe_planned_size
from pipelines.generate.view import MOLECULE_TERMS
from pipelines.outputs import MODEL_FOLDER, REPORT_FILE, TOKENIZERS_FOLDER
from pipelines.push.view import describe_push
from pipelines.reporting import tables
from pipelines.reporting.blocks import print_blocks
from pipelines.reporting.mix import mix_table
from pipelines.reporting.report import Report
from pipelines.reporting.terminal import format_command, print_heading, print_line, print_verdict
from pipelines.reporting.text import format_percent
from pipelines.run.result import PushedRun, RunResult
from pipelines.score.view import corpus_scores_table
from pipelines.train_tokenizers.result import Parity
from pipelines.train_tokenizers.view import parity_table
from tokenizer_training.formatting import join_names

NO_OTHER_DOMAIN = "No other domain was measured. To add one, use --also LABEL=CORPUS."


def print_run(result: RunResult, command_for: Callable[[str], Sequence[str]]) -> None:
    """Print the answer, and where the rest is. `command_for` plans for a model of a given size."""
    folder, model = result.folder, result.folder / MODEL_FOLDER
    print_verdict(result.search.answer)
    print_line(result.chosen_because, "dim")
    if result.larger_models:
        print_heading("For a larger model", "extrapolated")
        print_line(f"{'Model':6}{'Vocabulary':>12}{'Corpus needed':>15}  To train it", "dim")
    for plan in result.larger_models:
        size = format_parameters(plan.parameters)
        command = format_command(command_for(size))
        vocabulary, needed = describe_planned_size(plan), format_roughly(plan.needed_bytes)
        print_line(f"{size:6}{vocabulary:>12}{needed:>15}  {command}", wrap=False)
    facts = {
        "Tokenizer": str(folder / TOKENIZERS_FOLDER / result.chosen_tokenizer),
        "Report": str(folder / REPORT_FILE),
    }
    if saved := result.search.saved_by_superbpe:  # The answer has no line to spare.
        facts["Report"] += f" (lists superbpe: {saved:.0%} fewer tokens, quality not measured)"
    if parity := _chosen_parity(result):
        facts["Parity"] = (
            f"The dearest language costs {parity.cost_ratio:.2f} times the cheapest, against "
            f"{parity.plain_bpe_cost_ratio:.2f} with plain BPE."
        )
    if found := join_names(finding.check for finding in problems(result.findings)):
        facts["Warnings"] = f"{found}. The report explains them."
    if not result.plan_for:
        facts["Try next"] = format_command(["generate", str(model), "--preset", "creative"])
    print_line("")
    for name, value in facts.items():
        print_line(f"{name:11}{value}", wrap=False)
    if isinstance(result, PushedRun):
        print_blocks(describe_push(result.push))


def _chosen_parity(result: RunResult) -> Parity | None:
    return next(t.parity for t in result.tokenizers if t.tokenizer == result.chosen_tokenizer)


def molecule_tables(result: RunResult) -> list[tables.Table]:
    """Return a table of how good each preset's molecules are, if that was measured."""
    if not result.molecules:
        return []
    rows = [
        [
            tables.Cell(preset),
            *(tables.number_cell(getattr(metrics, key), format_percent) for key in MOLECULE_TERMS),
        ]
        for preset, metrics in result.molecules.items()
    ]
    note = "RDKit checked samples from an empty prompt. A novel one is not in the training text."
    return [tables.Table("Generated molecules", ["Preset", *MOLECULE_TERMS.values()], rows, note)]


def run_mix_tables(result: RunResult) -> list[tables.Table]:
    """Return what the tokenizers and the model got of a mix, their scores, and any parity."""
    mixes = {"tokenizers": result.tokenizers[0].mix, "model": result.pretraining.mix}
    shown = [mix_table(mix, f"Training mix of the {name}") for name, mix in mixes.items() if mix]
    if parity := _chosen_parity(result):
        shown.append(parity_table(result.chosen_tokenizer, parity))
    by_corpus = result.score.results[1:]
    return [*shown, corpus_scores_table(by_corpus)] if by_corpus else shown


REPORT = Report("run/report.html")
