"""Record how a model behaves, so that two can be compared without both being in memory."""

import json
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil
import torch
import transformers
from numpy.typing import NDArray
from safetensors import safe_open

from pipelines.models import files, loading, tables
from pipelines.models.device import explain_out_of_memory
from pipelines.models.quiet import quiet_transformers

Floats = NDArray[np.float32]
_FLOAT32_GROWTH = 3  # Half-precision weights double, and the embeddings are copied.


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """A model's embeddings, its settings, and its outputs on some texts."""

    embeddings: list[Floats]
    """Each matrix that has a row for every id."""
    sums: dict[str, tuple[float, float]]
    """Two checksums of each other tensor, since some, such as a vision tower's, see no text."""
    dtypes: dict[str, str]
    """The dtype of each tensor of the checkpoint, and the one that `config.json` loads it in."""
    settings: dict[str, dict[str, Any]]
    """What was loaded from each of its configuration files."""
    outputs: list[Floats]
    """Empty if the model does not run on text alone."""
    vectors: Floats | None
    """What `SentenceTransformer` gives, if the folder is made for it and it is installed."""


def fits_in_float32(location: str) -> bool:
    """Return whether the memory has room for a model's weights at full precision."""
    stored_bytes = sum(path.stat().st_size for path in files.checkpoint_files(location))
    return _FLOAT32_GROWTH * stored_bytes < psutil.virtual_memory().available


@explain_out_of_memory()
def take_snapshot(
    location: str, texts: Sequence[str], rows: Sequence[list[int]], in_float32: bool
) -> Snapshot:
    """Load a model as its users would, and run it on the texts, whose ids are `rows`."""
    model = loading.load_weights(location, torch.float32 if in_float32 else "auto").eval()
    found, outputs = tables.find_tables(model.config), []
    with suppress(loading.NeedsOtherInputError):
        outputs = [loading.run_on_text(model, ids).numpy() for ids in rows]
    settings = {files.MODEL_CONFIG_FILE: model.config.to_dict(), **_processor_settings(location)}
    if model.can_generate():
        settings[files.GENERATION_CONFIG_FILE] = model.generation_config.to_dict()
    vectors = None
    if files.find_file(location, files.MODULES_FILE):
        settings["sentence-transformers"], vectors = _sentence_transformer(location, texts)
    return Snapshot(
        embeddings=[
            table.float().numpy() for table in tables.get_tables(model, found) if table.ndim == 2
        ],
        sums={name: _checksums(t) for name, t in model.state_dict().items() if name not in found},
        dtypes=_stored_dtypes(location),
        settings=settings,
        outputs=outputs,
        vectors=vectors,
    )


def _checksums(tensor: torch.Tensor) -> tuple[float, float]:
    values = tensor.detach().float().numpy()
    return float(values.sum(dtype=np.float64)), float(np.abs(values).sum(dtype=np.float64))


def _stored_dtypes(location: str) -> dict[str, str]:
    config = files.read_model_config(location)
    named = config.get("dtype") or config.get("torch_dtype")
    dtypes = {files.MODEL_CONFIG_FILE: named} if named else {}
    for path in files.checkpoint_files(location):
        if path.suffix == ".safetensors":
            with safe_open(path, "pt") as file:
                dtypes |= {name: file.get_slice(name).get_dtype() for name in file.keys()}  # noqa: SIM118
    return dtypes


def _processor_settings(location: str) -> dict[str, dict[str, Any]]:
    if not (found := files.match_files(location, [files.PROCESSOR_FILES])):
        return {}
    try:
        with quiet_transformers():
            processor = transformers.AutoProcessor.from_pretrained(
                location, trust_remote_code=False
            )
        settings = {"class": type(processor).__name__, **json.loads(processor.to_json_string())}
    except Exception:  # It may need torchvision, say. Its files can still be compared.
        settings = {name: files.read_model_config(location, name) for name in found}
    return {"the processor": settings}


def _sentence_transformer(location: str, texts: Sequence[str]) -> tuple[dict[str, Any], Any]:
    """Return the modules' settings and the vectors or, if it cannot be loaded, its files."""
    kind = files.read_model_config(location, files.EMBEDDING_CONFIG_FILE).get("model_type")
    # Its library may be missing, or its modules may be code of their own, which is never run.
    with suppress(Exception), quiet_transformers(), warnings.catch_warnings(action="ignore"):
        import sentence_transformers

        kind = kind if kind in ("CrossEncoder", "SparseEncoder") else "SentenceTransformer"
        model = getattr(sentence_transformers, kind)(location, device="cpu")
        if kind == "CrossEncoder":
            vectors = model.predict([(text, text) for text in texts], show_progress_bar=False)
        else:
            vectors = model.encode(list(texts), show_progress_bar=False)
        names = "max_seq_length", "prompts", "default_prompt_name", "similarity_fn_name"
        settings = {name: getattr(model, name, None) for name in names}
        dense = vectors.to_dense().numpy() if isinstance(vectors, torch.Tensor) else vectors
        return {"modules": [type(module).__name__ for module in model], **settings}, dense
    patterns = ["*sentence_*.json", *(f"{f}/*.json" for f in files.module_folders(location))]
    found = files.match_files(location, [files.MODULES_FILE, *patterns])
    return {name: path.read_text("utf-8", "replace").split() for name, path in found.items()}, None
