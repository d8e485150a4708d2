"""Byte-pair encoding builds its vocabulary by merging the most frequent pair of tokens."""

from tokenizers import models, trainers

from tokenizer_training.training.algorithms.base import Algorithm, TrainingData, run_trainer


class BPE(Algorithm):
    """BPE encodes by applying its merges in the order in which it learned them."""

    name, title = "bpe", "BPE"
    classic_roles = {role: f"[{role.upper()}]" for role in ("unk", "pad", "bos", "eos", "mask")}

    def train(self, data: TrainingData) -> dict[int, models.Model]:
        """Train the largest size, and take each smaller one from its first merges."""
        trainer = trainers.BpeTrainer(
            vocab_size=max(data.vocab_sizes),
            initial_alphabet=data.alphabet,
            show_progress=False,
        )
        learned = run_trainer(models.BPE(), trainer, data.words)["merges"]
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
