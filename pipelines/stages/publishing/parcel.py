"""What a folder sends. Only files of known names are ever read, so nothing else can go."""

import re
from dataclasses import dataclass
from pathlib import Path

import msgspec

from model_configs import load_presets
from pipelines.stages.outputs import REPORT_FILE
from pipelines.writing.cards import card
from tokenizer_training.errors import UserError
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.folders import WORK_FOLDER
from tokenizer_training.store.provenance import PROVENANCE_FILE, Provenance, read_provenance
from tokenizer_training.store.seals import CARD_FILE, has_users_card
from tokenizer_training.training.saving import CONFIG_FILE, TOKENIZER_FILE
from tokenizer_training.typed_paths import exists, missing_path
from tokenizer_training.wording import listed

WEIGHTS_FILE = "model.safetensors"
_HUB_TOKEN = re.compile(rb"\bhf_[A-Za-z0-9]{30,}")


@dataclass(frozen=True)
class Parcel:
    kind: str
    files: dict[str, Path]
    """By their names on the Hub."""
    card: str


def pack(given: Path, *, with_report: bool, token: str | None, progress: Progress) -> Parcel:
    folder, provenance = _locate(given)
    files = {name: folder / name for name in _known_files(provenance)}
    if missing := [name for name, path in files.items() if not path.is_file()]:
        raise UserError(
            f"{folder} lacks {listed(missing)}. The command that made it makes it again."
        )
    edited = [name for name in provenance.edited_files(folder) if name in files]
    if changed := [name for name in edited if name in (WEIGHTS_FILE, TOKENIZER_FILE)]:
        raise UserError(
            f"{folder / changed[0]} has been edited or damaged, so the card does not describe it. "
            "Train it again with --overwrite, or send it with `hf upload`."
        )
    for name in edited:
        _require_json(files[name])
    if has_users_card(folder):
        edited.append(CARD_FILE)
    if edited:
        progress(Note(f"With your edits to {listed(edited)}."))
    if with_report:
        files[REPORT_FILE] = _report_of(folder)
    texts = {path: path.read_bytes() for name, path in files.items() if name != WEIGHTS_FILE}
    text = _card_of(folder, provenance)
    for path, content in (texts | {folder / CARD_FILE: text.encode()}).items():
        _refuse_secrets(path, content, token, is_edited=path.name in edited)
    return Parcel(provenance.kind, files, text)


def _locate(given: Path) -> tuple[Path, Provenance]:
    """A run stands for its model, and a folder of one tokenizer for that."""
    if not exists(str(given)):
        raise missing_path(str(given))
    provenance = read_provenance(given)
    if provenance is None:
        if read_provenance(given / WORK_FOLDER):
            raise UserError(f"{given} is unfinished. The command that began it resumes it.")
        raise UserError(
            f"{given} is not a folder that subwordlab made: it has no {PROVENANCE_FILE} of ours. "
            "Give the folder of a tokenizer, a model or a run, or send this with `hf upload`."
        )
    if provenance.kind in ("tokenizer", "model"):
        return given, provenance
    if provenance.kind == "run":
        return _locate(given / "model")
    inside = sorted(path.parent for path in given.glob(f"*/{TOKENIZER_FILE}"))
    if not inside:
        raise UserError(f"{given} holds no tokenizer and no model. Give the folder of one.")
    if len(inside) > 1:
        raise UserError(
            f"{given} holds several tokenizers ({listed(one.name for one in inside)}). Give the "
            f"folder of one, such as {inside[0]}."
        )
    return _locate(inside[0])


def _known_files(provenance: Provenance) -> list[str]:
    names = [TOKENIZER_FILE, CONFIG_FILE, PROVENANCE_FILE]
    if provenance.kind == "tokenizer":
        return names
    # A model from before a preset was added has no file for it.
    presets = [file for name in load_presets() if (file := f"{name}.json") in provenance.files]
    return [WEIGHTS_FILE, "config.json", "generation_config.json", *presets, *names]


def _card_of(folder: Path, provenance: Provenance) -> str:
    try:
        return (folder / CARD_FILE).read_text("utf-8-sig")
    except FileNotFoundError:
        return card(provenance)
    except UnicodeError:
        raise UserError(f"{folder / CARD_FILE} is not UTF-8. Save it as that.") from None


def _report_of(folder: Path) -> Path:
    """That of the run which holds the folder, as its `model/` or among its `tokenizers/`."""
    path = folder.resolve()
    run = path.parent if path.name == "model" else path.parent.parent
    is_in_place = path == run / "model" or path.parent == run / "tokenizers"
    provenance = read_provenance(run) if is_in_place else None
    if provenance is None or provenance.kind != "run":
        raise UserError(f"{folder} is not part of a run, so it has no report for --with-report.")
    if not (run / REPORT_FILE).is_file():
        raise UserError(f"{run} has no {REPORT_FILE}. The same `subwordlab run` writes it.")
    return run / REPORT_FILE


def _require_json(path: Path) -> None:
    try:
        msgspec.json.decode(path.read_bytes(), type=dict)
    except (msgspec.DecodeError, UnicodeError):
        raise UserError(f"{path} has been edited, and is no longer JSON. Mend it.") from None


def _refuse_secrets(path: Path, content: bytes, token: str | None, *, is_edited: bool) -> None:
    # A stand-in for a token, such as "test", would be found in any vocabulary.
    if _HUB_TOKEN.search(content) or (token and len(token) >= 16 and token.encode() in content):
        raise UserError(
            f"{path} holds what looks like a Hub token, so nothing was sent. Take it out of that "
            "file, or out of the corpus if it came from there."
        )
    places = [path.parent.resolve(), Path.cwd(), Path.home()] if is_edited else []
    for place in (str(place) for place in places if len(place.parts) > 1):
        if re.search(rb"(?<![\w.])" + re.escape(place.encode(errors="replace")) + rb"\b", content):
            raise UserError(f"{path} names {place}, a path of this machine. Take that out.")
