"""Train tokenizers: count words, check the settings, and run each algorithm."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import msgspec
import regex

from tokenizer_training.byte_alphabet import from_byte_level, to_byte_level
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import pluralize
from tokenizer_training.processes import count_workers, process_pool
from tokenizer_training.progress import Progress, Step, silent
from tokenizer_training.training.algorithms.base import Algorithm, TrainingData
from tokenizer_training.training.algorithms.superbpe import SuperBPE
from tokenizer_training.training.algorithms.word_counts import Language, most_frequent
from tokenizer_training.training.counting import (
    count_corpus,
    count_pre_tokens,
    pre_tokenization_key,
    sort_by_frequency,
)
from tokenizer_training.training.phrases import train_superbpe

# A trainer's time and memory grow with the characters in its distinct words. Rare ones teach least.
_MAX_CHARACTERS = 6_000_000
# Required tokens may take this share of the tokens that are left after the alphabet.
_REQUIRED_SHARE = 0.25
# An atom with a smaller share of all atoms than this is not worth a token.
_MIN_ATOM_SHARE = 1e-4
# The last merge of a BPE occurs about 0.06 times the text's characters over the number of merges.
_MIN_SHARE_OF_TYPICAL_COUNT = 0.02
# On distinct words of fewer characters, a trainer is done sooner than a process would start.
_MIN_CHARACTERS_FOR_PROCESSES = 20_000
_Trained = dict[tuple[Algorithm, int], str]


def automatic_size(corpus_bytes: int, characters: int = 0) -> int:
    """Return the vocabulary size for `auto`: about 2 √bytes, so 2,048 for 1 MB and 16,384 for 64.

    The distinct words of a text grow at about that rate (Heaps' law), and each token stays frequent
    enough for a small model to learn. It leaves room for an alphabet of `characters`, which
    WordPiece needs both with and without its prefix.
    """
    size = min(32_768, max(1024, 1 << round(math.log2(2 * math.sqrt(corpus_bytes)))))
    return max(size, 2 ** int(2.5 * characters).bit_length())  # This is the next power of two.


def train_all(
    sizes: Mapping[Algorithm, Sequence[int]],
    corpus: Corpus,
    progress: Progress,
    meanwhile: Callable[[], object] = lambda: None,
    parallel: Sequence[Sequence[str]] = (),
) -> _Trained:
    """Train each algorithm at each of its vocabulary sizes, and return each `tokenizer.json`.

    If the trainers run in other processes, this one calls `meanwhile` while it waits for them.
    With `parallel`, the same lines in each source's language, BPE makes those cost the same.
    """
    words = _count_words(sizes, corpus, progress)
    # The largest alphabet is checked first, so that an error names a size that suits them all.
    alphabet_sizes = {algorithm: len(algorithm.alphabet(words[algorithm])) for algorithm in sizes}
    for algorithm in sorted(sizes, key=alphabet_sizes.__getitem__, reverse=True):
        _check_settings(algorithm, words[algorithm], sizes[algorithm])
    pairs = [*zip(corpus.by_source(), parallel, strict=False)]
    languages = {a: [_language(a, *pair, len(pairs)) for pair in pairs] for a in sizes}
    # Training each size is the slowest work, so it starts first.
    tasks = (
        _task(a, replace(data, languages=languages[a]), corpus)
        for a in sorted(sizes, key=lambda algorithm: not algorithm.trains_each_size)
        for data in training_data(a, words[a], sizes[a])
    )
    progress(Step("Training tokenizers"))
    if max(sum(map(len, counts)) for counts in words.values()) < _MIN_CHARACTERS_FOR_PROCESSES:
        return {key: json for task in tasks for key, json in task(silent).items()}
    trained: _Trained = {}
    total = sum(map(len, sizes.values()))
    trainings = sum(len(sizes[a]) if _trains_each_size(a) else 1 for a in sizes)
    # A trainer never returns to Python to see Ctrl-C, so even a single one gets its own process.
    with process_pool([{}] * count_workers(trainings), "Lower --sample-bytes.") as pool:
        pool.run([_import_trainers])  # The workers start while the first task's words are sorted.
        results = pool.run(tasks)
        meanwhile()
        for _, tokenizers in results:
            trained |= tokenizers
            progress(Step("Training tokenizers", len(trained), total))
    return trained


def train_here(algorithm: Algorithm, size: int, corpus: Corpus) -> str:
    """Train one tokenizer in this process, which is quicker for a small corpus."""
    (data,) = training_data(algorithm, count_corpus(corpus, algorithm, silent), [size])
    return _task(algorithm, data, corpus)(silent)[algorithm, size]


def training_data(
    algorithm: Algorithm, words: Counter[str], sizes: Sequence[int]
) -> list[TrainingData]:
    """Return the input of each training that the sizes need. Those can run in parallel."""
    alphabet = algorithm.alphabet(words)
    if not algorithm.takes_vocab_size:
        return [TrainingData(sort_by_frequency(words), alphabet, {0: []})]
    atom_counts = _count_atoms(algorithm, words)
    atoms = _rank_atoms(algorithm, atom_counts)
    reserved = len(alphabet) + len(algorithm.special_tokens)
    required = {size: atoms[: int(_REQUIRED_SHARE * (size - reserved))] for size in sizes}
    if algorithm.profile_rules.merges_atoms:
        # Spelling an atom takes tokens too, which a small vocabulary cannot spare for a rare one.
        total = sum(len(word) * count for word, count in words.items())
        for size, ranked in required.items():
            min_count = _MIN_SHARE_OF_TYPICAL_COUNT * total / max(1, size - reserved)
            required[size] = [atom for atom in ranked if atom_counts[atom] >= min_count]
    # Atoms are added whole. Learning them too would spend tokens on halves such as `[C@`.
    others = sort_by_frequency(words)
    if atom_counts:
        others = [(word, count) for word, count in others if word not in atom_counts]
    others = most_frequent(others, _MAX_CHARACTERS)
    if _trains_each_size(algorithm):
        return [TrainingData(others, alphabet, {size: required[size]}) for size in sizes]
    return [TrainingData(others, alphabet, required)]


def _import_trainers(_: Progress) -> None:
    """Do nothing. To unpickle this function, a worker imports this module."""


def _task(algorithm: Algorithm, data: TrainingData, corpus: Corpus) -> partial[_Trained]:
    text = corpus if isinstance(algorithm, SuperBPE) else None  # The others need only its words.
    return partial(_train, algorithm, msgspec.msgpack.encode(data), text)


def _train(algorithm: Algorithm, packed: bytes, text: Corpus | None, _: Progress) -> _Trained:
    """Train on `TrainingData` in MessagePack, which reaches a worker far sooner than a pickle."""
    data = msgspec.msgpack.decode(packed, type=TrainingData)
    if text is not None and isinstance(algorithm, SuperBPE):
        tokenizer = train_superbpe(algorithm, data, text)
        return {(algorithm, data.vocab_sizes[0]): tokenizer.to_str(pretty=True)}
    return {
        (algorithm, size): algorithm.build_tokenizer(model).to_str(pretty=True)
        for size, model in algorithm.train(data).items()
    }


def _count_words(
    algorithms: Iterable[Algorithm], corpus: Corpus, progress: Progress
) -> dict[Algorithm, Counter[str]]:
    """Count only once for algorithms that normalize and pre-tokenize in the same way."""
    words, counts_by_steps = {}, {}
    for algorithm in algorithms:
        if (key := pre_tokenization_key(algorithm)) not in counts_by_steps:
            progress(Step("Counting words"))
            counts_by_steps[key] = count_corpus(corpus, algorithm, progress)
        words[algorithm] = counts_by_steps[key]
    return words


def _language(algorithm: Algorithm, text: Corpus, lines: Sequence[str], count: int) -> Language:
    words = sort_by_frequency(count_corpus(text, algorithm, silent))
    parallel = sort_by_frequency(count_pre_tokens(lines, algorithm))
    return most_frequent(words, 2 * _MAX_CHARACTERS // count), parallel


def _check_settings(algorithm: Algorithm, words: Counter[str], sizes: Sequence[int]) -> None:
    """Raise for no words or too small a size, which the stock trainers silently accept."""
    if not words:
        raise UserError(f"No word is left for {algorithm.name} to train on. Try --style lossless.")
    for token in algorithm.special_token:
        _check_special_token("--special-token", token, algorithm, words)
    if algorithm.pad_token is not None:
        _check_special_token("--pad-token", algorithm.pad_token, algorithm, words)
    for token in algorithm.chat_markers or ():
        _check_special_token("The --chat-template's marker", token, algorithm, Counter())
    alphabet, special = len(algorithm.alphabet(words)), len(algorithm.special_tokens)
    if algorithm.takes_vocab_size and min(sizes) < alphabet + special:
        units = "bytes" if algorithm.is_lossless else "characters"
        raise UserError(
            f"--vocab-size {min(sizes)} is too small for {algorithm.name}: the minimum is "
            f"{alphabet + special}, for {alphabet} {units}{algorithm.alphabet_note} and "
            f"{pluralize(special, 'special token')}."
        )


def _check_special_token(
    option: str, token: str, algorithm: Algorithm, words: Counter[str]
) -> None:
    if algorithm.is_lossless and from_byte_level(token) != token.encode():
        raise UserError(
            f"{option} {token!r} has accented letters, which a byte-level decoder takes for bytes. "
            "Use ASCII."
        )
    is_word = len(token.strip()) < 2 or regex.fullmatch(r"(##)?[\w ]+|<0x..>", token)
    stored = to_byte_level(token) if algorithm.is_lossless else token
    is_marker = regex.fullmatch(r"<\|.+\|>", token)
    is_in_corpus = not is_marker and any(stored in word for word in words)
    if is_word or is_in_corpus or token in algorithm.profile_rules.common_atoms:
        raise UserError(
            f"{option} {token!r} could also be an ordinary token. Try a form such as <|name|>."
        )


def _trains_each_size(algorithm: Algorithm) -> bool:
    # Where atoms merge, the merges depend on which atoms are required, and so on the size.
    return algorithm.trains_each_size or algorithm.profile_rules.merges_atoms


def _count_atoms(algorithm: Algorithm, words: Counter[str]) -> Counter[str]:
    atoms: Counter[str] = Counter()
    if algorithm.profile_rules.atoms:
        pattern, is_byte_level = regex.compile(algorithm.profile_rules.atoms), algorithm.is_lossless
        for word, count in words.items():
            for atom in pattern.findall(from_byte_level(word).decode() if is_byte_level else word):
                atoms[to_byte_level(atom) if is_byte_level else atom] += count
    return atoms


def _rank_atoms(algorithm: Algorithm, counts: Counter[str]) -> list[str]:
    """Interleave the profile's common atoms with the corpus's, the most needed first."""
    min_count, normalizer = _MIN_ATOM_SHARE * counts.total(), algorithm.normalizer()
    frequent = [atom for atom, count in sort_by_frequency(counts) if count > min_count]
    ranks = {atom: 2 * rank + 1 for rank, atom in enumerate(frequent)}
    for rank, atom in enumerate(algorithm.profile_rules.common_atoms):
        atom = normalizer.normalize_str(atom) if normalizer else atom
        atom = to_byte_level(atom) if algorithm.is_lossless else atom
        ranks[atom] = min(rank, ranks.get(atom, rank))
    return sorted(ranks.keys() - {*algorithm.special_tokens}, key=lambda atom: (ranks[atom], atom))
