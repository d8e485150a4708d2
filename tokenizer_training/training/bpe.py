"""Byte-pair encoding. A smaller vocabulary is a larger one's first merges, so it trains once."""

from tokenizers.models import BPE, Model
from tokenizers.trainers import BpeTrainer

from tokenizer_training.training.learning import TrainerInput, run_trainer


def train(job: TrainerInput) -> dict[int, Model]:
    trainer = BpeTrainer(
        vocab_size=max(job.seeds), initial_alphabet=job.alphabet, show_progress=False
    )
    learned = run_trainer(BPE(), trainer, job.words)["merges"]
    models: dict[int, Model] = {}
    for size, seeds in job.seeds.items():
        vocabulary = job.vocabulary((left + right for left, right in learned), size)
        known = vocabulary.keys() - {*job.leading_specials}
        merges = [(a, b) for a, b in learned if a in known and b in known and a + b in known]
        # With ignore_merges a word that is a token is taken whole, so a seed needs no merges.
        models[size] = BPE(
            vocabulary, merges, unk_token=job.recipe.roles.get("unk"), ignore_merges=bool(seeds)
        )
    return models
