"""Checks of a model's weights and configuration against its tokenizer."""

import numpy as np

from pipelines.check.files import RESERVED_TOKEN
from pipelines.check.result import FAIL, WARN, Finding, passed, skipped
from pipelines.check.subject import Subject
from pipelines.models.files import MODEL_CONFIG_FILE, read_model_config
from tokenizer_training.byte_alphabet import bytes_to_byte_level
from tokenizer_training.formatting import pluralize

_GENERATION_CONFIG_FILE = "generation_config.json"
_BYTES_NOT_IN_UTF8 = range(0xF5, 0x100)
# These are shares of the median token's value, under which a token counts as under-trained.
_MAX_DISTANCE_SHARE, _MAX_NORM_SHARE = 0.4, 0.1


def embedding_rows(subject: Subject) -> Finding:
    """Find tokens for which the model has no embedding."""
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
    backend, size = subject.tokenizer.backend, subject.tokenizer.vocab_size
    rows = max(size, subject.model_config.get("vocab_size") or 0)
    configs = {
        MODEL_CONFIG_FILE: subject.model_config,
        _GENERATION_CONFIG_FILE: read_model_config(subject.folder, _GENERATION_CONFIG_FILE),
    }
    outside, differing, ids = [], [], set()
    for file, config in configs.items():
        for role in ("eos", "bos", "pad"):
            value, token = config.get(key := f"{role}_token_id"), subject.roles.get(role)
            listed = [i for i in (value if isinstance(value, list) else [value]) if i is not None]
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
    if (embeddings := subject.embeddings) is None:
        return skipped("This needs safetensors weights whose embeddings have a usual name.")
    tokenizer, backend = subject.tokenizer, subject.tokenizer.backend
    unused = [token_id for token_id in _unused_ids(subject) if token_id < embeddings.rows]
    if not (unused := unused or list(range(tokenizer.vocab_size, embeddings.rows))):
        return skipped("It has no token that is certain to be unused, to compare the others with.")
    # A token that is never predicted is only ever pushed away, so all such end up pointing one way.
    distances = embeddings.output_distances_to_mean(unused)[: tokenizer.vocab_size]
    scores = distances / (_MAX_DISTANCE_SHARE * np.median(distances))
    if (norms := embeddings.untied_input_norms()) is not None:
        # Weight decay shrinks the input embedding of a token that is never read.
        norms = norms[: tokenizer.vocab_size]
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
        fix="Train on text that has them, or use a smaller vocabulary from the model's own text.",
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
