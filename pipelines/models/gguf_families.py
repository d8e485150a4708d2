"""The families of models that `export` writes for llama.cpp, and the settings that it refuses."""

from dataclasses import dataclass
from typing import Any

from pipelines.models import files, loading
from pipelines.models.quiet import explain_loading_errors
from tokenizer_training.formatting import join_all

_GELUS = "gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh"
_YARN_KEYS = {"rope_type", "type", "rope_theta", "factor", "original_max_position_embeddings"}


@dataclass(frozen=True)
class Family:
    """What llama.cpp takes for granted in one of its architectures."""

    architecture: str
    activations: tuple[str, ...] = ("silu",)
    rotates_neighbours: bool = False
    """Whether RoPE pairs neighbouring dimensions. In transformers, it pairs a head's two halves."""
    norm_offset: float = 0
    """What transformers adds to the weights of each norm, and llama.cpp does not."""
    no_rope_period: int | None = None
    """Of each so many layers, the last has no RoPE."""


FAMILIES = {
    "gpt2": Family("gpt2", _GELUS),
    "llama": Family("llama", rotates_neighbours=True),
    "mistral": Family("llama", rotates_neighbours=True),
    "smollm3": Family("smollm3", rotates_neighbours=True, no_rope_period=4),
    "qwen2": Family("qwen2"),
    "qwen3": Family("qwen3"),
    "gemma": Family("gemma", _GELUS, norm_offset=1),
}


def find_model_obstacle(location: str) -> str | None:
    """Return a clause on why a model cannot be written for llama.cpp, if it cannot.

    A short continuation could not show all of these, and none is run without llama.cpp.
    """
    if (kind := files.read_model_config(location).get("model_type")) not in FAMILIES:
        known = join_all([*FAMILIES], "and")
        return f"it is a {kind} model, and export writes the weights only of {known}"
    with explain_loading_errors(location, "a model"):
        family, config = FAMILIES[kind], loading.load_config(location)
    (architecture, *_), period = config.architectures or [""], family.no_rope_period
    has_other_head = "For" in architecture and not architecture.endswith("CausalLM")
    if has_other_head or files.find_file(location, files.MODULES_FILE):
        return "it is not made to generate text"
    activation = getattr(config, "hidden_act", None) or config.activation_function
    is_scaled = getattr(config, "scale_attn_weights", True)
    is_scaled &= not getattr(config, "scale_attn_by_inverse_layer_idx", False)
    if activation not in family.activations or not is_scaled:
        return "it has an activation or an attention scale that llama.cpp lacks for it"
    layers = range(1, config.num_hidden_layers + 1)
    if period and config.no_rope_layers != [int(layer % period > 0) for layer in layers]:
        return "it leaves RoPE out of other layers than llama.cpp does"
    if (rope := getattr(config, "rope_parameters", None)) and not _can_write_rope(rope, family):
        return f"it scales RoPE in a way ({rope['rope_type']}) that export cannot write for it"
    return None


def _can_write_rope(rope: dict[str, Any], family: Family) -> bool:
    match rope["rope_type"]:
        case "llama3":
            return family.architecture == "llama"
        case "yarn":
            return rope.keys() <= _YARN_KEYS
    return rope["rope_type"] in ("default", "linear")
