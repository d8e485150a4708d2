"""Show the result of `train-tokenizers`."""

from collections.abc import Iterator

from pipelines.reporting.blocks import Block, NextSteps
from pipelines.reporting.glossary import VOCABULARY
from pipelines.reporting.mix import mix_table, scores_table
from pipelines.reporting.report import Report
from pipelines.reporting.tables import Cell, Table, number_cell
from pipelines.train_tokenizers.result import TokenizersResult
from tokenizer_training.formatting import format_bytes


def _describe(result: TokenizersResult) -> Iterator[Block]:
    """Yield a table of the tokenizers, and the commands to try next."""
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
    yield Table(title, ["Tokenizer", VOCABULARY, "Profile", "Text"], rows)
    if mix := result.tokenizers[0].mix:
        mixes = {row.tokenizer: row.mix for row in result.tokenizers if row.mix}
        yield from filter(None, [mix_table(mix), scores_table(mixes, "bytes_per_token")])
    where = "-t", str(result.folder)
    yield NextSteps([["show", "Any text you like", *where], ["compare", "CORPUS", *where]])


REPORT = Report(describe=_describe, title="New tokenizers")
