"""Show the result of `train-tokenizers`."""

from pipelines.reporting.glossary import VOCABULARY
from pipelines.reporting.mix import mix_table, scores_table
from pipelines.reporting.report import Report
from pipelines.reporting.tables import Cell, Table, number_cell
from pipelines.reporting.terminal import print_next_steps, print_tables
from pipelines.train_tokenizers.result import TokenizersResult
from tokenizer_training.formatting import format_bytes


def print_tokenizers(result: TokenizersResult) -> None:
    """Print a table of the tokenizers, and the commands to try next."""
    print_tables(*_tables(result))
    folder = str(result.folder)
    print_next_steps(
        [["show", "Any text you like", "-t", folder], ["compare", "CORPUS", "-t", folder]]
    )


def _tables(result: TokenizersResult) -> list[Table]:
    size = format_bytes(result.tokenizers[0].trained_bytes)
    rows = [
        [
            Cell(row.tokenizer),
            number_cell(row.vocab_size),
            Cell(row.profile or "–"),
            Cell("lossy" if row.lossy else "lossless"),
        ]
        for row in result.tokenizers
    ]
    title = f"Tokenizers trained on {size} of {result.corpus.name}"
    shown = [Table(title, ["Tokenizer", VOCABULARY, "Profile", "Text"], rows)]
    if mix := result.tokenizers[0].mix:
        mixes = {row.tokenizer: row.mix for row in result.tokenizers if row.mix}
        shown += filter(None, [mix_table(mix), scores_table(mixes, "bytes_per_token")])
    return shown


REPORT = Report.of_blocks(lambda result: ["New tokenizers", *_tables(result)])
