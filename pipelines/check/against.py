"""Say what changed between two tokenizers or models, and whether that is safe."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from pipelines.check import against_model, against_tokenizer
from pipelines.check.pair import Change, Pair, Side
from pipelines.check.result import FAIL, PASS, SKIPPED, WARN, Finding
from pipelines.check.subject import Subject
from pipelines.models.quiet import quiet_transformers
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_all, join_names
from tokenizer_training.progress import Progress, Step

_SEVERITY = PASS, WARN, FAIL


class PairCheck(NamedTuple):
    """A check of two, which is named after its function."""

    function: Callable[[Pair], Iterator[Change]]
    unchanged: str
    why: str
    fix: str


_TABLE = [
    PairCheck(
        against_tokenizer.same_ids,
        "Every token has the id that it had.",
        "A model, and any ids that were stored, would take these for other tokens.",
        "Give each old token its old id and row, and put new tokens after them.",
    ),
    PairCheck(
        against_tokenizer.same_encoding,
        "Every text that was tried gives the same tokens.",
        "A model that was trained on the old tokens gets other input.",
        "Put back the old normalizer, pre-tokenizer, merges and post-processor.",
    ),
    PairCheck(
        against_tokenizer.same_decoding,
        "Every text that was tried decodes as it did.",
        "What a model writes would reach its users as other text.",
        "Put back the old decoder and class, and add words by merges, not by add_tokens.",
    ),
    PairCheck(
        against_tokenizer.same_settings,
        "Its rules, special tokens, template and other settings are the same.",
        "Programs that load it get other behaviour without asking for it.",
        "Put the old value back. If the change is meant, add --skip same_settings.",
    ),
    PairCheck(
        against_model.same_files,
        "No file that a loader or a licence needs is missing.",
        "A loader falls back on its defaults without notice, or a licence is not passed on.",
        "Copy them from the old folder.",
    ),
    PairCheck(
        against_model.same_outputs,
        "The models give the same outputs on text whose tokens are the same.",
        "Stored vectors, thresholds and evaluations no longer apply.",
        "If it was trained on purpose, measure it with `score`, and add --skip same_outputs.",
    ),
]


def compare_subjects(
    new: Subject,
    old: Subject,
    is_trained: bool,
    skip: Collection[str],
    progress: Progress,
    old_ids: Sequence[int] | None = None,
) -> tuple[list[Finding], str]:
    """Return a finding for each comparison, and a sentence that sums them up."""
    progress(Step("Checking", detail="against the old one"))
    before = Side.load(old)
    try:
        pair = Pair(before, Side.load(new), is_trained, old_ids)
    except UserError as error:
        message = "Its tokenizer does not load."
        finding = Finding(check="same_ids", status=FAIL, message=message, example=str(error))
        return [finding], "incompatible: its tokenizer does not load"
    if "same_outputs" not in skip and not pair.models and "old" in pair.errors:
        remedy = "To compare only the tokenizers, add --tokenizer-only."
        raise UserError(f"{pair.errors['old']} So the models cannot be compared. {remedy}")
    findings, changes = [], []
    for entry in _TABLE:
        name = entry.function.__name__
        progress(Step("Checking", detail=name))
        if reason := "--skip left it out." if name in skip else _why_not(name, pair):
            findings.append(Finding(check=name, status=SKIPPED, message=reason))
            continue
        with quiet_transformers():
            found = sorted(entry.function(pair), key=lambda c: -_SEVERITY.index(c.status))
        findings.append(_finding(entry, found))
        changes += found
    return findings, _verdict(changes)


def _why_not(name: str, pair: Pair) -> str | None:
    if name == "same_files" and not (pair.old.subject.folder and pair.new.subject.folder):
        return "This needs two folders."
    if name == "same_outputs" and not pair.models and "new" not in pair.errors:
        return "This needs two models."
    return None


def _finding(entry: PairCheck, changes: list[Change]) -> Finding:
    name = entry.function.__name__
    if not changes:
        return Finding(check=name, status=PASS, message=entry.unchanged)
    worst, message = changes[0], join_names((change.phrase for change in changes), 5)
    # A file's name keeps its case.
    is_word = message.split()[0] in ("it", "its", "the", "some")
    return Finding(
        check=name,
        status=worst.status,
        message=f"{message[0].upper() if is_word else message[0]}{message[1:]}.",
        example=worst.example,
        why="" if worst.status == PASS else entry.why,
        fix="" if worst.status == PASS else entry.fix,
        token_ids=list(worst.token_ids),
    )


def _verdict(changes: list[Change]) -> str:
    if failures := [change.phrase for change in changes if change.status == FAIL]:
        return f"incompatible: {join_names(failures)}"
    phrases = [change.phrase for change in changes if not change.is_consequence]
    if any(change.status == WARN for change in changes):
        return f"compatible, with warnings: {join_all(phrases, 'and')}"
    if not phrases:
        return "compatible: nothing changed"
    return f"compatible: {', '.join(phrases)}, and nothing else changed"
