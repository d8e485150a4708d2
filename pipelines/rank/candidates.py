"""Select the tokenizers that can be ranked fairly, and the text to score them on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipelines.rank.options import RankRequest
from pipelines.training.plan import TokenEstimate
from tokenizer_training.errors import UserError
from tokenizer_training.held_out.contamination import EvalText, decontaminate
from tokenizer_training.held_out.mix import sample_held_out
from tokenizer_training.held_out.split import Splits
from tokenizer_training.loading.arguments import to_hf_tokenizer
from tokenizer_training.loading.base import AbstractTokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, Step

# With more, the seeds would still decide the interval, and scoring would take time from training.
MAX_SCORED_BYTES = 120_000
_ROUND_TRIP_BYTES = 200_000


@dataclass(frozen=True)
class RankingInputs:
    """The tokenizers in a ranking, by name, and the text that they share."""

    splits: Splits
    eval_text: EvalText
    tokenizers: dict[str, HFTokenizer]
    estimates: dict[str, TokenEstimate]
    excluded: dict[str, str]
    """The reason for each tokenizer that cannot be ranked."""


def select_candidates(
    splits: Splits,
    tokenizers: Sequence[AbstractTokenizer],
    request: RankRequest,
    progress: Progress,
) -> RankingInputs:
    """Keep the lossless tokenizers, and draw held-out text that none of them was trained on."""
    progress(Step("Checking the tokenizers"))
    if not len(splits.as_assigned(request.split)):
        raise UserError(
            f"rank needs {request.split} text, and there is none. Give a --holdout above 0, or "
            "--validation CORPUS."
        )
    eval_text = decontaminate(splits, request.split, {t.name: t.contamination for t in tokenizers})
    sample = sample_held_out(eval_text.text, MAX_SCORED_BYTES, request.seed)
    eval_text = replace(eval_text, text=sample)
    for note in eval_text.notes:
        progress(Note(note))
    chunks = [*eval_text.text.chunks(), *splits.train.sample(_ROUND_TRIP_BYTES, 0).chunks()]
    kept, excluded = {}, {}
    for loaded in tokenizers:
        try:
            tokenizer = to_hf_tokenizer(loaded)
        except UserError as error:  # Its message begins with the name.
            excluded[loaded.name] = f"It{str(error).removeprefix(loaded.name)}"
            continue
        if tokenizer.is_lossy_by_design or not all(
            encoded.is_exact for encoded in tokenizer.encode_chunks(chunks, with_spans=False)
        ):
            excluded[tokenizer.name] = "Lossy: text that it drops or changes would cost no bits."
        else:  # The contamination index is large, and the workers have no use for it.
            kept[tokenizer.name] = replace(tokenizer.with_eos_token(), contamination=None)
    if not kept:
        reasons = " ".join(f"{name}: {reason}" for name, reason in excluded.items())
        raise UserError(f"No tokenizer can be ranked. {reasons} Give a lossless one with -t.")
    estimates = {name: TokenEstimate.of(splits.train, each) for name, each in kept.items()}
    return RankingInputs(splits, eval_text, kept, estimates, excluded)
