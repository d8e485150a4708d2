"""Byte-pair encoding builds its vocabulary by merging the most frequent pair of tokens."""

from tokenizers import models, trainers

from tokenizer_training.training.algorithms import base
from tokenizer_training.training.algorithms.placeholders import Placeholders

Merge = tuple[str, str]


class BPE(base.Algorithm):
    """BPE encodes by applying its merges in the order in which it learned them."""

    name, title = "bpe", "BPE"
    classic_roles = {role: f"[{role.upper()}]" for role in ("unk", "pad", "bos", "eos", "mask")}

    def train(self, data: base.TrainingData) -> dict[int, models.Model]:
        """Train the largest size, and take each smaller one from its first merges."""
        if self.profile_rules.merges_atoms:
            learned = self._learn_atom_merges(data)
        else:
            learned = _learn_merges(data.words, data.alphabet, max(data.vocab_sizes))
        trained: dict[int, models.Model] = {}
        for size, required in data.required_tokens.items():
            vocabulary = self.vocabulary(data, (left + right for left, right in learned), size)
            tokens = vocabulary.keys() - {*self.model_special_tokens}
            merges = [
                (left, right) for left, right in learned if {left, right, left + right} <= tokens
            ]
            # ignore_merges takes a word whole if it is a token, so required tokens need no merges.
            trained[size] = models.BPE(
                vocabulary, merges, unk_token=self.roles.get("unk"), ignore_merges=bool(required)
            )
        return trained

    def _learn_atom_merges(self, data: base.TrainingData) -> list[Merge]:
        """Return the merges that spell each required atom, and then those that join whole atoms."""
        ((size, atoms),) = data.required_tokens.items()
        # The counts fall, so that the most needed atoms are spelled first.
        ranked = [(atom, len(atoms) - rank) for rank, atom in enumerate(atoms)]
        spelling = _learn_merges(ranked, data.alphabet, size)
        placeholders = Placeholders(self.profile_rules, atoms)
        joining = _learn_merges(placeholders.substitute(data.words), data.alphabet, size)
        restored = [(placeholders.restore(a), placeholders.restore(b)) for a, b in joining]
        return list(dict.fromkeys([*spelling, *restored]))


def _learn_merges(words: base.WordsByFrequency, alphabet: list[str], size: int) -> list[Merge]:
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    return [*map(tuple, base.run_trainer(models.BPE(), trainer, words)["merges"])]
