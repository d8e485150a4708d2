"""Show the result of `train-tokenizers`."""

from collections.abc import Iterator

from pipelines.reporting.blocks import Block, NextSteps
from pipelines.reporting.glossary import VOCABULARY
from pipelines.reporting.mix import mix_table, scores_table
from pipelines.reporting.report import Report
from pipelines.reporting.tables import Cell, Table, number_cell
from pipelines.train_tokenizers.result import Parity, TokenizersResult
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
    yield from (parity_table(row.tokenizer, row.parity) for row in result.tokenizers if row.parity)
    where = "-t", str(result.folder)
    yield NextSteps([["show", "Any text you like", *where], ["compare", "CORPUS", *where]])


def parity_table(name: str, parity: Parity) -> Table:
    """Return a table of each language's tokens, beside those of plain BPE."""
    costs = parity.languages
    rows = [[Cell(c.name), number_cell(c.tokens), number_cell(c.plain_bpe_tokens)] for c in costs]
    ratios = parity.cost_ratio, parity.plain_bpe_cost_ratio
    footer = [Cell("Dearest over cheapest"), *(Cell(f"{ratio:.2f}", ratio) for ratio in ratios)]
    title = f"Tokens for {parity.held_out_lines:,} held-out parallel lines"
    return Table(title, ["Language", name, "Plain BPE"], rows, footer=footer)


REPORT = Report(describe=_describe, title="New tokenizers")
