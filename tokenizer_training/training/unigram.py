"""The Unigram language model, with the stock trainer's blind spots and noise removed."""

import math
from collections.abc import Iterator
from itertools import chain, groupby
from operator import itemgetter

import numpy as np
from tokenizers.models import Model, Unigram
from tokenizers.trainers import UnigramTrainer

from tokenizer_training.training.learning import (
    DELIMITER,
    TrainerInput,
    leading,
    run_trainer,
    word_tokenizer,
)

# A noncharacter, so no text has it.
_ENDING = "\ufdd0"
_DAMPED_ABOVE = 200
# The trainer's time follows the characters of its distinct words, so it gets the commonest.
_CHARACTERS_PER_TOKEN = 250
_MAX_CHARACTERS = 800_000
_MIN_CHARACTERS_PER_TOKEN = 50
_RESCORING_CHARACTERS = 2_000_000


def train(job: TrainerInput) -> dict[int, Model]:
    return {size: _model(job, size) for size in job.seeds}


def _model(job: TrainerInput, size: int) -> Model:
    words = [
        (word, _damped(count))
        for word, count in leading(
            job.words, max(_RESCORING_CHARACTERS, _MIN_CHARACTERS_PER_TOKEN * size)
        )
    ]
    load = min(_CHARACTERS_PER_TOKEN * size, max(_MAX_CHARACTERS, _MIN_CHARACTERS_PER_TOKEN * size))
    proposed = _proposed(job, leading(words, load), size)
    vocabulary = list(job.vocabulary(proposed, size))
    unknown = job.recipe.roles.get("unk")

    def build(scores: list[float]) -> Model:
        # A seed is a whole word, so at the best score it is always taken whole, and harms no other.
        given = {*job.seeds[size], *job.leading_specials}
        pieces = [
            (p, 0.0 if p in given else score) for p, score in zip(vocabulary, scores, strict=True)
        ]
        return Unigram(pieces, vocabulary.index(unknown) if unknown else None)

    lowest = min(proposed.values(), default=-1.0)
    rough = build([proposed.get(piece, lowest) for piece in vocabulary])
    return build(_scores_by_use(rough, len(vocabulary), words))


def _proposed(job: TrainerInput, words: list[tuple[str, int]], size: int) -> dict[str, float]:
    """The trainer's pieces and scores, the likeliest first."""
    trainer = UnigramTrainer(
        vocab_size=size + 16,  # room for pieces with the ending, which are taken out again
        initial_alphabet=job.alphabet,
        max_piece_length=job.recipe.rules.longest_piece,
        show_progress=False,
    )
    learned = run_trainer(Unigram(), trainer, _visible(words, size))["vocab"] if words else []
    # Unused characters come back in hash order, 0.0001 apart, from the lowest score upward.
    unused = min((score for _, score in learned), default=0.0) + 1e-4 * len(job.alphabet) + 0.01
    scores = {
        piece: round(score, 2)  # Sums in hash order leave noise in the last digits.
        for piece, score in learned
        if not piece.endswith(_ENDING) and (len(piece) > 1 or score > unused)
    }
    return dict(sorted(scores.items(), key=lambda item: (-item[1], item[0])))


def _visible(words: list[tuple[str, int]], size: int) -> Iterator[tuple[str, int]]:
    """The trainer's candidates are substrings that distinct words share, so it would never
    consider " hello" itself. A copy with an ending makes one of each word that might earn a token.
    """
    yield from words
    yield from ((word + _ENDING, 1) for word, count in words[:size] if count > 1)


def _damped(count: int) -> int:
    """The commonest words stay likely enough, and leave more of the vocabulary to the others."""
    return count if count <= _DAMPED_ABOVE else round(math.sqrt(_DAMPED_ABOVE * count))


def _scores_by_use(model: Model, size: int, words: list[tuple[str, int]]) -> list[float]:
    """Log probabilities from whole-number counts, which are the same on every run."""
    texts, counts = [], []
    for count, equally_common in groupby(words, key=itemgetter(1)):
        group = [word for word, _ in equally_common]
        for start in range(0, len(group), 500):
            texts.append(DELIMITER.join(group[start : start + 500]))
            counts.append(count)
    ids = [encoding.ids for encoding in word_tokenizer(model).encode_batch_fast(texts)]
    weights = np.repeat(counts, np.array([len(row) for row in ids], np.int64))
    # Half a use keeps an unused piece possible.
    uses = np.bincount(np.fromiter(chain.from_iterable(ids), np.int64), weights, size) + 0.5
    return [round(math.log(share), 4) for share in uses / uses.sum()]
