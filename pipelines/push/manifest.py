"""List and check the files to upload. Only files with known names are read."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from model_configs import load_presets
from pipelines.check.api import require_loadable
from pipelines.choosing.card import rebuild_card
from pipelines.extend.card import extension_card
from pipelines.extend.result import EXTENDED_KINDS
from pipelines.models.files import WEIGHTS_FILE, license_files, settings_files
from pipelines.outputs import REPORT_FILE, find_run
from pipelines.push.card import parse_card
from pipelines.reporting.redaction import public_provenance
from pipelines.train_tokenizers.result import TrainedTokenizer
from pipelines.training.result import PretrainResult
from pipelines.trim.card import trim_card
from pipelines.trim.result import ID_MAP_FILE, TRIMMED_KINDS
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes, join_names
from tokenizer_training.held_out.split import SplitSizes
from tokenizer_training.loading.files import USUAL_NAMES
from tokenizer_training.parsing import missing_path_error, path_exists
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.fingerprints import CARD_FILE, has_checksum, is_edited
from tokenizer_training.store.folders import PROVENANCE_FILE, WORK_FOLDER, json_bytes
from tokenizer_training.store.provenance import Provenance, read_provenance
from tokenizer_training.store.upgrade import has_private_card, upgrade_edited_card
from tokenizer_training.training.saving import CONFIG_FILE, TOKENIZER_FILE

WEIGHTS_PATTERN = re.compile(r"model(-\d+-of-\d+)?\.safetensors|model\.safetensors\.index\.json")
CHAT_TEMPLATE_PATTERN = re.compile(r"(chat_template|additional_chat_templates/[^/\\]+)\.jinja")
_DERIVED_CARDS = dict.fromkeys(EXTENDED_KINDS, extension_card) | dict.fromkeys(
    TRIMMED_KINDS, trim_card
)
_PUSHED_AS = {kind: kind.split()[-1] for kind in ("tokenizer", "model", *_DERIVED_CARDS)}
_HUB_TOKEN = re.compile(rb"\bhf_[A-Za-z0-9]{30,}")
# A vocabulary entry this long, about seven English words, quotes the corpus.
_MIN_QUOTATION_BYTES, _MAX_QUOTED_SHARE = 40, 0.05


@dataclass(frozen=True)
class UploadManifest:
    """A card and the files to send, keyed by their names on the Hub."""

    kind: str
    files: dict[str, Path | bytes]
    card: str

    def with_card(self, card: str | None) -> dict[str, Path | bytes]:
        """Return the files, and the card as it is sent, if it is."""
        return self.files | ({CARD_FILE: card.encode()} if card else {})


def build_manifest(
    folder: Path, with_report: bool, token: str | None, progress: Progress
) -> UploadManifest:
    """Return what to upload from `folder`, and refuse anything damaged or secret."""
    folder, provenance = _locate_pushable(folder)
    files = {name: folder / name for name in _known_files(folder, provenance)}
    if missing := join_names(name for name, path in files.items() if not path.is_file()):
        raise UserError(f"{folder} lacks {missing}. Repeat the command that made it.")
    edited = [name for name in provenance.edited_files(folder) if name in files]
    _require_harmless_edits(folder, edited)
    _refuse_corpus_as_vocabulary(folder, provenance)
    card = _read_card(folder, provenance)
    if is_edited(folder / CARD_FILE):
        edited.append(CARD_FILE)
    if (folder / "LICENSE").exists() and "LICENSE" not in files:
        progress(Note("LICENSE is not among the files that are sent. `hf upload` can add it."))
    if edited:
        progress(Note(f"The push includes your edits to {join_names(edited)}."))
    if with_report:
        files[REPORT_FILE] = _find_report(folder, provenance)
    for name, path in (files | {CARD_FILE: folder / CARD_FILE}).items():
        if path.suffix != ".safetensors":
            content = card.encode() if name == CARD_FILE else path.read_bytes()
            local_paths = [folder.resolve(), Path.cwd(), Path.home()] if name in edited else []
            _refuse_secrets(path, content, token, local_paths)
    require_loadable(folder, any(name.endswith(".json") for name in edited), progress)
    public = {PROVENANCE_FILE: json_bytes(public_provenance(provenance))}
    return UploadManifest(_PUSHED_AS[provenance.kind], {**files, **public}, card)


def _locate_pushable(folder: Path) -> tuple[Path, Provenance]:
    """Return the folder itself, a run's model, or the only tokenizer that the folder holds."""
    if not path_exists(str(folder)):
        raise missing_path_error(str(folder))
    provenance = read_provenance(folder)
    if provenance is None:
        if read_provenance(folder / WORK_FOLDER):
            raise UserError(f"{folder} is unfinished. The command that began it resumes it.")
        raise UserError(
            f"{folder} is not a folder that subwordlab made: it has no {PROVENANCE_FILE} of ours. "
            "Give the folder of a tokenizer, a model or a run, or send this with `hf upload`."
        )
    if provenance.kind in _PUSHED_AS:
        return folder, provenance
    if provenance.kind == "run":
        return _locate_pushable(folder / "model")
    children = sorted(path.parent for path in folder.glob(f"*/{TOKENIZER_FILE}"))
    if not children:
        raise UserError(f"{folder} holds no tokenizer and no model. Give the folder of one.")
    if len(children) > 1:
        raise UserError(
            f"{folder} holds several tokenizers ({join_names(child.name for child in children)}). "
            f"Give the folder of one, such as {children[0]}."
        )
    return _locate_pushable(children[0])


def _known_files(folder: Path, provenance: Provenance) -> list[str]:
    templates = filter(CHAT_TEMPLATE_PATTERN.fullmatch, provenance.files)
    of_base = settings_files(str(folder), with_model=True)
    with suppress(UserError):  # A damaged card gets its own message.
        of_base |= license_files(str(folder))
    carried = [name for name in (*of_base, *USUAL_NAMES, ID_MAP_FILE) if name in provenance.files]
    names = [TOKENIZER_FILE, CONFIG_FILE, *templates, *carried, PROVENANCE_FILE]
    if _PUSHED_AS[provenance.kind] == "tokenizer":
        return names
    weights = list(filter(WEIGHTS_PATTERN.fullmatch, provenance.files)) or [WEIGHTS_FILE]
    # An encoder has none of these, and a model from before a preset was added has no file for it.
    configs = [f"{name}.json" for name in ("generation_config", *load_presets())]
    saved = [name for name in configs if name in provenance.files]
    return [*weights, "config.json", *saved, *names]


def _require_harmless_edits(folder: Path, edited: list[str]) -> None:
    for name in edited:
        if name == TOKENIZER_FILE or WEIGHTS_PATTERN.fullmatch(name):
            raise UserError(
                f"{folder / name} has been edited or damaged, so the card does not describe it. "
                "Put it back, or train it again with --overwrite."
            )
    for path in (folder / name for name in edited if name.endswith(".json")):
        try:
            msgspec.json.decode(path.read_bytes(), type=dict | list)
        except (msgspec.DecodeError, UnicodeError):
            raise UserError(f"{path} has been edited, and is no longer JSON. Fix it.") from None


def _refuse_corpus_as_vocabulary(folder: Path, provenance: Provenance) -> None:
    """Refuse a word tokenizer whose words are whole paragraphs, molecules or genes."""
    try:
        if provenance.kind == "model":
            trained_bytes = msgspec.convert(provenance.result, PretrainResult).corpus.train_bytes
        elif provenance.kind in _DERIVED_CARDS:
            trained_bytes = msgspec.convert(provenance.result.get("corpus"), SplitSizes).train_bytes
        else:
            trained_bytes = msgspec.convert(provenance.result, TrainedTokenizer).trained_bytes
    except msgspec.ValidationError:
        raise UserError(f"{folder / PROVENANCE_FILE} is damaged. Put it back.") from None
    model = msgspec.json.decode((folder / TOKENIZER_FILE).read_bytes())["model"]
    words = model["vocab"] if model.get("type") == "WordLevel" else ()
    quoted = sum(size for word in words if (size := len(word.encode())) >= _MIN_QUOTATION_BYTES)
    if quoted > _MAX_QUOTED_SHARE * trained_bytes:
        raise UserError(
            f"The words of {folder / TOKENIZER_FILE} are so long that they quote "
            f"{format_bytes(quoted)} of the corpus verbatim, so nothing was sent. Push a subword "
            "tokenizer instead."
        )


def _read_card(folder: Path, provenance: Provenance) -> str:
    path = folder / CARD_FILE
    if not is_edited(path) and (has_private_card(folder) or not path.exists()):
        make_card = _DERIVED_CARDS.get(provenance.kind, rebuild_card)
        return make_card(public_provenance(provenance), folder)
    try:
        card = path.read_text("utf-8-sig")
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    metadata, _ = parse_card(card)
    if metadata is None:
        raise UserError(f"The metadata at the top of {path} is not a valid YAML mapping. Fix it.")
    if not metadata and not has_checksum(path):
        raise UserError(
            f"{path} has no metadata, so it does not look like a card. Move it away, and push "
            "makes one."
        )
    return upgrade_edited_card(card)


def _find_report(folder: Path, provenance: Provenance) -> Path:
    run = folder if provenance.kind in _DERIVED_CARDS else find_run(folder)
    if run is None:
        raise UserError(f"{folder} is not part of a run, so it has no report for --with-report.")
    if not (run / REPORT_FILE).is_file():
        raise UserError(f"{run} has no {REPORT_FILE}. The command that made it writes one.")
    return run / REPORT_FILE


def _refuse_secrets(file: Path, content: bytes, token: str | None, local_paths: list[Path]) -> None:
    # A short placeholder for a token, such as "test", would be found in any vocabulary.
    if _HUB_TOKEN.search(content) or (token and len(token) >= 16 and token.encode() in content):
        raise UserError(
            f"{file} holds what looks like a Hub token, so nothing was sent. Take it out of that "
            "file, or out of the corpus if it came from there."
        )
    for path in (str(path) for path in local_paths if len(path.parts) > 1):
        if re.search(rb"(?<![\w.])" + re.escape(path.encode(errors="replace")) + rb"\b", content):
            raise UserError(f"{file} names {path}, a path of this machine. Take that out.")
