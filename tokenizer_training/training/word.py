"""The rule-based baseline: every word of the corpus, sorted, and the special tokens last."""

from tokenizers.models import Model, WordLevel

from tokenizer_training.training.learning import TrainerInput


def train(job: TrainerInput) -> dict[int, Model]:
    recipe = job.recipe
    words = sorted({word for word, _ in job.words} - {*recipe.special_tokens})
    last = list(recipe.roles.values())
    tokens = [*words, *(token for token in recipe.special_tokens if token not in last), *last]
    return {0: WordLevel({token: i for i, token in enumerate(tokens)}, recipe.roles["unk"])}
