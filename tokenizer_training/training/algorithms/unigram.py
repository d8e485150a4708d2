"""The Unigram language model, which encodes a word as its likeliest sequence of tokens.

The stock trainer misses frequent whole words, and gives different scores on each run. This module
works around both faults. It also prunes a large vocabulary itself, which the trainer does slowly.

tokenizers 1.0 refuses a byte-level Unigram, so the lossless style works on characters, as
SentencePiece does, and spells a character that has no token in byte tokens such as `<0xE4>`.
"""

import math
import re
from dataclasses import replace
from functools import partial

import numpy as np
from tokenizers import decoders, models, normalizers, pre_tokenizers, trainers

from tokenizer_training.byte_alphabet import all_from_byte_level
from tokenizer_training.training.algorithms import base, word_counts
from tokenizer_training.training.algorithms.word_counts import Placeholders, WordsByFrequency

# Every ASCII character has a token, so only the other half of the bytes can be needed.
_ASCII = [chr(byte) for byte in range(0x80)]
_BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(0x80, 0x100)]
# The model needs an unknown token to fall back from. No text has this byte, so it is never used.
_UNKNOWN_BYTE = _BYTE_TOKENS[-1]
# This is far below the score of any six characters, so text that spells `<0xE4>` stays text.
_BYTE_TOKEN_SCORE = -256.0
_WORD_END = "\ufdd0"  # This is a noncharacter, so no text contains it.
_DAMPED_ABOVE_COUNT = 200
# Training time grows with the characters in the distinct words, so only frequent words are used.
_MIN_CHARACTERS_PER_TOKEN, _CHARACTERS_PER_TOKEN = 50, 250
_TRAINING_CHARACTERS, _RESCORING_CHARACTERS = 800_000, 2_000_000
# On small vocabularies, our own pruning gave language models no consistent gain.
_MAX_SIZE_FOR_STOCK_PRUNING = 8192
_UNPRUNED_SIZE = 2_000_000  # The trainer starts from at most a million tokens.
# These are in nats: the cost of coding a rare token, and a penalty for each token of the text.
_RARE_TOKEN_COST, _TOKEN_PENALTY = 10.0, 2.0


class Unigram(base.Algorithm):
    """A tokenizer that gives each token a probability. Its classic style is T5's."""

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

    def pre_tokenizer(self, *, for_training: bool = False) -> pre_tokenizers.PreTokenizer:
        # Training counts byte-level words, so that one count serves all the algorithms.
        if self.is_lossless and not for_training:
            return pre_tokenizers.Sequence(self.pattern_steps())
        return super().pre_tokenizer(for_training=for_training)

    def decoder(self) -> decoders.Decoder:
        if self.is_lossless:
            return decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
        return decoders.Metaspace()

    def train(self, data: base.TrainingData) -> dict[int, models.Model]:
        """Let the stock trainer propose the tokens, and then score them by how often they occur."""
        if self.is_lossless:
            data = _as_characters(data)
        return {size: self._train_size(data, size) for size in data.vocab_sizes}

    def _train_size(self, data: base.TrainingData, size: int) -> models.Model:
        rules, required = self.profile_rules, data.required_tokens[size]
        min_characters = _MIN_CHARACTERS_PER_TOKEN * size
        frequent = word_counts.most_frequent(data.words, max(_RESCORING_CHARACTERS, min_characters))
        words = [(word, _damp(count)) for word, count in frequent]
        characters = min(_CHARACTERS_PER_TOKEN * size, max(_TRAINING_CHARACTERS, min_characters))
        placeholders = Placeholders(rules, required)
        trainer_words = placeholders.substitute(words) if rules.merges_atoms else words
        trainer_words = word_counts.most_frequent(trainer_words, characters)
        propose = partial(self._propose_tokens, trainer_words, data, size)
        proposed = propose(trainer_prunes=False) if size > _MAX_SIZE_FOR_STOCK_PRUNING else {}
        saving = _nats_saved
        if len(proposed) < size:  # Further iterations drop rare tokens, which a small corpus needs.
            proposed, saving = propose(trainer_prunes=True), _tokens_saved
        scores = {placeholders.restore(token): score for token, score in proposed.items()}
        lowest = min(scores.values(), default=-1.0)
        if self.is_lossless:
            non_ascii = {character for word, _ in words if not word.isascii() for character in word}
            scores |= dict.fromkeys(sorted(non_ascii - {*_ASCII, *scores}), lowest)
        unknown = _UNKNOWN_BYTE if self.is_lossless else self.roles["unk"]
        # A required token that is a whole word stays whole with the best score, and harms no other.
        whole = [*self.model_special_tokens, *([] if rules.merges_atoms else required)]
        fixed = dict.fromkeys(whole, 0.0) | dict.fromkeys(_BYTE_TOKENS, _BYTE_TOKEN_SCORE)

        def build_model(tokens: list[str]) -> models.Model:
            vocabulary = [(token, fixed.get(token, scores.get(token, lowest))) for token in tokens]
            return models.Unigram(vocabulary, tokens.index(unknown), self.is_lossless)

        candidates = list(scores)
        for limit in _pruning_sizes(len(data.alphabet) + len(candidates), size):
            at_limit = replace(data, required_tokens={limit: required})
            tokens = list(self.vocabulary(at_limit, candidates, limit))
            uses = word_counts.count_uses(build_model(tokens), len(tokens), words)
            # Adding half a use keeps an unused token possible.
            uses += 0.5
            log_shares = np.log(uses / uses[~np.isin(tokens, _BYTE_TOKENS)].sum())
            scores = dict(zip(tokens, (round(float(s), 4) for s in log_shares), strict=True))
            candidates = sorted(scores, key=lambda token: -saving(token, scores))
        return build_model(tokens)

    def _propose_tokens(
        self, words: WordsByFrequency, data: base.TrainingData, size: int, *, trainer_prunes: bool
    ) -> dict[str, float]:
        """Return the stock trainer's tokens with their scores, the likeliest first."""
        if not words:
            return {}
        alphabet = _ASCII if self.is_lossless else data.alphabet
        # The trainer keeps every character, so those outside our alphabet come on top of the size.
        characters = {*alphabet, *"".join(word for word, _ in words)}
        # The 16 leave room for tokens with _WORD_END, which are dropped.
        pruned_size = size - len(data.alphabet) + len(characters) + 16
        trainer = trainers.UnigramTrainer(
            vocab_size=pruned_size if trainer_prunes else _UNPRUNED_SIZE,
            # Unpruned, it runs only one round, and two iterations would leave the scores unsettled.
            n_sub_iterations=2 if trainer_prunes else 4,
            initial_alphabet=alphabet,
            max_piece_length=self.profile_rules.max_unigram_token_characters,
            show_progress=False,
        )
        # The trainer considers only substrings that distinct words share, and so never " hello"
        # itself. A copy with an ending makes each frequent word such a substring.
        copies = [(word + _WORD_END, 1) for word, count in words[:size] if count > 1]
        learned = word_counts.run_trainer(models.Unigram(), trainer, words + copies)["vocab"]
        # Unused characters come back in hash order, 0.0001 apart, from the lowest score upward.
        unused = min((score for _, score in learned), default=0.0) + 1e-4 * len(characters) + 0.01
        scores = {
            token: round(score, 2)  # Sums in hash order leave noise in the last digits.
            for token, score in learned
            if not token.endswith(_WORD_END)
            and not re.fullmatch("<0x..>", token)  # The decoder would take it for a byte.
            and (len(token) > 1 or score > unused)
        }
        return dict(sorted(scores.items(), key=lambda item: (-item[1], item[0])))


def _as_characters(data: base.TrainingData) -> base.TrainingData:
    return base.TrainingData(
        word_counts.decode_words(data.words),
        [*_ASCII, *_BYTE_TOKENS],
        {size: all_from_byte_level(tokens) for size, tokens in data.required_tokens.items()},
    )


def _pruning_sizes(candidates: int, size: int) -> list[int]:
    """Return the sizes through which to shrink the vocabulary, a quarter at a time."""
    steps = math.ceil(math.log(candidates / size, 4 / 3)) if candidates > 1.05 * size else 0
    return [round(size * (4 / 3) ** step) for step in range(steps, -1, -1)]


def _tokens_saved(token: str, scores: dict[str, float]) -> float:
    """Estimate how many more tokens the text would take without this one."""
    extra_tokens = len(token.encode()) - 1 if len(token) == 1 else 1
    return math.exp(scores[token]) * extra_tokens


def _nats_saved(token: str, scores: dict[str, float]) -> float:
    """Estimate the nats that this token saves for each token of the text, with the penalty."""
    if len(token) == 1:
        return _tokens_saved(token, scores) * (_RARE_TOKEN_COST + _TOKEN_PENALTY)
    missing = -2 * _RARE_TOKEN_COST  # A part that is not a token takes at least two.
    best_split = max(
        scores.get(token[:cut], missing) + scores.get(token[cut:], missing)
        for cut in range(1, len(token))
    )
    return math.exp(scores[token]) * (scores[token] - best_split + _TOKEN_PENALTY)


def _damp(count: int) -> int:
    """Shrink a large count, so that the most frequent words leave more tokens for the others."""
    return count if count <= _DAMPED_ABOVE_COUNT else round(math.sqrt(_DAMPED_ABOVE_COUNT * count))
