"""`show`: one text through each tokenizer."""

from collections.abc import Sequence

from pipelines.results.tokenizers import ShowResult, Tokenized
from tokenizer_training.errors import require_unicode
from tokenizer_training.loading.arguments import TokenizersLike, load_tokenizers
from tokenizer_training.loading.protocols import Codec, Segmenter


def show(text: str, *, tokenizers: TokenizersLike, allow_special: bool = False) -> ShowResult:
    """Tokens and ids. Text that spells a special token is plain text unless `allow_special`."""
    require_unicode("The text", text)
    return tokenized(text, load_tokenizers(tokenizers), allow_special=allow_special)


def tokenized(
    text: str, tokenizers: Sequence[Segmenter], *, allow_special: bool = False
) -> ShowResult:
    results = []
    for tokenizer in tokenizers:
        pieces = tokenizer.pieces(text, allow_special=allow_special)
        round_trip = tokenizer.round_trips(text, allow_special=allow_special)
        results.append(
            Tokenized(
                tokenizer=tokenizer.name,
                tokens=[piece.text for piece in pieces],
                ids=[p.id for p in pieces if p.id is not None]
                if isinstance(tokenizer, Codec)
                else None,
                round_trip=round_trip,
                lossy=tokenizer.is_lossy_by_design or not round_trip,
            )
        )
    return ShowResult(text=text, results=results)
