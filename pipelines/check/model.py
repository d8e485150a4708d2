"""Checks of a model's weights and configuration against its tokenizer."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from pipelines.check.files import RESERVED_TOKEN
from pipelines.check.result import FAIL, WARN, Finding, passed, skipped
from pipelines.check.subject import Subject, as_ids
from pipelines.models.files import (
    MODEL_CONFIG_FILE,
    WEIGHTS_FILE,
    checkpoint_names,
    find_file,
)
from tokenizer_training.byte_alphabet import bytes_to_byte_level
from tokenizer_training.errors import UserError, explain_hub_errors
from tokenizer_training.formatting import join_names, pluralize
from tokenizer_training.parsing import path_exists

_NO_MODEL = skipped("This needs a model.")
_BYTES_NOT_IN_UTF8 = range(0xF5, 0x100)
# These are shares of the median token's value, under which a token counts as under-trained.
_MAX_DISTANCE_SHARE, _MAX_NORM_SHARE = 0.4, 0.1
_MAX_MARKER_NORM_SHARE = 0.01  # A trained marker may have a short embedding too.


def weights(subject: Subject) -> Finding:
    """Find weights that are missing, unreadable, NaN or infinite."""
    # Only a saved model has `architectures`. A tokenizer may come with a config.json of its own.
    folder = subject.folder
    if not (folder and (subject.is_model or "architectures" in subject.model_config)):
        return _NO_MODEL
    names = checkpoint_names(folder, _has_file) or [WEIGHTS_FILE]
    if missing := [name for name in names if not _has_file(folder, name)]:
        return Finding(
            status=FAIL,
            message=f"The model's weights are missing: it has no {join_names(missing)}.",
            example="from_pretrained raises an error.",
            fix="Save, copy or download the model again, with all its files.",
        )
    # Of a model on the Hub, only the files with the embeddings are worth their download.
    _ = subject.embeddings
    paths = [p for name in names if name.endswith(".safetensors") and (p := _on_disk(folder, name))]
    if not (paths and subject.uses_transformers):
        return passed("No file of its weights is missing. Their values were not read.")
    from pipelines.models.inspecting import find_damage

    if damage := next(filter(None, map(find_damage, paths)), None):
        return Finding(
            status=FAIL,
            message="The model's weights are damaged.",
            example=damage,
            fix="Get them again from their source, or go back to an earlier checkpoint.",
        )
    share = f" in the {len(paths)} of {len(names)} files on disk" if len(paths) < len(names) else ""
    return passed(f"No weight is NaN or infinite{share}.")


def _on_disk(location: str, name: str) -> Path | None:
    if path_exists(location):
        return find_file(location, name)
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(location, name)
    return Path(cached) if isinstance(cached, str) else None


def _has_file(location: str, name: str) -> bool:
    if (path := _on_disk(location, name)) or path_exists(location):
        return path is not None
    from huggingface_hub import file_exists

    with suppress(UserError), explain_hub_errors(location, "model"):
        return file_exists(location, name)
    return True  # If the Hub cannot be asked, the file is not known to be missing.


def embedding_rows(subject: Subject) -> Finding:
    """Find tokens for which the model has no embedding."""
    if not (subject.is_model or subject.model_config):
        return _NO_MODEL
    embeddings, tokens = subject.embeddings, subject.tokenizer.vocab_size
    rows = embeddings.rows if embeddings else subject.model_config.get("vocab_size")
    if not isinstance(rows, int):
        return skipped("The model does not say how many embeddings it has.")
    if rows >= tokens and (declared := subject.model_config.get("vocab_size", rows)) != rows:
        return Finding(
            status=FAIL,
            message=f"The weights have {rows:,} embeddings, but {MODEL_CONFIG_FILE} disagrees.",
            example=f"Its vocab_size is {declared}, so from_pretrained refuses the weights.",
            fix=f"Set vocab_size to {rows}.",
        )
    if rows >= tokens:
        return passed(f"The model has {rows:,} embeddings for {tokens:,} tokens.")
    return Finding(
        status=FAIL,
        message=f"The model has only {rows:,} embeddings for {tokens:,} tokens.",
        example=f"{subject.quote_tokens([tokens - 1])} has the id {tokens - 1}.",
        fix="Call model.resize_token_embeddings(len(tokenizer)), and train the new rows.",
        token_ids=list(range(rows, tokens)),
    )


def special_ids(subject: Subject) -> Finding:
    """Find special ids that differ between the tokenizer and the model's configuration files."""
    if not (subject.is_model or subject.model_config):
        return _NO_MODEL
    backend, size = subject.tokenizer.backend, subject.tokenizer.vocab_size
    rows = max(size, subject.model_config.get("vocab_size") or 0)
    outside, differing, ids = [], [], set()
    for file, config in subject.model_configs.items():
        for role in ("eos", "bos", "pad"):
            value, token = config.get(key := f"{role}_token_id"), subject.roles.get(role)
            listed = as_ids(value)
            own = backend.token_to_id(token) if token else None
            # Many models, ours among them, begin a document after EOS.
            is_eos_as_bos = role == "bos" and value == config.get("eos_token_id")
            if any(not isinstance(i, int) or not 0 <= i < rows for i in listed):
                outside.append(f"{file} has {key} {value}, but there are {size:,} tokens.")
            elif token and listed and own not in listed and not is_eos_as_bos:
                differing.append(f"{file} has {key} {value}, but {token} has the id {own}.")
                ids.add(own or 0)
    if not (outside or differing):
        return passed("The model's files agree with the tokenizer on BOS, EOS and padding.")
    problem = "are not in the vocabulary" if outside else "differ from the tokenizer's"
    return Finding(
        status=FAIL if outside else WARN,
        message=f"The model's files have special ids that {problem}.",
        example=" ".join([*outside, *differing][:2]),
        fix="Set those keys to the tokenizer's ids. A chat model may list several EOS ids.",
        token_ids=sorted(ids),
    )


def undertrained_tokens(subject: Subject) -> Finding:
    """Find tokens whose embeddings look like those of tokens that no text ever had.

    The indicators are those of Land and Bartolo (2024), "Fishing for Magikarp".
    """
    if not subject.is_model:
        return _NO_MODEL
    if (embeddings := subject.embeddings) is None:
        return skipped("This needs safetensors weights whose embeddings have a usual name.")
    tokenizer, backend = subject.tokenizer, subject.tokenizer.backend
    norms = embeddings.input_norms()[: tokenizer.vocab_size]
    if not np.isfinite(norms).all():
        return skipped("Some embeddings are not finite. See weights.")
    markers = [backend.token_to_id(t) or 0 for t in tokenizer.find_special_tokens(subject.chat)]
    limit = _MAX_MARKER_NORM_SHARE * np.median(norms)
    if blank := [i for i in markers if i < len(norms) and norms[i] <= limit]:
        return Finding(
            status=WARN,
            message="The chat template has markers whose embeddings are zero, or nearly so.",
            example=f"They include {subject.quote_tokens(blank)}.",
            fix="Before tuning on chats, set those rows to the mean of the others, and train them.",
            token_ids=blank,
        )
    unused = [token_id for token_id in _unused_ids(subject) if token_id < embeddings.rows]
    if not (unused := unused or list(range(tokenizer.vocab_size, embeddings.rows))):
        return skipped("It has no token that is certain to be unused, to compare the others with.")
    # A token that is never predicted is only ever pushed away, so all such end up pointing one way.
    distances = embeddings.output_distances_to_mean(unused)[: tokenizer.vocab_size]
    scores = distances / (_MAX_DISTANCE_SHARE * np.median(distances))
    if embeddings.output is not None:
        # Weight decay shrinks the input embedding of a token that is never read.
        scores = np.minimum(scores, norms / (_MAX_NORM_SHARE * np.median(norms)))
    added = backend.get_added_tokens_decoder()
    exempt = {*unused, *tokenizer.fallback_bytes, *(i for i in added if added[i].special)}
    found = [
        token_id
        for token_id in np.argsort(scores)[: np.count_nonzero(scores < 1)].tolist()
        # A single byte or character must be there, however rare it is.
        if token_id not in exempt and len(backend.id_to_token(token_id) or "") > 1
    ]
    if not found:
        return passed("No token's embedding looks untrained.")
    return Finding(
        status=WARN,
        message=f"The embeddings of {pluralize(len(found), 'token')} look untrained.",
        example=f"They include {subject.quote_tokens(found)}.",
        fix="Train on text that has them, or "
        + ("use a smaller vocabulary." if subject.is_ours else "keep them out of its prompts."),
        token_ids=found,
    )


def _unused_ids(subject: Subject) -> list[int]:
    """Return the reserved tokens, and those of the bytes that UTF-8 never uses."""
    tokenizer, vocabulary = subject.tokenizer, subject.tokenizer.backend.get_vocab()
    ids = [i for i, byte in tokenizer.fallback_bytes.items() if byte in _BYTES_NOT_IN_UTF8]
    if tokenizer.is_byte_level:
        tokens = (bytes_to_byte_level(bytes([byte])) for byte in _BYTES_NOT_IN_UTF8)
        ids += [vocabulary[token] for token in tokens if token in vocabulary]
    return ids + [i for token, i in vocabulary.items() if RESERVED_TOKEN.fullmatch(token)]
