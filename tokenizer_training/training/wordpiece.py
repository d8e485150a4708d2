"""WordPiece. Its trainer is BPE's; what differs is the encoding, by longest match first."""

import re

from tokenizers.models import Model, WordPiece
from tokenizers.trainers import WordPieceTrainer

from tokenizer_training.byte_alphabet import CONTINUATION_BYTES
from tokenizer_training.training.learning import TrainerInput, run_trainer

_BERT_LONGEST_WORD = 100
_PRIVATE_USE = 0x100000


def train(job: TrainerInput) -> dict[int, Model]:
    recipe = job.recipe
    # A lossless one never meets its limit: runs are capped, and a character is 4 bytes at most.
    longest = 4 * recipe.rules.longest_run if recipe.is_lossless else _BERT_LONGEST_WORD
    learned = _learn(job, job.seeds[max(job.seeds)])
    return {
        size: WordPiece(
            job.vocabulary(learned, size),
            unk_token=recipe.roles.get("unk", recipe.special_tokens[0]),
            continuing_subword_prefix=recipe.continuation,
            max_input_chars_per_word=longest,
        )
        for size in job.seeds
    }


def _learn(job: TrainerInput, seeds: list[str]) -> list[str]:
    """Tokens in the order learned. A seed that begins a word is one letter to the trainer."""
    letters = {seed: chr(_PRIVATE_USE + i) for i, seed in enumerate(seeds)}
    at_start = re.compile(f"^(?:{'|'.join(map(re.escape, seeds))})")
    words = (
        [(at_start.sub(lambda m: letters[m[0]], w), n) for w, n in job.words]
        if seeds
        else job.words
    )
    trainer = WordPieceTrainer(
        vocab_size=max(job.seeds)
        + len(CONTINUATION_BYTES),  # It adds those to the alphabet, unasked.
        # The trainer numbers continuations in hash order, and breaks ties by number. As special
        # tokens they get fixed numbers, and the vocabulary is the same on every run.
        special_tokens=job.alphabet,
        continuing_subword_prefix=job.recipe.continuation,
        show_progress=False,
    )
    numbers = run_trainer(WordPiece(), trainer, words)["vocab"]
    spelled = {ord(letter): seed for seed, letter in letters.items()}
    return [
        token.translate(spelled) for token in sorted(numbers, key=numbers.get) if len(token) > 1
    ]
