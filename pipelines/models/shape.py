"""Read a model's shape from its configuration alone, since it may have no weights yet."""

from pathlib import Path

from transformers import AutoConfig

from pipelines.models.files import MODEL_CONFIG_FILE
from pipelines.models.loading import without_weights
from pipelines.models.quiet import explain_loading_errors
from pipelines.models.tables import find_tables
from tokenizer_training.errors import UserError
from tokenizer_training.loading.arguments import is_hub_id
from tokenizer_training.parsing import missing_path_error, path_exists

_EXPERT_COUNTS = "num_experts", "num_local_experts", "n_routed_experts"


def read_shape(location: str) -> tuple[int, int, bool]:
    """Return a language model's active parameters without embeddings, its width, and its tying."""
    if path_exists(location):
        location = str(path := Path(location).expanduser())
        if path.is_dir() and not (path / MODEL_CONFIG_FILE).is_file():
            raise UserError(f"{location} has no {MODEL_CONFIG_FILE}. Give a model's folder.")
    elif not is_hub_id(location):
        raise missing_path_error(location)
    with explain_loading_errors(location, "a model"):
        config = AutoConfig.from_pretrained(location, trust_remote_code=False)
        is_tied = getattr(config, "tie_word_embeddings", False)
        if not config.is_encoder_decoder:
            config = config.get_text_config()
        model, tables = without_weights(config), find_tables(config)
    if not tables:
        raise UserError(f"{location} has no token embeddings. Give a language model.")
    experts = max(getattr(config, name, None) or 1 for name in _EXPERT_COUNTS)
    active_share = min(1, (getattr(config, "num_experts_per_tok", None) or 1) / experts)
    parameters = sum(
        weight.numel() * (active_share if ".experts." in name else 1)
        for name, weight in model.named_parameters()
        if name not in tables
    )
    return round(parameters), model.get_input_embeddings().embedding_dim, bool(is_tied)
