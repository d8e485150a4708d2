"""The Unigram language model encodes a word as its likeliest sequence of tokens.

The stock trainer misses frequent whole words, and gives different scores on each run. This module
works around both faults.
"""

import math
from itertools import chain, groupby
from operator import itemgetter

import numpy as np
from tokenizers import decoders, models, normalizers, pre_tokenizers, trainers

from tokenizer_training.training.algorithms import base

_WORD_END = "\ufdd0"  # This is a noncharacter, so no text contains it.
_DAMPED_ABOVE_COUNT = 200
# Training time grows with the characters in the distinct words, so only frequent words are used.
_MIN_CHARACTERS_PER_TOKEN, _CHARACTERS_PER_TOKEN = 50, 250
_TRAINING_CHARACTERS, _RESCORING_CHARACTERS = 800_000, 2_000_000


class Unigram(base.Algorithm):
    """Unigram gives each token a probability. Its classic style is T5's."""

    name, title = "unigram", "Unigram"
    trains_each_size = True
    classic_roles = {"pad": "<pad>", "eos": "</s>", "unk": "<unk>"}
    classic_template = "$A </s>"

    def normalizer(self) -> normalizers.Normalizer | None:
        steps = [normalizers.Nmt(), normalizers.NFKC()]
        return None if self.is_lossless else normalizers.Sequence(steps)

    def classic_steps(self) -> list[pre_tokenizers.PreTokenizer]:
        if self.pattern:
            spaces = pre_tokenizers.Metaspace(prepend_scheme="never", split=False)
            return [*self.pattern_steps(), spaces]
        return [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace(), *self.digit_steps()]

    def decoder(self) -> decoders.Decoder:
        return decoders.ByteLevel() if self.is_lossless else decoders.Metaspace()

    def train(self, data: base.TrainingData) -> dict[int, models.Model]:
        """Let the stock trainer propose the tokens, and then score them by how often they occur."""
        return {size: self._train_size(data, size) for size in data.vocab_sizes}

    def _train_size(self, data: base.TrainingData, size: int) -> models.Model:
        min_characters = _MIN_CHARACTERS_PER_TOKEN * size
        frequent = base.most_frequent(data.words, max(_RESCORING_CHARACTERS, min_characters))
        words = [(word, _damp(count)) for word, count in frequent]
        characters = min(_CHARACTERS_PER_TOKEN * size, max(_TRAINING_CHARACTERS, min_characters))
        proposed = self._propose_tokens(base.most_frequent(words, characters), data.alphabet, size)
        tokens, unknown = list(self.vocabulary(data, proposed, size)), self.roles.get("unk")

        def build_model(scores: list[float]) -> models.Model:
            # A required token is a whole word, so the best score keeps it whole and harms no other.
            whole = {*data.required_tokens[size], *self.model_special_tokens}
            pairs = zip(tokens, scores, strict=True)
            vocabulary = [(token, 0.0 if token in whole else score) for token, score in pairs]
            return models.Unigram(vocabulary, tokens.index(unknown) if unknown else None)

        lowest = min(proposed.values(), default=-1.0)
        draft = build_model([proposed.get(token, lowest) for token in tokens])
        return build_model(_log_frequencies(draft, len(tokens), words))

    def _propose_tokens(
        self, words: base.WordsByFrequency, alphabet: list[str], size: int
    ) -> dict[str, float]:
        """Return the stock trainer's tokens with their scores, the likeliest first."""
        trainer = trainers.UnigramTrainer(
            vocab_size=size + 16,  # This leaves room for tokens with _WORD_END, which are dropped.
            initial_alphabet=alphabet,
            max_piece_length=self.profile_rules.max_unigram_token_bytes,
            show_progress=False,
        )
        # The trainer considers only substrings that distinct words share, and so never " hello"
        # itself. A copy with an ending makes each frequent word such a substring.
        copies = [(word + _WORD_END, 1) for word, count in words[:size] if count > 1]
        learned = (
            base.run_trainer(models.Unigram(), trainer, words + copies)["vocab"] if words else []
        )
        # Unused characters come back in hash order, 0.0001 apart, from the lowest score upward.
        unused = min((score for _, score in learned), default=0.0) + 1e-4 * len(alphabet) + 0.01
        scores = {
            token: round(score, 2)  # Sums in hash order leave noise in the last digits.
            for token, score in learned
            if not token.endswith(_WORD_END) and (len(token) > 1 or score > unused)
        }
        return dict(sorted(scores.items(), key=lambda item: (-item[1], item[0])))


def _damp(count: int) -> int:
    """Shrink a large count, so that the most frequent words leave more tokens for the others."""
    return count if count <= _DAMPED_ABOVE_COUNT else round(math.sqrt(_DAMPED_ABOVE_COUNT * count))


def _log_frequencies(model: models.Model, size: int, words: base.WordsByFrequency) -> list[float]:
    """Return each token's log probability, from whole counts that are the same on every run."""
    texts, counts = [], []
    for count, equally_frequent in groupby(words, key=itemgetter(1)):
        group = [word for word, _ in equally_frequent]
        for start in range(0, len(group), 500):
            texts.append(base.WORD_DELIMITER.join(group[start : start + 500]))
            counts.append(count)
    ids = [encoding.ids for encoding in base.delimited_tokenizer(model).encode_batch_fast(texts)]
    weights = np.repeat(counts, np.array([len(row) for row in ids], np.int64))
    # Adding half a use keeps an unused token possible.
    uses = np.bincount(np.fromiter(chain.from_iterable(ids), np.int64), weights, size) + 0.5
    return [round(math.log(share), 4) for share in uses / uses.sum()]
