"""Checks of what changed between two models: embeddings, settings, files and outputs."""

from collections.abc import Iterator
from fnmatch import fnmatch
from typing import TYPE_CHECKING, Any

import numpy as np

from pipelines.check.pair import Change, Pair, Side
from pipelines.check.result import FAIL, PASS, WARN
from pipelines.check.subject import quote
from pipelines.models import files, token_ids
from tokenizer_training.formatting import join_names, pluralize
from tokenizer_training.loading.config import EXTRA_CONFIG_FILES

if TYPE_CHECKING:
    from pipelines.models.snapshot import Floats, Snapshot

# These say nothing about what a model does, or are compared in their own way.
_IGNORED_KEYS = "_*", "transformers_version", "*vocab_size*", "use_cache", "*dtype"
# Saving again moves what these hold into other files, and the settings show whether it arrived.
_MERGED_FILES = *EXTRA_CONFIG_FILES, "chat_template.*", files.GENERATION_CONFIG_FILE
# Sums in another order differ by about this share of the largest output.
_TOLERANCE, _HALF_PRECISION_TOLERANCE = 1e-4, 3e-2
_SEARCHED_ROWS, _SAME_ROW_SIMILARITY = 256, 0.9


def misplaced_rows(pair: Pair) -> Iterator[Change]:
    """Find tokens that have no embedding, or that have the one of another token."""
    if not pair.models:
        return
    tokens = pair.new.tokens
    for old, new in zip(pair.models[0].embeddings, pair.models[1].embeddings, strict=False):
        had_none = {new_id for old_id, new_id in pair.kept if old_id >= len(old)}
        if lacking := sorted(i for i in tokens if i >= len(new) and i not in had_none):
            first, phrase = lacking[0], f"{pluralize(len(lacking), 'token')} got no embedding"
            example = f"{quote(tokens[first])} has the id {first}, past {len(new):,} rows."
            yield Change(FAIL, phrase, example, lacking)
            return
        if old.shape[1] != new.shape[1]:
            continue
        kept = np.array([ids for ids in pair.kept if ids[0] < len(old) and ids[1] < len(new)], int)
        after = _unit(new[kept[:, 1]])
        own = np.einsum("ij,ij->i", _unit(old[kept[:, 0]]), after)
        # Training moves a row too, but not onto another token's.
        suspects = np.argsort(own)[:_SEARCHED_ROWS]
        suspects = suspects[own[suspects] < _SAME_ROW_SIMILARITY]
        if not len(suspects):
            continue
        best = (after[suspects] @ _unit(old).T).max(1)
        threshold = 1 - 1e-4 if pair.is_trained else _SAME_ROW_SIMILARITY
        if ids := kept[suspects[best > threshold], 1].tolist():
            example = f"They include {join_names(quote(tokens[i]) for i in ids)}."
            yield Change(FAIL, "some tokens have the embeddings of others", example, sorted(ids))
            return


def _unit(rows: "Floats") -> "Floats":
    unit: Floats = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return unit


def changed_model_settings(pair: Pair) -> Iterator[tuple[str, object, object, str]]:
    """Yield each setting of the model that changed, with its two values and a status."""
    if not pair.models:
        return
    old, new = pair.models
    has_new_pad = pair.old.auto.pad_token != pair.new.auto.pad_token
    for source in (name for name in old.settings if name in new.settings):  # Or same_files fails.
        before = dict(_flatten(old.settings[source], pair.old))
        after = dict(_flatten(new.settings[source], pair.new))
        # A configuration also keeps keys that its class never reads, and saving drops those.
        for key in (key for key in before if key in after or source != files.MODEL_CONFIG_FILE):
            is_new_pad = has_new_pad and after.get(key) == [pair.new.auto.pad_token]
            if before[key] != after.get(key) and not (is_new_pad and "pad_token_id" in key):
                yield f"{key} in {source}", before[key], after.get(key), FAIL
    if names := [n for n, dtype in old.dtypes.items() if new.dtypes.get(n, dtype) != dtype]:
        subject = f"the dtype of {join_names(names, 1)}"
        yield subject, old.dtypes[names[0]], new.dtypes[names[0]], WARN


def _flatten(settings: dict[Any, Any], side: Side, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value by its path. An id is given as its token, since that is what must stay."""
    for key, value in settings.items():
        if any(fnmatch(str(key), pattern) for pattern in _IGNORED_KEYS):
            continue
        if token_ids.holds_ids(key) and value is not None:
            listed = [value] if isinstance(value, int) else value
            yield f"{prefix}{key}", token_ids.map_ids(key, listed, lambda i: side.to_tokens([i])[0])
        elif isinstance(value, dict):
            yield from _flatten(value, side, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def same_files(pair: Pair) -> Iterator[Change]:
    """Find files that a loader or a licence needs, and that only the old one has."""
    old, new = pair.old.subject, pair.new.subject
    if not (old.folder and new.folder):
        return
    has_config = bool(files.find_file(new.folder, files.MODEL_CONFIG_FILE))
    if old.is_model and has_config and not new.is_model:
        yield Change(FAIL, "its weights are missing")
    elif old.is_model and not has_config:
        if files.checkpoint_files(new.folder):
            yield Change(FAIL, f"{files.MODEL_CONFIG_FILE} went missing")
        else:
            yield Change(WARN, "the new one has no model, so only the tokenizers were compared")
    before, after = (
        files.settings_files(folder, with_model=old.is_model and has_config)
        for folder in (old.folder, new.folder)
    )
    # Newer versions keep all of a processor's parts in one file.
    merged = [*_MERGED_FILES]
    if "processor_config.json" in after:
        merged.append(files.PROCESSOR_FILES)
    code = files.code_files(new.folder, with_model=has_config)  # Saving may drop the need for it.
    lost = [n for n in before if n not in after and (n in code or not n.endswith(".py"))]
    if needed := [name for name in lost if not any(fnmatch(name, each) for each in merged)]:
        yield Change(FAIL, f"{join_names(needed)} went missing")
    if licenses := files.license_files(old.folder).keys() - files.license_files(new.folder).keys():
        yield Change(WARN, f"{join_names(sorted(licenses))} went missing")


def same_outputs(pair: Pair) -> Iterator[Change]:
    """Find out whether the models give the same outputs, on text whose tokens are the same."""
    if not pair.models:
        if "new" in pair.errors:
            yield Change(FAIL, "its model does not load", pair.errors["new"])
        return
    old, new = pair.models
    pairs = [_comparable(pair, *each) for each in zip(old.outputs, new.outputs, strict=False)]
    if old.vectors is not None and new.vectors is not None:
        pairs.append((old.vectors, new.vectors))
    tensors = [name for name, sums in old.sums.items() if not _is_close(sums, new.sums.get(name))]
    agree = _agree(pairs, _TOLERANCE if pair.in_float32 else _HALF_PRECISION_TOLERANCE)
    if len(new.outputs) < len(old.outputs) or any(a.shape != b.shape for a, b in pairs):
        yield Change(FAIL, "its model no longer gives outputs of the same shape")
    elif _is_finite(old) and not _is_finite(new):
        yield Change(FAIL, "its weights or outputs are no longer finite")
    elif not agree:
        error = max(float(np.abs(before - after).max()) for before, after in pairs)
        texts = pluralize(len(pair.model_texts), "text")
        example = f"On {texts}, they differ by up to {error:.2g}."
        if pair.is_trained:
            yield Change(WARN, "it was trained further, so its outputs differ", example)
        else:
            yield Change(FAIL, "its outputs differ on text whose tokens are the same", example)
    elif not pair.is_trained and (tensors or _has_other_rows(pair)):
        example = f"They include {join_names(tensors) or 'the embeddings'}."
        yield Change(FAIL, "some weights changed, though the tried outputs did not", example)
    elif not pairs:
        phrase = "its weights are the same, but it cannot be run on text alone"
        yield Change(PASS, phrase, is_consequence=True)


def _is_finite(model: "Snapshot") -> bool:
    values = *model.outputs, *model.embeddings, np.array([*model.sums.values()])
    return all(np.isfinite(each).all() for each in values)


def _comparable(pair: Pair, old: "Floats", new: "Floats") -> "tuple[Floats, Floats]":
    """Of logits, keep those of the tokens that both models have."""
    rows = [len(model.embeddings[0]) if model.embeddings else 0 for model in pair.models or ()]
    if [old.shape[-1], new.shape[-1]] != rows:
        return old, new
    kept = np.array(pair.kept)
    kept = kept[(kept < rows).all(1)]
    return old[..., kept[:, 0]], new[..., kept[:, 1]]


def _has_other_rows(pair: Pair) -> bool:
    old, new = (snapshot.embeddings for snapshot in pair.models or ())
    pairs = (_comparable(pair, before.T, after.T) for before, after in zip(old, new, strict=False))
    return not _agree([*pairs], 0)


def _agree(pairs: "list[tuple[Floats, Floats]]", tolerance: float) -> bool:
    return all(
        old.shape == new.shape
        and np.allclose(old, new, 0, tolerance * np.nan_to_num(np.abs(old)).max(), equal_nan=True)
        for old, new in pairs
    )


def _is_close(old: tuple[float, float], new: tuple[float, float] | None) -> bool:
    return new is not None and np.allclose(old, new, 1e-9, 1e-9, equal_nan=True)
