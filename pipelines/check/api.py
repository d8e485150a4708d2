"""`check` finds what will go wrong with any tokenizer or model, and says how to fix it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from pipelines import keywords
from pipelines.check import files, model, special, text
from pipelines.check.result import FAIL, PASS, WARN, CheckResult, Finding, problems, skipped
from pipelines.check.subject import Subject as Subject
from pipelines.check.subject import is_encoding_error
from pipelines.models.arguments import auto_location, locate_tokenizer_or_model
from pipelines.models.chat import refuse_runaway_template
from tokenizer_training.corpus.corpus import Corpus, concat_corpora, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.loading.arguments import TokenizerLike
from tokenizer_training.parsing import split_commas
from tokenizer_training.progress import Progress, Step, silent
from tokenizer_training.store.provenance import read_provenance

_MAX_CORPUS_BYTES, _MAX_BUILTIN_BYTES = 500_000, 50_000
COMPARISONS = [
    f"same_{name}" for name in ("ids", "encoding", "decoding", "settings", "files", "outputs")
]


@dataclass(frozen=True)
class Check:
    """A `Check` is named after its function."""

    function: Callable[[Subject], Finding]
    why: str
    """Why its warning or failure matters."""
    breaks_loading: bool = False
    """Whether its failure harms anyone who loads the files, which stops `push`."""

    def run(self, subject: Subject) -> Finding:
        """Return the finding, with the check's name and its reason filled in."""
        try:
            finding = self.function(subject)
        except Exception as error:
            if not is_encoding_error(error):
                raise
            finding = skipped("It cannot encode the text that this needs. See unknown_tokens.")
        why = self.why if finding.status in (WARN, FAIL) else ""
        return replace(finding, check=self.function.__name__, why=why)


_TABLE = [
    Check(text.round_trip, "A model can neither see nor write what its tokenizer loses."),
    Check(text.unknown_tokens, "All such text looks the same to a model."),
    Check(
        text.combining_marks,
        "No token can hold a whole syllable, so such text needs far more tokens.",
    ),
    Check(text.numbers, "A model learns arithmetic less well if numbers are cut irregularly."),
    Check(
        text.script_costs, "Such text costs more to process, and less of it fits in the context."
    ),
    Check(
        special.special_tokens,
        "They end documents and mark turns, so a model must get each only where it is meant.",
        breaks_loading=True,
    ),
    Check(
        special.padding,
        "If EOS is used to pad and is masked, a fine-tuned model never learns to stop.",
    ),
    Check(
        special.chat_template,
        "A chat then fails, runs on or has other ids than in tuning, or a user can imitate a turn.",
    ),
    Check(
        special.double_bos,
        "A model was trained with one BOS, and does worse with two or none.",
        breaks_loading=True,
    ),
    Check(files.unreachable_tokens, "They take up embeddings that are never trained."),
    Check(
        files.deterministic,
        "The tokenizers library applies these to every text.",
        breaks_loading=True,
    ),
    Check(
        files.auto_tokenizer,
        "Programs that load it in the two ways give a model different inputs.",
        breaks_loading=True,
    ),
    Check(files.portability, "`pip install tokenizers` gives that version."),
    Check(
        model.weights,
        "The model then does not load, or gives nonsense.",
        breaks_loading=True,
    ),
    Check(
        model.embedding_rows,
        "The model then stops with an error, when it loads or at the first such token.",
        breaks_loading=True,
    ),
    Check(
        model.special_ids,
        "Generation starts from the wrong token, or does not stop at the end of a text.",
        breaks_loading=True,
    ),
    Check(
        model.undertrained_tokens,
        "A model misreads a prompt that has such a token, and cannot repeat it.",
    ),
]
CHECKS = {check.function.__name__: check for check in _TABLE}


@keywords.public
def check(
    source: TokenizerLike,
    *corpora: CorpusLike,
    against: TokenizerLike | None = None,
    tokenizer_only: bool = False,
    skip: str | Sequence[str] = (),
    reading: ReadOptions | None = None,
    progress: Progress = silent,
    **settings: Unpack[keywords.Reading],
) -> CheckResult:
    """Run every check on a tokenizer or a model, and return a finding for each.

    Args:
        source: A tokenizer, a model or a run, as a folder, a file or a Hub id.
        corpora: Text to try it on, besides the built-in examples. Up to 500 kB of it is used.
        against: An earlier tokenizer or model. The checks then say what has changed since that
            one, and whether the change is safe.
        tokenizer_only: Leave out a model's checks, which download its embeddings.
        skip: Checks to leave out, such as `round_trip,numbers`.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of `reading`, such as `column="text"`.

    Example:
        >>> subwordlab.check("runs/molecules", "molecules.csv").failures
    """
    for name in (skipped_names := split_commas(skip)):
        require_one_of("--skip", name, CHECKS if against is None else COMPARISONS)
    corpus = concat_corpora(read_corpora(corpora, reading, progress)) if corpora else None
    if against is not None and corpus is None:
        corpus = read_corpora(["builtin:python-docs"])[0].sample(_MAX_BUILTIN_BYTES, 0)
    subject, old, verdict = _load_subject(source, corpus, tokenizer_only, progress), None, None
    if against is None:
        findings = _run_checks(subject, skipped_names, progress)
    else:
        old = _load_subject(against, corpus, tokenizer_only, progress)
        from pipelines.check.against import compare_subjects

        is_trained = _is_trained(subject)
        findings, verdict = compare_subjects(subject, old, is_trained, skipped_names, progress)
    return CheckResult(
        name=subject.tokenizer.name,
        kind="model" if subject.is_model else "tokenizer",
        vocab_size=subject.tokenizer.vocab_size,
        corpus=subject.corpus.name if subject.corpus else None,
        corpus_bytes=subject.corpus.bytes if subject.corpus else 0,
        findings=findings,
        against=old.tokenizer.name if old else None,
        verdict=verdict,
    )


def _is_trained(subject: Subject) -> bool:
    """Return whether we trained the model on from a base, and it still has those weights."""
    folder = subject.tokenizer.folder
    if not (folder and (provenance := read_provenance(folder))):
        return False
    is_edited = any(name.endswith(".safetensors") for name in provenance.edited_files(folder))
    is_repaired = (provenance.result.get("repair") or {}).get("is_kept")
    return not is_edited and any(
        [is_repaired, *map(provenance.result.get, ("training", "continued"))]
    )


def verify_derived(
    folder: Path,
    base: Subject,
    progress: Progress,
    *,
    is_trained: bool = False,
    old_ids: Sequence[int] | None = None,
) -> list[Finding]:
    """Compare a folder that is about to be saved with its base, and raise if anything broke."""
    from pipelines.check.against import compare_subjects

    derived = _load_subject(folder, base.corpus, not base.is_model, silent)
    findings, _ = compare_subjects(derived, base, is_trained, (), progress, old_ids)
    for finding in findings:
        if finding.status == FAIL:
            raise UserError(
                f"The result would not work as {base.tokenizer.name} does, so it was not saved. It "
                f"fails {finding.check}: {finding.message} {finding.example}".rstrip()
            )
    # Training is what was asked for, and is measured in its own way.
    return [
        replace(f, status=PASS, why="", fix="") if is_trained and f.check == "same_outputs" else f
        for f in findings
    ]


def check_folder(
    folder: Path,
    is_lossy_by_design: bool,
    corpus: Corpus,
    progress: Progress,
    base: Subject | None = None,
) -> list[Finding]:
    """Check what a command has just saved, and mark the problems that its `base` has too."""
    subject = _load_subject(folder, corpus, False, silent)
    # The provenance, which says this, may not be written yet.
    subject.tokenizer.is_lossy_by_design = is_lossy_by_design
    findings = _run_checks(subject, (), progress)
    if base is None:
        return findings
    base = replace(base, corpus=subject.corpus)
    before = {
        finding.check: CHECKS[finding.check].run(base).status for finding in problems(findings)
    }
    return [replace(f, is_inherited=before.get(f.check) in (f.status, FAIL)) for f in findings]


def require_loadable(folder: Path, is_edited: bool, progress: Progress) -> None:
    """Raise if a check fails in a way that would harm anyone who loads the folder."""
    harmless = [name for name, entry in CHECKS.items() if not entry.breaks_loading]
    # As we save a folder, it names the class that follows tokenizer.json, and its true size.
    subject = replace(_load_subject(folder, None, False, silent), uses_transformers=is_edited)
    refuse_runaway_template(subject.tokenizer)
    for finding in _run_checks(subject, harmless, progress):
        if finding.status == FAIL:
            raise UserError(
                f"{folder} fails the check {finding.check}, so nothing was sent. "
                f"{finding.message} {finding.example} {finding.fix}"
            )


def _load_subject(
    source: TokenizerLike, corpus: Corpus | None, tokenizer_only: bool, progress: Progress
) -> Subject:
    location, tokenizer = locate_tokenizer_or_model(source, progress)
    folder = location or (str(tokenizer.folder) if tokenizer.folder else auto_location(tokenizer))
    # Its files alone do not say what its class adds, such as BOS.
    if folder and not (location or tokenizer.folder):
        from pipelines.models.auto_tokenizer import convert_tokenizer

        tokenizer = convert_tokenizer(folder, tokenizer.name)
    sample = corpus.sample(_MAX_CORPUS_BYTES, 0) if corpus else None
    return Subject(tokenizer, folder, bool(location) and not tokenizer_only, sample)


def _run_checks(subject: Subject, skip: Iterable[str], progress: Progress) -> list[Finding]:
    findings = []
    for name, entry in CHECKS.items():
        progress(Step("Checking", detail=name))
        left_out = replace(skipped("--skip left it out."), check=name)
        findings.append(left_out if name in skip else entry.run(subject))
    return findings
