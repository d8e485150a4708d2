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
    yield from (Line(caveat, "yellow") for caveat in _caveats(result))
    yield Heading("To load it")
    yield Line(result.usage, "cyan", wrap=False)


def _caveats(result: EncodeResult) -> Iterator[str]:
    if not result.is_lossless:
        yield f"{result.tokenizer} loses or changes some of this text. `check` says what."
    if inner := sum(split.inner_eos for split in result.splits):
        places = pluralize(inner, "place")
        yield f"{result.tokenizer} takes text that spells EOS for EOS, in {places}."
    if result.divides_documents:
        yield (
            "Held-out text is taken out of long documents, which leaves gaps in them. To keep "
            "them whole, give --holdout 0 or --validation."
        )
    if result.to == "nanogpt":
        if result.dtype != "uint16":
            yield f"These ids need {result.dtype}, so put that in place of uint16 in its train.py."
        if all(split.split != "validation" for split in result.splits):
            yield "nanoGPT also needs a val.bin, which --validation gives."
        yield "meta.pkl has only the vocabulary's size, so give sample.py your own tokenizer."
