"""Everything that is known of folders in an older format. No other module tells formats apart.

What is read from format 1 is upgraded in memory, so opening a folder never changes it. Two releases
wrote that format. The first had no search and no pad token, and recorded less. The second added
fields, but no pad token either.
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from tokenizer_training.formatting import join_names
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.folders import PLAN_FILE, PROVENANCE_FILE, WORK_FOLDER

FORMAT_VERSION = 2
_PAD = "<|pad|>"
# The first release chose by ranking if its budget bought this many steps for each model.
_MIN_RANKED_STEPS = 300
_UNREAD_FILES = re.compile(r" That never reached (?![\d,]+ of its files\.).*")
Json = dict[str, Any]


def upgrade_provenance(stored: Json) -> Json:
    """Return the content of a `provenance.json` or a `plan.json` in the current format."""
    if stored["format_version"] == 1 and stored["kind"] == "run":
        stored["settings"].setdefault("allow_special", False)
    return stored | {"format_version": FORMAT_VERSION}


def upgrade_run_results(stored: Json) -> Json:
    """Return the content of a run's `results.json` in the current format."""
    chosen = stored["chosen_tokenizer"]
    empty: Json = {"candidates": [], "gains": {}, "confirmations": [], "baselines": []}
    search = stored.get("search") or empty | {"default": chosen, "answer": [f"Use {chosen}."]}
    return stored | {"search": search}


def upgrade_checkpoint(
    path: Path,
    metadata: Mapping[str, str],
    key: str,
    earlier_keys: Iterable[str],
    progress: Progress,
) -> Json:
    """Return a checkpoint's record in the current format.

    `key` is that of the run which would resume it. Format 1 left less out of the validation text,
    and gave the same run one of `earlier_keys`.
    """
    record: Json = json.loads(metadata["record"])
    if "format_version" in metadata:
        return record
    # A ranking named a model's folder and its checkpoint by one key, and stored no plan for it.
    if path.parent.name == f"training-{record['key']}":
        record["key"] = key
    if record["key"] == key or record["key"] not in earlier_keys:
        return record
    message = "This checkpoint's validation scores include near-duplicates, so they are dropped."
    progress(Note(message))
    previous_step = 0
    for point in record["curve"]:
        record["summed_loss"] += point["loss"] * (point["step"] - previous_step)
        previous_step = point["step"]
    return record | {"key": key, "curve": [], "best_step": None, "best_loss": None}


def plan_for_key(plan: Any) -> Json:
    """Return a plan's fields for a fingerprint. Two that earlier plans lack count only if set."""
    later = "untied_head", "aligns_windows"
    return {name: value for name, value in vars(plan).items() if value or name not in later}


def indexed_corpora(index: Mapping[str, Any], in_provenance: Collection[Json]) -> list[Json]:
    """Return the corpora of a `seen.npz`. The first release listed them only in the provenance."""
    if "corpora" in index:
        return msgspec.json.decode(index["corpora"].item(), type=list[Json])
    return [corpus | {"has_hashes": True} for corpus in in_provenance]


def has_private_card(folder: Path) -> bool:
    """Return whether the folder's card is of format 1, and so may name the corpus's files."""
    return _read(folder / PROVENANCE_FILE).get("format_version") == 1


def upgrade_edited_card(card: str) -> str:
    """Return a card without the names of the files that `--max-bytes` left unread."""
    return _UNREAD_FILES.sub("", card)


def tokenizer_key(model_folder: Path, without_config: str, with_config: str) -> str:
    """Return the fingerprint by which a model's folder names its tokenizer.

    That of the first release leaves out the configuration, and such a folder keeps it.
    """
    return without_config if _stored_key(model_folder) == without_config else with_config


def measure_without_search(run_folder: Path, tokenizer_keys: Collection[str]) -> str | None:
    """Return `rank` or `bigram` if the first release began this run, which then goes on so."""
    work = run_folder / WORK_FOLDER
    choice = _read(work / "choice.json").get("result")
    if (work / "search").exists() or not (choice or is_begun_with(run_folder, *tokenizer_keys)):
        return None
    is_ranked = (run_folder / "ranking" / "results.json").exists()
    if results := _read(run_folder / "results.json"):
        is_ranked = results.get("chosen_by") == "rank"
    elif choice:
        is_ranked = choice["steps"] >= _MIN_RANKED_STEPS
    return "rank" if is_ranked else "bigram"


def is_begun_with(run_folder: Path, *tokenizer_keys: str) -> bool:
    """Return whether a run's model, finished or not, has a tokenizer with one of these keys."""
    return _stored_key(run_folder / "model") in tokenizer_keys


def tokenizer_name(folder: Path, name: str, split_pattern: str | None) -> str:
    """Return the name of a tokenizer in `folder`. The first release put no pattern's hash in it."""
    earlier = re.sub(r"-pattern-[0-9a-f]{6}", "-pattern", name)
    settings = _read(folder / earlier / PROVENANCE_FILE).get("settings", {})
    return earlier if split_pattern and settings.get("split_pattern") == split_pattern else name


def lacks_pad_tokens(folder: Path) -> bool:
    """Return whether the folder holds tokenizers, and none of them has a pad token."""
    results = _stored_tokenizers(folder)
    return bool(results) and all(_PAD not in (r.get("special_tokens") or ()) for r in results)


def takes_pad_token(folder: Path, is_searched: bool) -> bool:
    """Return whether the tokenizer for this folder gets a pad token, which format 1 lacked."""
    # A stored tokenizer keeps its ids, and a stored search its candidates and so its choice.
    is_stored = is_searched or (folder / PROVENANCE_FILE).exists()
    return not (is_stored and lacks_pad_tokens(folder.parent))


def keeps_text_for_mix(folder: Path) -> bool:
    """Return whether the folder is from when a mix got `text`, and no result had `parity`."""
    results = [r for r in _stored_tokenizers(folder) if "qwen35" not in r.get("tokenizer", "")]
    is_replaced = any(result.get("profile") == "qwen35" for result in results)
    return any("parity" not in result for result in results) and not is_replaced


def is_new_to_search(folder: Path, profile: str | None, digits: str | None, runtime: bool) -> bool:
    """Return whether a search from that time lacked a pre-tokenizer, and must keep its choice."""
    results = _stored_tokenizers(folder)
    is_new = digits == "pairs" or bool(digits and runtime)
    is_new |= profile == "qwen35" and all(result.get("profile") != profile for result in results)
    return is_new and bool(results) and all("parity" not in result for result in results)


def describe_outdated_tokenizer(
    folder: Path, special_tokens: Collection[str], keeps_marks: bool, allows_special: bool
) -> str | None:
    """Say what a stored tokenizer lacks of the properties that a new one would have."""
    stored = _read(folder / PROVENANCE_FILE).get("result", {}).get("special_tokens")
    faults = {
        "cuts letters from their combining marks": stored is None and keeps_marks,
        "treats its special tokens as plain text": stored is None and allows_special,
        "has no pad token of its own": _PAD in special_tokens and _PAD not in (stored or ()),
    }
    if not (found := join_names(fault for fault, applies in faults.items() if applies)):
        return None
    return (
        f"{folder} is from an earlier version, and {found}. Train into another --out for a new one."
    )


def _stored_tokenizers(folder: Path) -> list[Json]:
    paths = folder.glob(f"[!.]*/{PROVENANCE_FILE}")  # That in .work is of the folder itself.
    return [_read(path).get("result", {}) for path in paths]


def _stored_key(model_folder: Path) -> object:
    stored = _read(model_folder / PROVENANCE_FILE) or _read(model_folder / WORK_FOLDER / PLAN_FILE)
    return stored.get("settings", {}).get("tokenizer")


def _read(path: Path) -> Json:
    try:
        stored = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return stored if isinstance(stored, dict) else {}
