"""Looks inside the files that would be sent, for what must stay at home."""

import re
from pathlib import Path

import msgspec

from tokenizer_training.analysis.variety import COPIED_BYTES
from tokenizer_training.errors import UserError
from tokenizer_training.wording import byte_size

_MOST_QUOTED_SHARE = 0.05

_HUB_TOKEN = re.compile(rb"\bhf_[A-Za-z0-9]{30,}")


def refuse_secrets(path: Path, content: bytes, token: str | None, *, is_edited: bool) -> None:
    # A stand-in for a token, such as "test", would be found in any vocabulary.
    if _HUB_TOKEN.search(content) or (token and len(token) >= 16 and token.encode() in content):
        raise UserError(
            f"{path} holds what looks like a Hub token, so nothing was sent. Take it out of that "
            "file, or out of the corpus if it came from there."
        )
    places = [path.parent.resolve(), Path.cwd(), Path.home()] if is_edited else []
    for place in (str(place) for place in places if len(place.parts) > 1):
        if re.search(rb"(?<![\w.])" + re.escape(place.encode(errors="replace")) + rb"\b", content):
            raise UserError(f"{path} names {place}, a path of this machine. Take that out.")


def refuse_corpus_as_vocabulary(path: Path, trained_bytes: int) -> None:
    """Where no spaces part the text, a word is a whole paragraph, molecule or gene."""
    model = msgspec.json.decode(path.read_bytes())["model"]
    words = model["vocab"] if model.get("type") == "WordLevel" else ()
    quoted = sum(size for word in words if (size := len(word.encode())) >= COPIED_BYTES)
    if quoted > _MOST_QUOTED_SHARE * trained_bytes:
        raise UserError(
            f"The words of {path} are so long that it holds {byte_size(quoted)} of the corpus as "
            "it stands, so nothing was sent. Push a subword tokenizer instead."
        )
