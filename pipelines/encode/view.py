"""Show the result of `encode`."""

from collections.abc import Iterator

from pipelines.encode.result import EncodeResult
from pipelines.reporting.blocks import Block, Heading, Line
from pipelines.reporting.tables import Cell, Table, number_cell
from tokenizer_training.formatting import pluralize


def describe_encoding(result: EncodeResult) -> Iterator[Block]:
    """Yield the size of each split, and the lines that load them."""
    tokens = pluralize(sum(split.tokens for split in result.splits), "token")
    detail = f"{result.dtype}, with the id {result.eos_token_id} after each document"
    yield Heading(f"Encoded {result.corpus.name} as {tokens}", detail)
    rows = [
        [Cell(split.split), number_cell(split.documents), number_cell(split.tokens)]
        for split in result.splits
    ]
    yield Table("", ["Split", "Documents", "Tokens"], rows, is_sortable=False)
    if not result.is_lossless:
        message = f"{result.tokenizer} loses or changes some of this text. `check` says what."
        yield Line(message, "yellow")
    if result.to == "nanogpt" and result.dtype != "uint16":
        message = f"These ids need {result.dtype}, so put that in place of uint16 in its train.py."
        yield Line(message, "yellow")
    yield Heading("To load it")
    yield Line(result.usage, "cyan", wrap=False)
