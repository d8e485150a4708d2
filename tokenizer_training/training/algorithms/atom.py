"""The atom-level baseline of chemistry, with a token for each atom, bond and ring label."""

import regex
from tokenizers import models
from tokenizers.pre_tokenizers import PreTokenizer

from tokenizer_training.byte_alphabet import from_byte_level
from tokenizer_training.training.algorithms import base


class AtomLevel(base.Algorithm):
    """A tokenizer that never merges atoms, and spells one that it has not seen in bytes."""

    name, title, token_source = "atom", "atom-level", "the atoms"
    styles, domains = ("lossless",), ("smiles", "selfies", "chemistry")
    takes_vocab_size = False

    def caps_word_length(self, for_training: bool) -> bool:
        return False

    def pattern_steps(self) -> list[PreTokenizer]:
        return base.isolate(rf"{self.profile_rules.atoms}|[\s\S]")

    def train(self, data: base.TrainingData) -> dict[int, models.Model]:
        """List the corpus's atoms, the most frequent first, and then the profile's common ones."""
        pattern = regex.compile(self.profile_rules.atoms or "")
        seen = [word for word, _ in data.words if pattern.fullmatch(from_byte_level(word).decode())]
        vocabulary = self.vocabulary(data, [*seen, *self.profile_rules.common_atoms], 0)
        # ignore_merges takes a word whole if it is a token, so no merges are needed.
        return {0: models.BPE(vocabulary, [], ignore_merges=True)}
