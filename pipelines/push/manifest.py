"""What a folder sends. Only files of known names are ever read, so nothing else can go."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from model_configs import load_presets
from pipelines.outputs import REPORT_FILE, find_run
from pipelines.pretrain.result import PretrainResult
from pipelines.push.card import has_sound_metadata, is_card
from pipelines.push.checks import WEIGHTS_FILE, refuse_corpus_as_vocabulary, refuse_secrets
from pipelines.run.card import rebuild_card
from pipelines.train_tokenizers.result import TrainedTokenizer
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names
from tokenizer_training.parsing import missing_path_error, path_exists
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.card_checksum import CARD_FILE, has_edited_card
from tokenizer_training.store.folders import WORK_FOLDER
from tokenizer_training.store.provenance import PROVENANCE_FILE, Provenance, read_provenance
from tokenizer_training.training.saving import CONFIG_FILE, TOKENIZER_FILE


@dataclass(frozen=True)
class UploadManifest:
    kind: str
    files: dict[str, Path]
    """By their names on the Hub."""
    card: str


def build_manifest(
    given: Path, *, with_report: bool, token: str | None, progress: Progress
) -> UploadManifest:
    folder, provenance = _locate(given)
    files = {name: folder / name for name in _known_files(provenance)}
    if missing := [name for name, path in files.items() if not path.is_file()]:
        raise UserError(
            f"{folder} lacks {join_names(missing)}. The command that made it makes it again."
        )
    edited = [name for name in provenance.edited_files(folder) if name in files]
    if changed := [name for name in edited if name in (WEIGHTS_FILE, TOKENIZER_FILE)]:
        raise UserError(
            f"{folder / changed[0]} has been edited or damaged, so the card does not describe it. "
            "Put it back, or train it again with --overwrite."
        )
    for name in edited:
        _require_json(files[name])
    try:
        if provenance.kind == "model":
            size = msgspec.convert(provenance.result, PretrainResult).corpus.train_bytes
        else:
            size = msgspec.convert(provenance.result, TrainedTokenizer).trained_bytes
    except msgspec.ValidationError:
        raise UserError(f"{folder / PROVENANCE_FILE} is damaged. Put it back.") from None
    refuse_corpus_as_vocabulary(files[TOKENIZER_FILE], size)
    text = _card_of(folder, provenance)
    if has_edited_card(folder):
        edited.append(CARD_FILE)
    if (folder / "LICENSE").exists():
        progress(Note("LICENSE is not among the files that are sent. `hf upload` can add it."))
    if edited:
        progress(Note(f"With your edits to {join_names(edited)}."))
    if with_report:
        files[REPORT_FILE] = _report_of(folder)
    texts = {path: path.read_bytes() for name, path in files.items() if name != WEIGHTS_FILE}
    for path, content in (texts | {folder / CARD_FILE: text.encode()}).items():
        refuse_secrets(path, content, token, is_edited=path.name in edited)
    return UploadManifest(provenance.kind, files, text)


def _locate(given: Path) -> tuple[Path, Provenance]:
    """A run stands for its model, and a folder of one tokenizer for that."""
    if not path_exists(str(given)):
        raise missing_path_error(str(given))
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
            f"{given} holds several tokenizers ({join_names(one.name for one in inside)}). Give the "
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
    path = folder / CARD_FILE
    try:
        text = path.read_text("utf-8-sig")
    except FileNotFoundError:
        return rebuild_card(folder, provenance)
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8. Save it as that.") from None
    if not has_sound_metadata(text):
        raise UserError(f"The metadata at the top of {path} is not a valid YAML mapping. Mend it.")
    if not is_card(text):
        raise UserError(
            f"{path} has no metadata, so it does not look like a card. Move it away, and push "
            "makes one."
        )
    return text


def _report_of(folder: Path) -> Path:
    if (run := find_run(folder)) is None:
        raise UserError(f"{folder} is not part of a run, so it has no report for --with-report.")
    if not (run / REPORT_FILE).is_file():
        raise UserError(f"{run} has no {REPORT_FILE}. The same `subwordlab run` writes it.")
    return run / REPORT_FILE


def _require_json(path: Path) -> None:
    try:
        msgspec.json.decode(path.read_bytes(), type=dict)
    except (msgspec.DecodeError, UnicodeError):
        raise UserError(f"{path} has been edited, and is no longer JSON. Mend it.") from None
