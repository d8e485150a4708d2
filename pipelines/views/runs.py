"""A whole run in the terminal."""

from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from pipelines.results.runs import PushedRun, RunResult
from pipelines.stages.outputs import REPORT_FILE
from pipelines.views.comparisons import print_comparison, print_ranking
from pipelines.views.models import describe_model
from pipelines.views.printing import heading, next_steps, reports, say
from pipelines.views.pushes import print_push
from pipelines.writing.text import NO_OTHER_DOMAIN, on_one_line, scored


def print_run(result: RunResult, folder: Path) -> None:
    print_comparison(result.comparison)
    if len(result.comparison.domains) == 1:
        say(NO_OTHER_DOMAIN, "dim")
    if result.ranking:
        print_ranking(result.ranking)
    heading(f"Chosen: {result.chosen_tokenizer}")
    say(result.chosen_because)
    describe_model(result.pretraining)
    score = result.score.results[0]
    for sentence in scored(score):
        say(sentence, "yellow" if sentence == score.reason else "")
    heading("Samples")
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", min_width=8)
    grid.add_column(no_wrap=True, overflow="ellipsis", max_width=max(20, Console().width - 12))
    for sample in result.generation.samples:
        line = Text.assemble((on_one_line(sample.prompt), "bold"), on_one_line(sample.text))
        grid.add_row(Text(sample.preset), line)
    Console().print(grid)
    reports([folder / REPORT_FILE])
    if isinstance(result, PushedRun):
        print_push(result.push)
        return
    prompt = result.generation.prompts[0].text
    prompt = prompt if prompt.isprintable() and not prompt.startswith("-") else "Any text"
    next_steps(
        [
            ["show", prompt, "-t", str(folder / "tokenizers")],
            ["generate", str(folder / "model"), prompt, "--preset", "creative"],
        ]
    )
