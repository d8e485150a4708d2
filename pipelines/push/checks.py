"""Looks inside the files that would be sent, for what must stay at home."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from pipelines.push.card import has_only_a_license
from pipelines.push.options import PushOptions
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes, join_names
from tokenizer_training.store.card_checksum import has_valid_checksum
from tokenizer_training.store.provenance import PROVENANCE_FILE
from tokenizer_training.training.saving import TOKENIZER_FILE

if TYPE_CHECKING:
    from pipelines.push.repository import RepositoryState


# A token this long, about seven English words, quotes the corpus.
_QUOTATION_BYTES = 40
_MAX_QUOTED_SHARE = 0.05

_HUB_TOKEN = re.compile(rb"\bhf_[A-Za-z0-9]{30,}")

# Other weights, and the files by which `AutoTokenizer` would add tokens to ours.
_CLASHING = (
    *(".safetensors", ".bin", ".pt", ".pth", ".h5", ".msgpack", ".onnx", ".gguf"),
    *("added_tokens.json", "special_tokens_map.json"),
)

WEIGHTS_FILE = "model.safetensors"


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
    quoted = sum(size for word in words if (size := len(word.encode())) >= _QUOTATION_BYTES)
    if quoted > _MAX_QUOTED_SHARE * trained_bytes:
        raise UserError(
            f"The words of {path} are so long that it holds {format_bytes(quoted)} of the corpus as "
            "it stands, so nothing was sent. Push a subword tokenizer instead."
        )


def check_existing_repository(
    repo_id: str, state: "RepositoryState", kind: str, options: PushOptions, card: str | None
) -> None:
    """`card` is the one that would be sent, if that is known."""
    if not state.is_private and not options.public:
        raise UserError(f"{repo_id} exists, and is public. Add --public, or choose another name.")
    replaced = [TOKENIZER_FILE, *[WEIGHTS_FILE] * (kind == "model")]
    in_the_way = [name for name in state.files if name.endswith(_CLASHING) and name not in replaced]
    if PROVENANCE_FILE not in state.files:
        in_the_way += [name for name in replaced if name in state.files]
    if in_the_way:
        raise UserError(
            f"{repo_id} holds another model or tokenizer ({join_names(in_the_way)}), which this "
            f"{kind} would replace or break. Choose another name, or delete that on the Hub."
        )
    if options.card or state.card is None or state.card == card:
        return
    if not (has_valid_checksum(state.card) or has_only_a_license(state.card)):
        raise UserError(
            f"The card of {repo_id} has been edited, or was not made by subwordlab. Add --card "
            "keep to leave it as it is, or --card replace."
        )
