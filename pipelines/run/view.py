"""Show a run, in the terminal and as an HTML report."""

from rich.table import Table
from rich.text import Text

from pipelines.check import view as check_view
from pipelines.choosing.view import print_answer
from pipelines.compare import view as compare_view
from pipelines.generate.view import MOLECULE_TERMS
from pipelines.outputs import REPORT_FILE
from pipelines.pretrain.view import model_summary
from pipelines.push.view import describe_push
from pipelines.rank import view as rank_view
from pipelines.reporting import tables, terminal
from pipelines.reporting.blocks import print_blocks
from pipelines.reporting.mix import mix_table
from pipelines.reporting.report import Report
from pipelines.reporting.terminal import Console, print_heading, print_line, print_tables
from pipelines.reporting.text import format_percent, on_one_line
from pipelines.run.result import LargerModel, PushedRun, RunResult
from pipelines.score.view import corpus_scores_table, describe_score
from tokenizer_training.formatting import abbreviate

NO_OTHER_DOMAIN = "No other domain was measured. To add one, use --also LABEL=CORPUS."


def print_run(result: RunResult) -> None:
    """Print a summary of each stage, then the answer and the commands to try next."""
    folder = result.folder
    compare_view.print_comparison(result.comparison)
    if len(result.comparison.domains) == 1:
        print_line(NO_OTHER_DOMAIN, "dim")
    if result.ranking:
        rank_view.print_places(result.ranking)
    print_blocks(model_summary(result.pretraining))
    score = result.score.results[0]
    for sentence in describe_score(score):
        print_line(sentence, "yellow" if sentence == score.reason else "")
    print_tables(*run_mix_tables(result))
    print_heading("Samples")
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", min_width=8)
    grid.add_column(no_wrap=True, overflow="ellipsis", max_width=max(20, Console().width - 12))
    for sample in result.generation.samples:
        line = Text.assemble((on_one_line(sample.prompt), "bold"), on_one_line(sample.text))
        grid.add_row(Text(sample.preset), line)
    Console().print(grid)
    print_tables(*molecule_tables(result))
    check_view.print_problems(result.findings, str(folder))
    print_answer(result)
    if result.plan_for:
        print_heading("For a larger model")
        print_line(describe_larger_model(result.plan_for))
    terminal.print_reports([folder / REPORT_FILE])
    if isinstance(result, PushedRun):
        print_blocks(describe_push(result.push))
        return
    prompt = result.generation.prompts[0].text
    prompt = prompt if prompt.isprintable() and not prompt.startswith("-") else "Any text"
    show = ["show", prompt, "-t", str(folder / "tokenizers")]
    terminal.print_next_steps(
        [show, ["generate", str(folder / "model"), prompt, "--preset", "creative"]]
    )


def describe_larger_model(model: LargerModel) -> str:
    """Say what the scaling law gives for `--plan-for`, and how much of that the corpus fills."""
    parameters = abbreviate(model.parameters).replace("G", "B")
    size = float(f"{model.published_vocab_size:.2g}")
    sentences = [
        f"For {parameters} parameters without embeddings, a scaling law ({model.source}) gives "
        f"about {size:,.0f} tokens. That is published for English web text, and not measured here."
    ]
    if model.is_extrapolated:
        sentences.append("The law was not fitted on models of this size.")
    if model.filled_vocab_size >= model.published_vocab_size:
        sentences.append("This corpus has enough text to fill that vocabulary.")
    else:
        sentences.append(
            f"This corpus has enough text to fill about {model.filled_vocab_size:,}: past that, "
            f"each new token occurs fewer than {model.min_count:,} times."
        )
    return " ".join(sentences)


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
    """Return the tables of a mix: what the tokenizers and the model got, and the model's scores."""
    mixes = {"tokenizers": result.tokenizers[0].mix, "model": result.pretraining.mix}
    shown = [mix_table(mix, f"Training mix of the {name}") for name, mix in mixes.items() if mix]
    by_corpus = result.score.results[1:]
    return [*shown, corpus_scores_table(by_corpus)] if by_corpus else shown


REPORT = Report("run/report.html")
