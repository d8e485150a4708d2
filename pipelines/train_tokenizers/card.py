"""Write a tokenizer's card from its provenance. It never quotes the corpus."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from pipelines.reporting import cards
from pipelines.reporting.mix import mix_section
from pipelines.reporting.tables import markdown_facts, markdown_paragraph, markdown_section
from pipelines.train_tokenizers.result import TrainedTokenizer
from pipelines.train_tokenizers.view import parity_table
from tokenizer_training.formatting import format_bytes
from tokenizer_training.store.provenance import Provenance
from tokenizer_training.training.algorithms import ALGORITHMS

_EXAMPLES = {
    "smiles": "CC(=O)Oc1ccccc1C(=O)O",
    "selfies": "[C][C][=Branch1][C][=O][O]",
    "dna": "ATGGCGTACGTTAGC",
    "protein": "MKTAYIAKQRQISFVK",
    "code": "def add(a, b): return a + b",
    "cjk": "你好，世界",
}


def tokenizer_card(provenance: Provenance, folder: Path, choice: Sequence[str] = ()) -> str:
    """Return the card of the tokenizer in `folder`. A run adds how it made its `choice`."""
    return cards.finish_card(_blocks(folder, provenance, choice), provenance)


def _blocks(folder: Path, provenance: Provenance, choice: Sequence[str]) -> Iterator[str]:
    tokenizer = msgspec.convert(provenance.result, TrainedTokenizer)
    corpus, settings = " + ".join(source.name for source in provenance.sources), provenance.settings
    algorithm = ALGORITHMS[tokenizer.algorithm]
    article = "an" if algorithm.title[0] in "aeio" else "a"
    yield cards.card_metadata(provenance, tags=["tokenizer", tokenizer.algorithm])
    yield f"# {markdown_paragraph(f'A tokenizer for {corpus}')}"
    yield markdown_paragraph(
        f"{tokenizer.tokenizer} is {article} {algorithm.title} tokenizer "
        + f"of {tokenizer.vocab_size:,} tokens. "
        + ("It can lose text." if tokenizer.lossy else "It decodes any text back exactly.")
    )
    yield "## Use"
    yield cards.usage_snippet(
        "AutoTokenizer",
        f'ids = tokenizer("{_EXAMPLES.get(tokenizer.profile or "", "Hello, world!")}").input_ids',
        "print(ids, tokenizer.decode(ids))",
    )
    yield from cards.version_caveat(folder)
    yield from cards.special_tokens_section(folder)
    yield from cards.choice_section(choice)
    yield "## Training"
    rows = {
        "Text": f"{format_bytes(tokenizer.trained_bytes)} of {corpus}",
        "Held out": cards.describe_holdout(provenance),
        "Algorithm": algorithm.title,
        "Style": tokenizer.style,
        "Profile": tokenizer.profile,
        "Pre-tokenizer pattern": settings["split_pattern"],
        "Combining marks": tokenizer.keeps_marks and "kept with their letters",
        "Vocabulary": tokenizer.vocabulary_note,
        "Digits": settings["digits"],
        "Added special tokens": " ".join(settings["special_token"]),
        "Reserved tokens": f"{settings['reserved']:,}" if "reserved" in settings else None,
        "Standardized": settings["standardize"] and "lower case, without punctuation",
    }
    yield markdown_facts({name: value for name, value in rows.items() if value})
    yield from (markdown_paragraph(str(cut)) for cut in tokenizer.cuts)
    yield from mix_section(tokenizer.mix, tokenizer.tokenizer, "bytes_per_token")
    if tokenizer.parity:
        yield from markdown_section(parity_table(tokenizer.tokenizer, tokenizer.parity), "###")
    yield from cards.limits_section(
        f"Its tokens are {algorithm.token_source} of the training text."
    )
