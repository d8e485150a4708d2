"""This is the table of checks. To add one, write a function of a `Subject`, and list it here."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pipelines.check import files, model, special, text
from pipelines.check.result import FAIL, WARN, Finding, skipped
from pipelines.check.subject import Subject, is_encoding_error


@dataclass(frozen=True)
class Check:
    """A `Check` is named after its function."""

    function: Callable[[Subject], Finding]
    why: str
    """Why its warning or failure matters."""
    needs_model: bool = False
    breaks_loading: bool = False
    """Whether its failure harms anyone who loads the files, which stops `push`."""

    def run(self, subject: Subject) -> Finding:
        """Return the finding, with the check's name and its reason filled in."""
        applies = subject.is_model or not self.needs_model
        try:
            finding = self.function(subject) if applies else skipped("This needs a model.")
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
        "A chat then fails or has other ids than in tuning, or a user can imitate a turn.",
    ),
    Check(
        special.double_bos,
        "A model was trained with one BOS, and does worse with two.",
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
        model.embedding_rows,
        "The model then stops with an error, when it loads or at the first such token.",
        needs_model=True,
        breaks_loading=True,
    ),
    Check(
        model.special_ids,
        "Generation starts from the wrong token, or does not stop at the end of a text.",
        needs_model=True,
        breaks_loading=True,
    ),
    Check(
        model.undertrained_tokens,
        "A model misreads a prompt that has such a token, and cannot repeat it.",
        needs_model=True,
    ),
]
CHECKS = {check.function.__name__: check for check in _TABLE}
