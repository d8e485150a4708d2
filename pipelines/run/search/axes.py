"""This module lists the tokenizers that a search may try, one axis at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pipelines.run.candidates import Candidate
from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.byte_alphabet import BYTE_ALPHABET
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.runtimes.portability import RUNTIMES
from tokenizer_training.training.algorithms import ALGORITHMS
from tokenizer_training.training.options import TokenizerOptions
from tokenizer_training.training.profiles import (
    DETECTION_BYTES,
    DIGIT_RULES,
    has_many_digits,
    has_marks,
    suitable_profiles,
)

# The first merges change the most, so the steps above the bytes are smaller than doublings.
_SMALL_SIZES = 320, 384
_MAX_MULTIPLE_OF_AUTO, _MAX_VOCAB_SIZE = 4, 65_536
# Unigram is slow to train, and a change of size seldom reverses a wider gap than this.
_MAX_ALGORITHM_GAP = 0.01


def other_sizes(
    asked: Sequence[Candidate], default: Candidate, options: TokenizerOptions
) -> list[TokenizerOptions]:
    """Return the default algorithm and the domain's baselines at each size from bytes upward."""
    sizes = options.vocab_size
    if sizes == ("auto",):
        auto = max(
            (c.requested_size for c in asked if isinstance(c.requested_size, int)), default=0
        )
        smallest = len(BYTE_ALPHABET) + len(default.tokenizer.special_tokens)
        largest = min(_MAX_MULTIPLE_OF_AUTO * auto, _MAX_VOCAB_SIZE)
        ladder = [*_SMALL_SIZES, *(2**power for power in range(9, largest.bit_length()))]
        sizes = (smallest, *(size for size in ladder if size > smallest))
    baselines = [
        name
        for name, algorithm in ALGORITHMS.items()
        if default.profile in algorithm.domains
        and (options.has_default_algorithms or name in options.algorithm)
    ]
    return [
        replace(
            default.options,
            algorithm=[name],
            vocab_size=sizes if ALGORITHMS[name].takes_vocab_size else ["auto"],
        )
        for name in dict.fromkeys([default.algorithm, *baselines])
    ]


def other_pre_tokenizers(base: Candidate, train: Corpus) -> list[TokenizerOptions]:
    """Return `base` with each other profile and digit rule that could suit the text."""
    options = base.options
    if base.is_domain_baseline or options.profile or options.split_pattern or options.digits:
        return []
    passages = train.sample(DETECTION_BYTES, 0).passage_texts()
    profiles, digit_rules = (
        suitable_profiles(passages),
        DIGIT_RULES if has_many_digits(passages) else [],
    )
    if options.runtime:
        if digit_rules:  # Both runtimes have this profile, which keeps digits apart.
            profiles, digit_rules = [*profiles, "qwen35"], []
        choose, marks = RUNTIMES[options.runtime].choose_profile, has_marks(passages)
        profiles = list(dict.fromkeys(choose(name, marks) for name in profiles))
    return [
        *(replace(base.options, profile=name) for name in profiles if name != base.profile),
        *(replace(base.options, digits=rule) for rule in digit_rules),
    ]


def other_algorithms(
    base: Candidate, asked: Sequence[Candidate], predicted: Mapping[str, Estimate]
) -> list[TokenizerOptions]:
    """Return `base` with each other algorithm that came close to the best at the default size."""
    learned = {c: predicted[c.name].value for c in asked if not c.is_domain_baseline}
    limit = (1 + _MAX_ALGORITHM_GAP) * min(learned.values(), default=0)
    names = dict.fromkeys(c.algorithm for c, score in learned.items() if score <= limit)
    return [replace(base.options, algorithm=[name]) for name in names if name != base.algorithm]
