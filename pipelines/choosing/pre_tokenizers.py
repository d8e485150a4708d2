"""List the pre-tokenizers that a search tries."""

from dataclasses import replace

from pipelines.choosing.candidates import Candidate
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.runtimes.portability import RUNTIMES
from tokenizer_training.training import profiles
from tokenizer_training.training.options import TokenizerOptions


def other_pre_tokenizers(base: Candidate, train: Corpus) -> list[TokenizerOptions]:
    """Return `base` with each other profile and digit rule that could suit the text."""
    options = base.options
    if base.is_domain_baseline or options.profile or options.split_pattern or options.digits:
        return []
    passages = train.sample(profiles.DETECTION_BYTES, 0).passage_texts()
    names = profiles.suitable_profiles(passages)
    digit_rules = profiles.DIGIT_RULES if profiles.has_many_digits(passages) else []
    if options.runtime:
        if digit_rules:  # Both runtimes have this profile, which keeps digits apart.
            names, digit_rules = [*names, "qwen35"], []
        choose, marks = RUNTIMES[options.runtime].choose_profile, profiles.has_marks(passages)
        names = list(dict.fromkeys(choose(name, marks) for name in names))
    return [
        *(replace(options, profile=name) for name in names if name != base.profile),
        *(replace(options, digits=rule) for rule in digit_rules),
    ]
