"""WordPiece, which is trained as BPE is, but encodes by taking the longest match first.

tokenizers 1.0 refuses the lossless style. WordPiece has no byte fallback, and 1.0 maps text to
bytes only for BPE, or else in a normalizer, after which no pattern can tell letters from signs.
"""

import re
from collections.abc import Iterable

from tokenizers import Regex, decoders, models, normalizers, pre_tokenizers

from tokenizer_training.byte_alphabet import CONTINUATION_BYTES, LEADING_BYTES, WORDPIECE_PREFIX
from tokenizer_training.training.algorithms import base
from tokenizer_training.training.algorithms.word_counts import (
    Placeholders,
    WordsByFrequency,
    learn_merges,
)

_BERT_MAX_WORD_CHARACTERS = 100
# Our vocabulary spells every word, but one from `train_new_from_iterator` does not. That one keeps
# this unknown token: the byte 0xFF, which no text has and which decodes to U+FFFD.
_UNKNOWN_BYTE = "ÿ"
# It also has the stock prefix, so the decoder removes that too, and none of our tokens may match.
_STOCK_PREFIX = "##(?=[^#])"
_FIRST_SYMBOL = 0x20000  # Any long range of code points without white space would do.


class WordPiece(base.Algorithm):
    """A tokenizer that prefixes each token that continues a word. Its classic style is BERT's."""

    name, title = "wordpiece", "WordPiece"
    classic_roles = {role: f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")}
    classic_template = "[CLS] $A [SEP]"
    # The longest match takes an atom whole at the start of a word, so tokens may extend past it.
    atom_behavior = "merged_with_next"
    alphabet_note = " (at the start of a word, and after it)"

    @property
    def prefix(self) -> str:
        """The prefix of a token that continues a word."""
        return WORDPIECE_PREFIX if self.is_lossless else "##"

    def alphabet(self, words: Iterable[str]) -> list[str]:
        # The alphabet is needed with and without the prefix, so it omits bytes that cannot occur.
        initial = LEADING_BYTES if self.is_lossless else super().alphabet(words)
        inner = LEADING_BYTES + CONTINUATION_BYTES if self.is_lossless else initial
        if (normalizer := self.normalizer()) and not self.pattern:
            # BERT's steps isolate punctuation and Chinese characters, which so continue no word.
            cut = pre_tokenizers.Sequence(self.classic_steps()).pre_tokenize_str
            inner = [c for c in inner if len(cut(normalizer.normalize_str(2 * c))) < 2]
        return [*initial, *(self.prefix + character for character in inner)]

    def normalizer(self) -> normalizers.Normalizer | None:
        bert = normalizers.BertNormalizer(lowercase=True, strip_accents=True)
        return None if self.is_lossless else bert

    def caps_word_length(self, for_training: bool) -> bool:
        # WordPiece encodes a long word as unknown. Only BERT's own pre-tokenizer lets it do so.
        return for_training or self.is_lossless or bool(self.pattern)

    def classic_steps(self) -> list[pre_tokenizers.PreTokenizer]:
        if self.pattern:
            return [*self.pattern_steps(), base.strip_white_space()]
        return [pre_tokenizers.BertPreTokenizer(), *self.digit_steps()]

    def decoder(self) -> decoders.Decoder:
        if not self.is_lossless:
            return decoders.WordPiece()
        prefixes = Regex(rf"\A(?:{self.prefix}|{_STOCK_PREFIX})")
        return decoders.Sequence([decoders.Replace(prefixes, ""), decoders.ByteLevel()])

    def train(self, data: base.TrainingData) -> dict[int, models.Model]:
        """Train the largest size, and take each smaller one from its first tokens."""
        learned = self._learn_tokens(data, max(data.vocab_sizes))
        # No lossless word is longer than this, since a character is at most 4 bytes.
        max_bytes = 4 * self.profile_rules.max_word_characters
        max_length = max_bytes if self.is_lossless else _BERT_MAX_WORD_CHARACTERS
        return {
            size: models.WordPiece(
                self.vocabulary(data, learned, size),
                unk_token=self.roles.get("unk", _UNKNOWN_BYTE),
                continuing_subword_prefix=self.prefix,
                max_input_chars_per_word=max_length,
            )
            for size in data.vocab_sizes
        }

    def _learn_tokens(self, data: base.TrainingData, size: int) -> list[str]:
        placeholders = Placeholders(self.profile_rules, data.required_tokens[size])
        atoms = placeholders.characters if self.profile_rules.merges_atoms else []
        inner_atoms = [self.prefix + atom for atom in atoms]
        words = placeholders.substitute(data.words)
        # A token that starts a word with ## looks like a continuation, so it may take no place.
        spare = sum(len(word) for word, _ in words if word.startswith("##"))
        merge_count = size - len(data.alphabet) + spare
        merged = _merge(words, [*data.alphabet, *inner_atoms], self.prefix, merge_count)
        return [
            placeholders.restore(token)
            for token in [*inner_atoms, *merged]
            if not (self.is_lossless and re.match(_STOCK_PREFIX, token))
        ]


def _merge(
    words: WordsByFrequency, alphabet: list[str], prefix: str, merge_count: int
) -> list[str]:
    """Return the tokens that BPE learns, as in `WordPieceTrainer`.

    A character is one symbol at the start of a word, and another after it. Ties are broken by the
    order of the symbols, which that trainer leaves to chance. Unlike it, this counts a word's
    own ## apart from the prefix.
    """
    characters = sorted({*"".join(word for word, _ in words)})
    tokens = dict.fromkeys([*alphabet, *characters, *(prefix + c for c in characters)])
    symbols = {token: chr(_FIRST_SYMBOL + rank) for rank, token in enumerate(tokens)}
    to_inner = {ord(character): symbols[prefix + character] for character in characters}
    spelled = [(symbols[word[0]] + word[1:].translate(to_inner), count) for word, count in words]
    token_of = {symbol: token for token, symbol in symbols.items()}
    learned = learn_merges(spelled, [*token_of], len(token_of) + merge_count)
    for left, right in learned:
        token_of[left + right] = token_of[left] + token_of[right].removeprefix(prefix)
    return [token_of[left + right] for left, right in learned]
