"""The options that say which tokenizers to train."""

import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tokenizers import Regex

from tokenizer_training.errors import UserError, require_one_of, require_unicode
from tokenizer_training.formatting import join_names
from tokenizer_training.options import Options
from tokenizer_training.parsing import parse_size, split_commas
from tokenizer_training.runtimes.portability import LLAMA_CPP, RUNTIMES, SPANS_WORDS, find_refusal
from tokenizer_training.training.algorithms import ALGORITHMS
from tokenizer_training.training.algorithms.base import Algorithm
from tokenizer_training.training.algorithms.bpe import BPE
from tokenizer_training.training.profiles import DIGIT_RULES, PROFILES


class _DefaultAlgorithms(tuple[str, ...]):
    """Its type tells the default from the same three names given by the user."""


DEFAULT_ALGORITHMS = _DefaultAlgorithms(["bpe", "wordpiece", "unigram"])
_MAX_RESERVED = 10_000
_IF_GIVEN = "reserved", "parity"  # These are stored only if they are given.


@dataclass(frozen=True, kw_only=True)
class TokenizerOptions(Options):
    """Which tokenizers to train."""

    heading = "Tokenizers"

    algorithm: Sequence[str] = DEFAULT_ALGORITHMS
    """Any of bpe, wordpiece and unigram, separated by commas. superbpe is a BPE whose tokens may
    span words. The baselines are word, kmer (for DNA and proteins) and atom (for molecules)."""
    vocab_size: Sequence[str | int] = ("auto",)
    """Sizes separated by commas, special tokens included. auto suits the size of the corpus."""
    style: str | None = None
    """lossless (the default) decodes to exactly the original text. classic is the published form
    of each algorithm, which can lose text."""
    profile: str | None = None
    """The domain, which sets the pre-tokenizer: text, code, cjk, dna, protein, smiles, selfies, or
    chemistry for text with molecules. qwen35 and bloom are those models' own. Default: detected."""
    split_pattern: str | None = None
    """Your own pre-tokenizer pattern, in place of a profile. No token crosses a match's edge."""
    digits: str | None = None
    """single keeps each digit apart, pairs splits numbers into twos from the left, and groups into
    threes from the right."""
    runtime: Sequence[str] = ()
    """llama.cpp, tiktoken, or both with a comma. Keep to the tokenizers that `export` can write
    for them."""
    parity: str | os.PathLike[str] | None = None
    """A folder with the same few hundred lines in each corpus's language, in files named like the
    corpora. BPE then makes the languages cost the same number of tokens."""
    special_token: Sequence[str] = ()
    """A special token of your own. May be repeated."""
    reserved: int = 0
    """How many spare special tokens to add, from <|reserved_0|> on. They count toward the size."""
    pad_token: str | None = None
    """The pad token. Default: <|pad|>, or the classic style's own."""
    chat_template: str | os.PathLike[str] | None = None
    """chatml, or a Jinja file. It adds the template and its markers."""
    allow_special: bool = False
    """Save a tokenizer for which text that spells a special token becomes that token's id. A chat
    template, reserved tokens or a special token of your own implies this."""
    standardize: bool = False
    """For the word algorithm: lower-case the text and strip its punctuation first."""
    sample_bytes: str | int = "64MB"
    """A larger corpus is trained on a random sample of this size, to bound the memory."""

    def validate(self) -> None:
        specials = (
            [self.special_token] if isinstance(self.special_token, str) else self.special_token
        )
        if re.search(r"(?<!\d)\d\d?,\d{3}(?!\d)", str(self.vocab_size)):
            raise UserError("--vocab-size takes commas between sizes, so write 1024, not 1,024.")
        algorithm_names = tuple(dict.fromkeys(map(str.lower, split_commas(self.algorithm))))
        runtimes = ",".join(sorted(split_commas(self.runtime or ())))
        normalized = {
            "algorithm": self.algorithm if self.has_default_algorithms else algorithm_names,
            "vocab_size": tuple(map(_parse_vocab_size, split_commas(self.vocab_size))),
            "runtime": split_commas(runtimes),
            "special_token": tuple(dict.fromkeys(specials)),
            "sample_bytes": parse_size("--sample-bytes", self.sample_bytes),
            "profile": None if self.profile == "auto" else self.profile,
            "chat_template": self.chat_template and os.fspath(self.chat_template),
        }
        needs_bpe = f"--runtime {runtimes}" if runtimes else self.parity is not None and "--parity"
        if needs_bpe and self.has_default_algorithms:
            normalized["algorithm"] = ("bpe",)
        for name, value in normalized.items():
            object.__setattr__(self, name, value)
        for algorithm in self.algorithm or [""]:
            require_one_of("--algorithm", algorithm, ALGORITHMS)
        if not self.vocab_size:
            raise UserError("--vocab-size is empty. Give a number, or auto.")
        for option, value, choices in [
            ("--style", self.style, Algorithm.styles),
            ("--profile", self.profile, PROFILES),
            ("--digits", self.digits, DIGIT_RULES),
            *(("--runtime", runtime, RUNTIMES) for runtime in self.runtime),
        ]:
            if value is not None:
                require_one_of(option, value, choices)
        if "superbpe" in self.algorithm and LLAMA_CPP in self.runtime:
            raise UserError(f"{LLAMA_CPP} cannot use superbpe, because {SPANS_WORDS}. Use bpe.")
        allowed = {"bpe", "superbpe"} if self.parity is None else {"bpe"}
        if needs_bpe and ({*self.algorithm} - allowed or self.style == "classic"):
            raise UserError(f"{needs_bpe} needs lossless BPE. Leave out --algorithm and --style.")
        # No other profile takes a digit rule that this one does not.
        if refusal := find_refusal(BPE("lossless", "qwen35", digits=self.digits), self.runtime):
            raise UserError(f"{refusal}. Leave out --digits {self.digits}, or make it single.")
        if type(count := self.reserved) is not int or not 0 <= count <= _MAX_RESERVED:
            raise UserError(f"--reserved takes a count from 0 to {_MAX_RESERVED}, not {count!r}.")
        for token in self.special_token:
            require_unicode("--special-token", token)
        require_unicode("--pad-token", self.pad_token or "")
        algorithms = [ALGORITHMS[name] for name in self.algorithm]
        titles = join_names(algorithm.title for algorithm in algorithms)
        if self.style and all(self.style not in algorithm.styles for algorithm in algorithms):
            raise UserError(f"The {titles} tokenizer has no --style {self.style}.")
        if self.vocab_size != ("auto",) and not any(
            algorithm.takes_vocab_size for algorithm in algorithms
        ):
            raise UserError(f"The corpus sets the size of a {titles} tokenizer. Omit --vocab-size.")
        if self.standardize and not any(algorithm.can_standardize for algorithm in algorithms):
            raise UserError("--standardize is for the word tokenizer: add --algorithm word.")
        if self.split_pattern is not None:
            self._check_pattern(self.split_pattern)

    @property
    def has_default_algorithms(self) -> bool:
        """Whether `algorithm` was left out. A search adds others only then."""
        return isinstance(self.algorithm, _DefaultAlgorithms)

    @property
    def settings(self) -> dict[str, object]:
        """The options as `provenance.json` stores them, which is without any path."""
        template = self.chat_template and Path(self.chat_template).name
        stored = asdict(self) | {"chat_template": template, "parity": self.parity is not None}
        stored["runtime"] = ",".join(self.runtime) or None
        return {name: value for name, value in stored.items() if value or name not in _IF_GIVEN}

    def for_one(self, name: str, size: int | None) -> "TokenizerOptions":
        """Return the options that train just one of the tokenizers that these request."""
        algorithm = ALGORITHMS[name]
        return replace(
            self,
            algorithm=[name],
            vocab_size=[size or "auto"],
            style=self.style if self.style in algorithm.styles else None,
            standardize=self.standardize and algorithm.can_standardize,
        )

    def _check_pattern(self, pattern: str) -> None:
        if self.profile:
            raise UserError("--split-pattern takes the place of --profile. Give one of them.")
        if not pattern:
            raise UserError("--split-pattern is empty. Give a regular expression, or leave it out.")
        try:
            Regex(pattern)
        except Exception as error:  # tokenizers raises nothing narrower
            raise UserError(
                f"--split-pattern {pattern!r} is not a regular expression: {error}."
            ) from None


def _parse_vocab_size(text: str) -> int | str:
    if text.lower() == "auto":
        return "auto"
    if not (text.isascii() and text.isdigit()) or int(text) > 2_000_000:
        raise UserError(f"--vocab-size takes auto or whole numbers up to 2000000, not {text!r}.")
    return int(text)
