"""The word-level baseline, with a token for every word of the corpus."""

from collections.abc import Iterable

from tokenizers import Regex, decoders, models, normalizers, pre_tokenizers

from tokenizer_training.analysis.words import PUNCTUATION
from tokenizer_training.training.algorithms import base


class WordLevel(base.Algorithm):
    """A tokenizer that encodes any word that it has not seen as the unknown token."""

    name, title, token_source = "word", "word", "all the words"
    styles = ("classic",)
    takes_vocab_size, can_standardize = False, True

    def alphabet(self, words: Iterable[str]) -> list[str]:
        return []

    def normalizer(self) -> normalizers.Normalizer | None:
        punctuation = normalizers.Replace(Regex(r"[\p{P}$+<=>^`|~]"), "")
        steps = [normalizers.Lowercase(), punctuation]
        return normalizers.Sequence(steps) if self.standardize else None

    def caps_word_length(self, for_training: bool) -> bool:
        return False

    def classic_steps(self) -> list[pre_tokenizers.PreTokenizer]:
        if self.pattern:
            return [*self.pattern_steps(), base.strip_white_space()]
        return [pre_tokenizers.WhitespaceSplit(), *base.isolate(PUNCTUATION), *self.digit_steps()]

    def decoder(self) -> decoders.Decoder:
        # This joins words by spaces, but not before a full stop or comma. No word has the prefix.
        return decoders.WordPiece(prefix=" ")

    def train(self, data: base.TrainingData) -> dict[int, models.Model]:
        """Number the words in sorted order, and put the special tokens last."""
        words = sorted({word for word, _ in data.words} - {*self.special_tokens})
        last = list(self.roles.values())
        tokens = [*words, *(token for token in self.special_tokens if token not in last), *last]
        vocabulary = {token: token_id for token_id, token in enumerate(tokens)}
        return {0: models.WordLevel(vocabulary, self.roles["unk"])}
