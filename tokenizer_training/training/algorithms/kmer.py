"""The k-mer baseline of genomics, which cuts a sequence into k residues at a time."""

from collections import Counter
from itertools import product

from tokenizers import Tokenizer, models

from tokenizer_training.byte_alphabet import BYTE_ALPHABET
from tokenizer_training.training.algorithms import base, word_counts

# Each further alphabet, such as a genome's lower case, takes as many tokens as the first.
_MIN_ALPHABET_SHARE = 0.01


class Kmer(base.Algorithm):
    """A tokenizer with every k-mer of the largest k that fits in the vocabulary size."""

    name, title, token_source = "kmer", "k-mer", "all possible k-mers in the alphabet"
    styles, domains = ("lossless",), ("dna", "protein")

    def train(self, data: base.TrainingData) -> dict[int, models.Model]:
        """List the k-mers of each alphabet that the corpus uses. Nothing else is learned."""
        alphabets, trained = self._used_alphabets(data.words), dict[int, models.Model]()
        for size in data.vocab_sizes:
            k = 1
            while self._vocab_size(alphabets, k + 1) <= size:
                k += 1
            kmers = (
                "".join(kmer) for alphabet in alphabets for kmer in product(alphabet, repeat=k)
            )
            # ignore_merges takes a word whole if it is a token, so no merges are needed.
            trained[size] = models.BPE(self.vocabulary(data, kmers, size), [], ignore_merges=True)
        return trained

    def build_tokenizer(self, model: models.Model) -> Tokenizer:
        """Cut after every k residues. Any other character, such as N, is a word of its own."""
        tokenizer = super().build_tokenizer(model)
        k = _kmer_length(tokenizer)
        kmers = "|".join(f"[{alphabet}]{{{k}}}" for alphabet in self.profile_rules.residues)
        tokenizer.pre_tokenizer = base.then_bytes(base.isolate(rf"{kmers}|[\s\S]"))
        return tokenizer

    def describe_vocabulary(self, tokenizer: Tokenizer) -> str:
        k = _kmer_length(tokenizer)
        if k == 1:  # The vocabulary is only the bytes, so it does not show the alphabets.
            return "it has single residues, and longer k-mers need a larger --vocab-size."
        alphabets = [
            alphabet
            for alphabet in self.profile_rules.residues
            if tokenizer.token_to_id(alphabet[-1] * k) is not None
        ]
        next_size = self._vocab_size(alphabets, k + 1)
        return f"it has every {k}-mer, and {k + 1}-mers need --vocab-size {next_size}."

    def _used_alphabets(self, words: word_counts.WordsByFrequency) -> list[str]:
        """Add the alphabet that covers the most characters, until none covers many more."""
        uncovered = Counter[str]()
        for word, count in words:
            uncovered.update({character: n * count for character, n in Counter(word).items()})
        min_count, used = _MIN_ALPHABET_SHARE * uncovered.total(), list[str]()
        while True:
            covered = {
                alphabet: sum(uncovered[residue] for residue in alphabet)
                for alphabet in self.profile_rules.residues
            }
            best = max(covered, key=covered.__getitem__)
            if used and covered[best] < min_count:
                return used
            used.append(best)
            uncovered -= Counter({residue: uncovered[residue] for residue in best})

    def _vocab_size(self, alphabets: list[str], k: int) -> int:
        kmers = sum(len(alphabet) ** k for alphabet in alphabets)
        return len(BYTE_ALPHABET) + int(kmers) + len(self.special_tokens)


def _kmer_length(tokenizer: Tokenizer) -> int:
    return max(map(len, tokenizer.get_vocab(with_added_tokens=False)))
