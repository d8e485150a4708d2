"""What a push may do to a repository that exists, without being told to."""

from typing import TYPE_CHECKING

from pipelines.stages.publishing.options import PushOptions
from pipelines.stages.publishing.parcel import WEIGHTS_FILE
from pipelines.writing.card_metadata import has_only_a_license
from tokenizer_training.errors import UserError
from tokenizer_training.store.provenance import PROVENANCE_FILE
from tokenizer_training.store.seals import is_sealed
from tokenizer_training.training.saving import TOKENIZER_FILE
from tokenizer_training.wording import listed

if TYPE_CHECKING:
    from pipelines.stages.publishing.repository import State

# Other weights, and the files by which `AutoTokenizer` would add tokens to ours.
_CLASHING = (
    *(".safetensors", ".bin", ".pt", ".pth", ".h5", ".msgpack", ".onnx", ".gguf"),
    *("added_tokens.json", "special_tokens_map.json"),
)


def require_consent(
    repo_id: str, state: "State", kind: str, options: PushOptions, card: str | None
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
            f"{repo_id} holds another model or tokenizer ({listed(in_the_way)}), which this "
            f"{kind} would replace or break. Choose another name, or delete that on the Hub."
        )
    if options.card or state.card is None or state.card == card:
        return
    if not (is_sealed(state.card) or has_only_a_license(state.card)):
        raise UserError(
            f"The card of {repo_id} has been edited, or was not made by subwordlab. Add --card "
            "keep to leave it as it is, or --card replace."
        )
