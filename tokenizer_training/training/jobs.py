"""From a recipe, its word counts and the sizes that are wanted, to work for the trainers."""

import math
from collections import Counter
from collections.abc import Sequence

import regex

from tokenizer_training.byte_alphabet import (
    BYTE_ALPHABET,
    CONTINUATION_BYTES,
    LEADING_BYTES,
    from_byte_level,
    to_byte_level,
)
from tokenizer_training.errors import UserError
from tokenizer_training.training.counting import commonest_first
from tokenizer_training.training.learning import TrainerInput, leading
from tokenizer_training.training.recipe import END_OF_TEXT, TokenizerSpec

# A trainer's time and memory follow the characters of its distinct words, and the rarest teach it
# least.
_MAX_CHARACTERS = 6_000_000
# Seeds may take this share of the tokens that are there to be learned.
_SEEDS_SHARE = 0.25
# An atom with a smaller share of all atoms than this is not worth a token.
_RARE_ATOM = 1e-4


def automatic_size(corpus_bytes: int, characters: int = 0) -> int:
    """About 2 √bytes, as a power of two: 2,048 for a megabyte, and 16,384 for 64.

    The distinct words of a text grow about so (Heaps' law), and each token stays common enough
    for a small model to learn. It leaves room for an alphabet of `characters`, even in WordPiece.
    """
    size = min(32_768, max(1024, 1 << round(math.log2(2 * math.sqrt(corpus_bytes)))))
    return max(size, 1 << (5 * characters // 2).bit_length())


def alphabet_of(recipe: TokenizerSpec, words: Counter[str]) -> list[str]:
    if recipe.algorithm == "word":
        return []
    if not recipe.continuation:
        return BYTE_ALPHABET if recipe.is_lossless else sorted({*"".join(words)})
    # WordPiece pays for its alphabet twice, so it takes only the bytes that text can put there.
    first = LEADING_BYTES if recipe.is_lossless else sorted({*"".join(words)})
    inner = LEADING_BYTES + CONTINUATION_BYTES if recipe.is_lossless else first
    return [*first, *(recipe.continuation + character for character in inner)]


def smallest_size(recipe: TokenizerSpec, words: Counter[str]) -> int:
    return len(alphabet_of(recipe, words)) + len(recipe.special_tokens)


def check_job(recipe: TokenizerSpec, words: Counter[str], sizes: Sequence[int]) -> None:
    """The trainers would silently exceed too small a size, and save nonsense for no words."""
    if not words:
        raise UserError(
            f"No word is left for {recipe.algorithm} to train on. Try --style lossless."
        )
    for token in recipe.special_token:
        _check_special_token(token, recipe, words)
    least, specials = smallest_size(recipe, words), len(recipe.special_tokens)
    if recipe.algorithm != "word" and min(sizes) < least:
        units = "bytes" if recipe.is_lossless else "characters"
        if recipe.continuation:
            units += " (at the start of a word, and after it)"
        raise UserError(
            f"--vocab-size {min(sizes)} is too small for {recipe.algorithm}: the minimum is "
            f"{least}, "
            f"for {least - specials} {units} and {specials} special token{'s' * (specials > 1)}."
        )


def _check_special_token(token: str, recipe: TokenizerSpec, words: Counter[str]) -> None:
    if recipe.is_lossless and from_byte_level(token) != token.encode():
        raise UserError(
            f"--special-token {token!r} has accented letters, which a byte-level decoder takes "
            "for bytes. Use ASCII."
        )
    spelled = to_byte_level(token) if recipe.is_lossless else token
    is_word = len(token.strip()) < 2 or regex.fullmatch(r"(##)?[\w ]+", token)
    if (
        is_word
        or token in recipe.rules.seeds
        or (token != END_OF_TEXT and any(spelled in word for word in words))
    ):
        raise UserError(
            f"--special-token {token!r} could also be an ordinary token. Try a form such as "
            "<|name|>."
        )


def jobs_for(
    recipe: TokenizerSpec, words: Counter[str], sizes: Sequence[int]
) -> list[TrainerInput]:
    if recipe.algorithm == "word":
        return [TrainerInput(recipe, list(words.items()), [], {})]
    alphabet, least = alphabet_of(recipe, words), smallest_size(recipe, words)
    atoms = _atoms(recipe, words)
    seeds = {size: _seeds(recipe, atoms, int(_SEEDS_SHARE * (size - least))) for size in sizes}
    # Atoms are seeded whole. Merging them too would spend tokens on halves such as `[C@`.
    learnable = leading(
        [item for item in commonest_first(words) if item[0] not in atoms], _MAX_CHARACTERS
    )
    if recipe.algorithm == "unigram":
        # It trains anew for each size, so sizes can run side by side.
        return [TrainerInput(recipe, learnable, alphabet, {size: seeds[size]}) for size in sizes]
    return [TrainerInput(recipe, learnable, alphabet, seeds)]


def _atoms(recipe: TokenizerSpec, words: Counter[str]) -> Counter[str]:
    """Splitting has put each at the start of a word."""
    atoms: Counter[str] = Counter()
    if recipe.rules.atoms:
        pattern = regex.compile(recipe.rules.atoms)
        for word, count in words.items():
            if match := pattern.match(
                from_byte_level(word).decode() if recipe.is_lossless else word
            ):
                atoms[to_byte_level(match[0]) if recipe.is_lossless else match[0]] += count
    return atoms


def _seeds(recipe: TokenizerSpec, atoms: Counter[str], most: int) -> list[str]:
    """The profile's common atoms and the corpus's own, taking turns where room is short."""
    normalizer = recipe.normalizer()
    common = [normalizer.normalize_str(seed) if normalizer else seed for seed in recipe.rules.seeds]
    common = [*map(to_byte_level, common)] if recipe.is_lossless else common
    own = [atom for atom, count in commonest_first(atoms) if count > _RARE_ATOM * atoms.total()]
    ranks = {atom: 2 * rank + 1 for rank, atom in enumerate(own)}
    for rank, atom in enumerate(common):
        ranks[atom] = min(rank, ranks.get(atom, rank))
    return sorted(ranks, key=lambda atom: (ranks[atom], atom))[:most]
