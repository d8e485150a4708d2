"""Load a folder's tokenizer as `transformers` does, and save a changed one under the same class."""

import inspect
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import transformers

from pipelines.models import files
from pipelines.models.hub_cache import cached_for_hub
from pipelines.models.quiet import quiet_transformers
from tokenizer_training.editing.patterns import has_new_rules
from tokenizer_training.editing.vocabulary import with_new_ids
from tokenizer_training.errors import UserError, explain_hub_errors
from tokenizer_training.loading.config import ADDED_TOKENS_FILE
from tokenizer_training.loading.copies import load_object, save_like_base
from tokenizer_training.loading.files import USUAL_NAMES
from tokenizer_training.loading.hugging_face import HFTokenizer, load_bytes
from tokenizer_training.loading.sentencepiece_model import require_sentencepiece
from tokenizer_training.loading.vocab_files import VOCAB_JSON, VOCAB_TXT
from tokenizer_training.store.folders import json_bytes, temporary_folder, write_json
from tokenizer_training.training.saving import CONFIG_FILE, GENERIC_CLASS, TOKENIZER_FILE


@cached_for_hub
def from_pretrained(location: str) -> Any:
    """Load with `AutoTokenizer`, which takes seconds for a large vocabulary. Do not change it."""
    return transformers.AutoTokenizer.from_pretrained(location, trust_remote_code=False)


def load_auto_tokenizer(location: str) -> Any:
    """Return what `AutoTokenizer` makes of a folder or a Hub id, if it is built on `tokenizers`."""
    try:
        with quiet_transformers(), explain_hub_errors(location, "model"):
            loaded = from_pretrained(location)
        backend = loaded.backend_tokenizer
        # With no files at all, some classes make up a tokenizer of special tokens alone.
        if backend.get_vocab_size() > len(backend.get_added_tokens_decoder()):
            return loaded
        cause = "it has no vocabulary"
    except UserError:
        raise
    except Exception as error:  # A tokenizer's class can raise anything on files that it rejects.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
    if files.find_file(location, TOKENIZER_FILE):
        raise UserError(f"AutoTokenizer cannot load the tokenizer of {location}: {cause}.")
    if any(files.find_file(location, name) for name in USUAL_NAMES if name.endswith(".model")):
        require_sentencepiece(f"The tokenizer of {location}")
    raise UserError(
        f"{location} has no {TOKENIZER_FILE}, nor a tokenizer that AutoTokenizer can convert. "
        "Save its tokenizer beside it."
    )


def convert_tokenizer(location: str, name: str) -> HFTokenizer:
    """Load a folder that keeps its tokenizer in an older format than `tokenizer.json`."""
    return replace(load_object(name, load_auto_tokenizer(location)), location=location)


def as_in_transformers(location: str, tokenizer: HFTokenizer, is_imposed: bool) -> HFTokenizer:
    """Take the roles and settings from the tokenizer's class, and its rules if those matter.

    Llama's class puts no space after a special token, whatever an old `tokenizer.json` says, and
    chat models were tuned that way. Other classes drop rules that the model was trained with.
    """
    original = load_auto_tokenizer(location)
    loaded = load_object(tokenizer.name, original)
    chat = "".join(f"{token}Hello, world" for token in tokenizer.special_tokens[:5])
    ours, theirs = (
        (each.vocab_size, each.encode([chat], allow_special=True), each.backend.encode("").ids)
        for each in (tokenizer, loaded)
    )
    return replace(
        loaded,
        backend=loaded.backend if is_imposed or ours != theirs else tokenizer.backend,
        contamination=tokenizer.contamination,
        is_lossy_by_design=tokenizer.is_lossy_by_design,
        needs_its_class=has_own_methods(original),
    )


def has_own_methods(loaded: Any) -> bool:
    """Return whether a tokenizer's class does more than set up its backend, as Whisper's does."""
    generic = transformers.PreTrainedTokenizerFast.__mro__
    return any(
        name != "__init__" and (inspect.isfunction(member) or isinstance(member, property))
        for own_class in type(loaded).__mro__
        if own_class not in generic
        for name, member in vars(own_class).items()
    )


def honours_generic_class(config: Any) -> bool:
    """Tell whether `AutoTokenizer` would use a saved pre-tokenizer. For Qwen2, say, it does not."""
    with temporary_folder() as folder, suppress(UserError, OSError, ValueError):
        with quiet_transformers():
            config.save_pretrained(folder)
        save_like_base(load_bytes("bytes"), folder)
        return type(load_auto_tokenizer(str(folder))) is transformers.PreTrainedTokenizerFast
    return False


def save_derived_tokenizer(tokenizer: HFTokenizer, base: str | None, folder: Path) -> None:
    """Save the files of the tokenizer at `base`, with the vocabulary that it has now."""
    if base is None:
        save_like_base(tokenizer, folder)
        return
    files.copy_files(files.settings_files(base, with_model=False), folder)
    original, new = load_auto_tokenizer(base), json.loads(tokenizer.backend.to_str())
    is_generic = type(original) is transformers.PreTrainedTokenizerFast
    # A class that only config.json implies would be lost without the model.
    class_name = GENERIC_CLASS if is_generic else type(original).__name__
    config: dict[str, Any] = {"tokenizer_class": class_name}
    config |= files.read_model_config(str(folder), CONFIG_FILE)
    ids = tokenizer.backend.get_vocab()
    content = _with_vocabulary(files.read_model_config(base, TOKENIZER_FILE) or new, new, ids)
    if listed := config.get("added_tokens_decoder"):
        entries = ((ids.get(entry["content"], old), entry) for old, entry in listed.items())
        config["added_tokens_decoder"] = {str(token_id): entry for token_id, entry in entries}
    listed = files.read_model_config(str(folder), ADDED_TOKENS_FILE)
    if (moved := {token: ids.get(token, old) for token, old in listed.items()}) != listed:
        write_json(folder / ADDED_TOKENS_FILE, moved)
    if is_generic:
        content["pre_tokenizer"] = new["pre_tokenizer"]  # It may now cut special tokens open.
    if has_new_rules(original.backend_tokenizer, tokenizer.backend):
        # The base's class would put its own rules back, so the files say all that it implied.
        implied = {"model_input_names": original.model_input_names, **original.special_tokens_map}
        config, content = implied | config | {"tokenizer_class": GENERIC_CLASS}, new
    stored = files.find_file(base, TOKENIZER_FILE)
    is_compact = stored and b"\n" not in stored.read_bytes().rstrip()
    encoded = msgspec.json.encode(content) if is_compact else json_bytes(content).rstrip()
    (folder / TOKENIZER_FILE).write_bytes(encoded)
    write_json(folder / CONFIG_FILE, config)
    roles = {"pad": tokenizer.roles.get("eos")} | tokenizer.roles  # Without a pad token, EOS pads.
    for role in ("eos", "pad"):
        if roles.get(role) not in (None, getattr(original, f"{role}_token")):
            _name_special_token(folder, role, str(roles[role]), new["added_tokens"])
    # Version 4 of transformers has classes that read only these.
    older = {"bpe": VOCAB_JSON, "wordpiece": VOCAB_TXT}.get(tokenizer.algorithm)
    if older and files.find_file(base, older):
        tokenizer.backend.model.save(str(folder))


def _with_vocabulary(
    stored: dict[str, Any], new: dict[str, Any], ids: dict[str, int]
) -> dict[str, Any]:
    """Change only the tokens of a `tokenizer.json`, since other runtimes go by its own rules."""
    known = {token["content"] for token in stored["added_tokens"]}
    added = [token for token in new["added_tokens"] if token["content"] not in known]
    tokens = {key: new["model"][key] for key in ("vocab", "merges") if key in new["model"]}
    if isinstance(pieces := stored["model"]["vocab"], list):  # Loading rounds Unigram's scores.
        scores, unknown_id = dict(pieces), stored["model"].get("unk_id")
        tokens["vocab"] = [(piece, scores.get(piece, score)) for piece, score in tokens["vocab"]]
        tokens["unk_id"] = None if unknown_id is None else ids[pieces[unknown_id][0]]
    elif isinstance(next(iter(stored["model"].get("merges", ())), None), str):
        # This older form is much shorter, but cannot hold a token with a space in it.
        joined = [" ".join(merge) for merge in tokens["merges"]]
        tokens |= {"merges": joined} if all(merge.count(" ") == 1 for merge in joined) else {}
    changes = {"added_tokens": stored["added_tokens"] + added, "model": stored["model"] | tokens}
    return with_new_ids(stored | changes, ids)


def _name_special_token(folder: Path, role: str, token: str, added: list[dict[str, Any]]) -> None:
    for name in (CONFIG_FILE, "special_tokens_map.json"):
        if config := files.read_model_config(str(folder), name):
            if "added_tokens_decoder" in config:
                for entry in (dict(entry) for entry in added if entry["content"] == token):
                    config["added_tokens_decoder"].setdefault(str(entry.pop("id")), entry)
            write_json(folder / name, config | {f"{role}_token": token})
