"""Find a model's files, in a folder or on the Hub, and those that a derived model takes over.

A file is taken over only if a loader or a licence needs it. The rest may describe the old
vocabulary, as an ONNX copy does, or may be private, as `training_args.bin` is.
"""

import json
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import msgspec
import yaml

from pipelines.models.hub_cache import cached_for_hub
from tokenizer_training.errors import UserError, explain_hub_errors
from tokenizer_training.loading.config import EXTRA_CONFIG_FILES
from tokenizer_training.loading.files import USUAL_NAMES
from tokenizer_training.parsing import path_exists
from tokenizer_training.store.fingerprints import CARD_FILE
from tokenizer_training.store.folders import write_json
from tokenizer_training.training.saving import CHAT_TEMPLATE_FILE, CONFIG_FILE

MODEL_CONFIG_FILE, GENERATION_CONFIG_FILE = "config.json", "generation_config.json"
WEIGHTS_FILE = "model.safetensors"
EMBEDDING_CONFIG_FILE = "config_sentence_transformers.json"
MODULES_FILE, ADAPTER_FILE = "modules.json", "adapter_config.json"
PROCESSOR_FILES = "*processor_config.json"
LICENSE_KEYS = {"license", "license_name", "license_link"}
_LICENSE_FILES = (
    *("*LICEN[CS]E*", "[Ll]icen[cs]e", "[Ll]icen[cs]e.txt", "[Ll]icen[cs]e.md"),
    *("NOTICE*", "Notice", "Notice.txt", "COPYING*", "USE_POLICY*"),
)
_TOKENIZER_FILES = (
    *(CONFIG_FILE, *EXTRA_CONFIG_FILES, "normalizer.json"),
    *(CHAT_TEMPLATE_FILE, "additional_chat_templates/*.jinja"),
)
_MODEL_FILES = (
    *(MODEL_CONFIG_FILE, f"*{GENERATION_CONFIG_FILE}", PROCESSOR_FILES, "chat_template.json"),
    *(MODULES_FILE, "sentence_*_config.json", EMBEDDING_CONFIG_FILE),
)


@cached_for_hub
def find_file(location: str | None, name: str) -> Path | None:
    """Return a file of a folder or of a repository on the Hub, if it has one of that name."""
    if location is None:
        return None
    if path_exists(location):
        folder = _local_folder(location, [name])
        return folder / name if folder and (folder / name).is_file() else None
    from huggingface_hub import errors, hf_hub_download

    with explain_hub_errors(location, "model"), suppress(errors.EntryNotFoundError):
        return Path(hf_hub_download(location, name))
    return None


def read_model_config(location: str | None, name: str = MODEL_CONFIG_FILE) -> dict[str, Any]:
    """Return the keys of one of a model's JSON files, or none if it has no such file."""
    if (path := find_file(location, name)) is None:
        return {}
    try:
        config = json.loads(path.read_bytes())
    except ValueError:
        config = None
    if not isinstance(config, dict):
        raise UserError(f"The {name} of {location} is not a JSON object. Fix it.")
    return config


def read_license(location: str | None) -> dict[str, str]:
    """Return the licence fields of the card in a folder or a repository."""
    if (card := find_file(location, CARD_FILE)) is None:
        return {}
    from huggingface_hub import metadata_load

    try:
        metadata = metadata_load(card) or {}
    except (yaml.YAMLError, ValueError):
        raise UserError(
            f"The licence of {location} cannot be read, because the metadata at the top of its "
            f"{CARD_FILE} is not valid YAML in UTF-8. Fix it."
        ) from None
    values = {key: value for key, value in metadata.items() if key in LICENSE_KEYS and value}
    # The Hub also takes a list, which nearly always has one entry.
    return {key: str(v[0] if isinstance(v, list) else v) for key, v in values.items()}


def weight_files(folder: Path) -> list[Path]:
    """Return the files of a folder that hold a model's weights."""
    return sorted([*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin")])


def checkpoint_names(location: str, has_file: Callable[[str, str], object]) -> list[str]:
    """Name the files from which `from_pretrained` reads the weights, even if a shard is missing."""
    for name in (WEIGHTS_FILE, "pytorch_model.bin"):
        if has_file(location, name):
            return [name]
        if shards := read_model_config(location, f"{name}.index.json").get("weight_map"):
            return sorted({*shards.values()})
    return []


def checkpoint_files(location: str) -> list[Path]:
    """Return those of the files that exist. From the Hub, they are downloaded."""
    names = checkpoint_names(location, find_file)
    return [file for name in names if (file := find_file(location, name))]


def license_files(location: str | None) -> dict[str, Path]:
    """Return the licence texts, which most licences require of a derived work."""
    link = read_license(location).get("license_link", "")
    is_file = link and "://" not in link
    return match_files(location, [*_LICENSE_FILES, *([link] if is_file else [])])


def settings_files(location: str, *, with_model: bool) -> dict[str, Path]:
    """Return the files that loaders need, apart from the vocabulary and the main weights."""
    patterns = [*_TOKENIZER_FILES, *(_MODEL_FILES if with_model else ())]
    if with_model:
        patterns += [f"{path}/**/*" for path in module_folders(location)]
    return match_files(location, [*patterns, *code_files(location, with_model=with_model)])


def code_files(location: str, *, with_model: bool) -> list[str]:
    """List the Python files that the settings name, and those that these import."""
    configs = (CONFIG_FILE, MODEL_CONFIG_FILE) if with_model else (CONFIG_FILE,)
    classes = [read_model_config(location, name).get("auto_map") for name in configs]
    classes += module_classes(location) if with_model else []
    modules = [*dict.fromkeys(re.findall(r"'(\w+)\.\w+'", str(classes)))]
    for module in modules:  # The list grows as their imports are found.
        if path := find_file(location, f"{module}.py"):
            imported = re.findall(rb"(?m)^\s*from \.(?: import )?(\w+)", path.read_bytes())
            modules += {name.decode() for name in imported} - {*modules}
    return [f"{module}.py" for module in modules]


def module_classes(location: str) -> list[str]:
    """Return the class of each of a sentence-transformers model's modules."""
    return [str(module.get("type")) for module in _modules(location)]


def module_folders(location: str) -> list[str]:
    """Return the folders of a sentence-transformers model's pooling and other modules."""
    return [module["path"] for module in _modules(location) if module.get("path")]


def is_sentence_transformer(location: str) -> bool:
    """Tell whether `SentenceTransformer` loads a model, and not another class of that library."""
    kind = read_model_config(location, EMBEDDING_CONFIG_FILE).get("model_type")
    return kind in (None, "SentenceTransformer") and bool(find_file(location, MODULES_FILE))


def _modules(location: str) -> list[dict[str, Any]]:
    if (path := find_file(location, MODULES_FILE)) is None:
        return []
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[dict[str, Any]])
    except msgspec.DecodeError:
        raise UserError(f"The {MODULES_FILE} of {location} is damaged. Fix it.") from None


def match_files(location: str | None, patterns: Iterable[str]) -> dict[str, Path]:
    """Return the files that match, by their names. None is hidden, or outside the folder."""
    patterns = [p for p in patterns if not Path(p).is_absolute() and ".." not in Path(p).parts]
    if location is None or (folder := _local_folder(location, patterns)) is None:
        return {}
    paths = (path for pattern in patterns for path in sorted(folder.glob(pattern)))
    files = {path.relative_to(folder).as_posix(): path for path in paths if path.is_file()}
    return {name: path for name, path in files.items() if "/." not in f"/{name}"}


def copy_files(files: dict[str, Path], folder: Path) -> None:
    """Copy files into a folder, without the local paths that older configurations record."""
    for name, path in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)
        if name.endswith("config.json"):
            stored = read_model_config(str(folder), name)
            if (config := _without_paths(stored)) != stored:
                write_json(folder / name, config)


def _without_paths(config: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_paths(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if not (key.endswith(("name_or_path", "_file")) and re.search(r"[/\\]", str(value)))
    }


def _local_folder(location: str, patterns: list[str]) -> Path | None:
    if path_exists(location):
        given = Path(location).expanduser()
        if not given.is_file():
            return given
        # A file of another name may lie beside some unrelated project's README and licence.
        return given.parent if given.name in USUAL_NAMES else None
    from huggingface_hub import snapshot_download, utils

    quiet = nullcontext() if utils.are_progress_bars_disabled() else utils.disable_progress_bars()
    with explain_hub_errors(location, "model"), quiet:
        # The client warns if nothing matches, so it also gets files that every base has.
        wanted = [CONFIG_FILE, MODEL_CONFIG_FILE, *(each.replace("**/", "") for each in patterns)]
        return Path(snapshot_download(location, allow_patterns=wanted))
