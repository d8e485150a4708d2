"""This module learns BPE's merges from word counts.

ffbpe learns the same ones as `tokenizers` in less time, since it takes counts in place
of text. It has no wheel for some platforms, so either may be used.
"""

from importlib.util import find_spec

from tokenizers import models, trainers

from tokenizer_training.store.folders import temporary_folder
from tokenizer_training.training.algorithms.word_counts import WordsByFrequency, run_trainer

Merge = tuple[str, str]
_FIRST_CODE_POINT, _HOT_PAIRS = 0x20000, 4096


def learn_merges(words: WordsByFrequency, alphabet: list[str], size: int) -> list[Merge]:
    """Return the merges that bring the alphabet, with the words' own characters, to `size`."""
    learn = _learn_with_ffbpe if find_spec("ffbpe") else _learn_with_tokenizers
    return learn(words, alphabet, size)


def _learn_with_tokenizers(words: WordsByFrequency, alphabet: list[str], size: int) -> list[Merge]:
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    return [*map(tuple, run_trainer(models.BPE(), trainer, words)["merges"])]


def _learn_with_ffbpe(words: WordsByFrequency, alphabet: list[str], size: int) -> list[Merge]:
    import ffbpe

    # ffbpe breaks ties differently for ASCII, and escapes some characters in its file. So each
    # character is replaced by an ideograph, in the same order.
    characters = sorted({*alphabet, *"".join(word for word, _ in words)})
    replacements = {ord(c): _FIRST_CODE_POINT + rank for rank, c in enumerate(characters)}
    originals = {replacement: code for code, replacement in replacements.items()}
    # The window keeps positions for the most frequent pairs alone, which changes no merge.
    trainer = ffbpe.BpeTrainer(
        [], unit="unicode", tie_break="smallest_pair_id", hot_pair_window_size=_HOT_PAIRS
    )
    trainer.add_words([(word.translate(replacements), count) for word, count in words])
    trainer.train(trainer.vocab_size + size)
    with temporary_folder() as folder:
        trainer.validate_model().save_merges_txt(path := folder / "merges.txt")
        lines = path.read_text(encoding="utf-8").splitlines()[: max(0, size - len(characters))]
    pairs = (line.split(" ")[:2] for line in lines)
    return [(left.translate(originals), right.translate(originals)) for left, right in pairs]
