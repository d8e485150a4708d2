"""List the pre-tokenizers that a search tries."""

from dataclasses import replace

from pipelines.choosing.candidates import Candidate
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.runtimes.portability import find_refusal, nearest_profile
from tokenizer_training.training import profiles
from tokenizer_training.training.algorithms.bpe import BPE
from tokenizer_training.training.options import TokenizerOptions


def other_pre_tokenizers(base: Candidate, train: Corpus) -> list[TokenizerOptions]:
    """Return `base` with each other profile and digit rule that could suit the text."""
    options = base.options
    if base.is_domain_baseline or options.profile or options.split_pattern or options.digits:
        return []
    passages = train.sample(profiles.DETECTION_BYTES, 0).passage_texts()
    names = profiles.suitable_profiles(passages)
    digit_rules = [*profiles.DIGIT_RULES] if profiles.has_many_digits(passages) else []
    # Both runtimes have qwen35, which keeps digits apart.
    if (len(train.stored) > 1 and "text" in names) or (options.runtime and digit_rules):
        names.append("qwen35")
    if base.profile == "qwen35":  # It has single digits already.
        digit_rules = [rule for rule in digit_rules if rule != "single"]
    if runtimes := options.runtime:
        bpe = BPE("lossless", base.profile, has_marks=profiles.has_marks(passages))
        names = [nearest_profile(replace(bpe, profile=name), runtimes) for name in names]
        digit_rules = [r for r in digit_rules if not find_refusal(replace(bpe, digits=r), runtimes)]
    return [
        *(replace(options, profile=name) for name in dict.fromkeys(names) if name != base.profile),
        *(replace(options, digits=rule) for rule in digit_rules),
    ]
