"""The table of algorithms. To add one, subclass `Algorithm` in a file and list it here."""

from tokenizer_training.training.algorithms.atom import AtomLevel
from tokenizer_training.training.algorithms.base import Algorithm
from tokenizer_training.training.algorithms.bpe import BPE
from tokenizer_training.training.algorithms.kmer import Kmer
from tokenizer_training.training.algorithms.superbpe import SuperBPE
from tokenizer_training.training.algorithms.unigram import Unigram
from tokenizer_training.training.algorithms.word import WordLevel
from tokenizer_training.training.algorithms.wordpiece import WordPiece

ALGORITHMS: dict[str, type[Algorithm]] = {
    algorithm.name: algorithm
    for algorithm in (BPE, WordPiece, Unigram, SuperBPE, WordLevel, Kmer, AtomLevel)
}
