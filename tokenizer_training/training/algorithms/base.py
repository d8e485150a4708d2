"""The base class of all algorithms, with the defaults that they share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from tokenizers import Regex, Tokenizer, decoders, pre_tokenizers, processors
from tokenizers.models import Model
from tokenizers.normalizers import Normalizer
from tokenizers.pre_tokenizers import PreTokenizer

from tokenizer_training.byte_alphabet import BYTE_ALPHABET
from tokenizer_training.training import profiles
from tokenizer_training.training.algorithms.word_counts import Language, WordsByFrequency
from tokenizer_training.training.profiles import DIGIT_RULES, PROFILES, Profile

END_OF_TEXT, PAD, RESERVED = "<|endoftext|>", "<|pad|>", "<|reserved_{}|>"


@dataclass(frozen=True)
class TrainingData:
    """All that an algorithm is trained on."""

    words: WordsByFrequency
    alphabet: list[str]
    """The tokens that every vocabulary starts from."""
    required_tokens: dict[int, list[str]]
    """For each vocabulary size, the tokens that it must include, such as SMILES atoms."""
    languages: Sequence[Language] = ()

    @property
    def vocab_sizes(self) -> list[int]:
        """The vocabulary sizes to train, special tokens included."""
        return list(self.required_tokens)


@dataclass(frozen=True)
class Algorithm(ABC):
    """The special tokens, normalizer, pre-tokenizer, decoder and training of one algorithm.

    A subclass needs a `name`, a `title` and `train`, and overrides whatever else is different.
    The `lossless` style works on bytes, and decodes to exactly the text that was encoded. The
    `classic` style is the algorithm as published, which works on characters and can lose text.

    An instance holds the user's settings, and what was detected in the corpus.
    """

    name: ClassVar[str]
    """What `--algorithm` calls it."""
    title: ClassVar[str]
    token_source: ClassVar[str] = "pieces"
    """Its card says that the tokens are these of the training text."""
    styles: ClassVar[tuple[str, ...]] = ("lossless", "classic")
    """The styles that it supports, with the default first."""
    domains: ClassVar[tuple[str, ...]] = ()
    """The only profiles that it supports, if it is not for every text."""
    takes_vocab_size: ClassVar[bool] = True
    """If False, `train` is given the single size 0, which means no limit."""
    can_standardize: ClassVar[bool] = False
    """Whether `--standardize` applies to it."""
    trains_each_size: ClassVar[bool] = False
    """False if one training gives every size, since smaller vocabularies are its prefixes."""
    classic_roles: ClassVar[dict[str, str]] = {"eos": END_OF_TEXT, "unk": "<|unk|>"}
    """The special tokens of the classic style, by their roles in transformers, in id order."""
    classic_template: ClassVar[str | None] = None
    """The special tokens that the classic style adds around a text, as in `[CLS] $A [SEP]`."""
    atom_behavior: ClassVar[str] = "isolated"
    """The `behavior` with which the pre-tokenizer splits at the profile's atoms."""
    alphabet_note: ClassVar[str] = ""
    """Explains an unusual alphabet in the error about too small a vocabulary."""

    style: str
    profile: str | None
    """None with a `split_pattern`, and where the classic style keeps its own pre-tokenizer."""
    split_pattern: str | None = None
    digits: str | None = None
    special_token: tuple[str, ...] = ()
    reserved: int = 0
    standardize: bool = False
    pad_token: str | None = None
    adds_pad: bool = True
    """Whether `<|pad|>` is added if neither the user nor the style names a pad token."""
    chat_markers: tuple[str, ...] | None = None
    """The special tokens that the chat template writes, or None if there is no template."""
    has_marks: bool = False
    """Whether the corpus has letters with combining marks, which rules out GPT-2's pattern."""

    @abstractmethod
    def train(self, data: TrainingData) -> dict[int, Model]:
        """Return a trained model for each vocabulary size in `data.vocab_sizes`."""

    @property
    def is_lossless(self) -> bool:
        """Whether the tokenizer works on bytes, and so can represent any text."""
        return self.style == "lossless"

    @property
    def profile_rules(self) -> Profile:
        """The pre-tokenization rules of the profile."""
        return PROFILES[self.profile or "text"]

    @property
    def pattern(self) -> str | None:
        """The pre-tokenization pattern of the user or the profile, if either has one."""
        if self.digits and self.profile == "qwen35":
            return profiles.QWEN35_PATTERN.replace(r"|\p{N}|", f"|{DIGIT_RULES[self.digits]}|")
        return self.split_pattern or self.profile_rules.pattern

    @property
    def word_pattern(self) -> str:
        """The pattern that cuts text into words: `pattern`, or else the one for general text."""
        general = profiles.GPT2_PATTERN_WITH_MARKS if self.has_marks else profiles.GPT2_PATTERN
        return self.pattern or general

    @property
    def widens_gpt2_pattern(self) -> bool:
        """Whether the corpus's marks make the pre-tokenizer differ from what it would be."""
        plain = replace(self, has_marks=False).pre_tokenizer()
        return bool(self.pre_tokenizer().__getstate__() != plain.__getstate__())

    @property
    def roles(self) -> dict[str, str]:
        """The special tokens by their roles, such as `{"eos": "<|endoftext|>"}`."""
        roles = {"bos": END_OF_TEXT, "eos": END_OF_TEXT} if self.is_lossless else self.classic_roles
        if self.pad_token:
            return roles | {"pad": self.pad_token}
        # If EOS pads, a collator masks every EOS, and a fine-tuned model never learns to stop.
        return roles | {"pad": roles.get("pad", PAD)} if self.adds_pad else roles

    @property
    def special_tokens(self) -> list[str]:
        """All special tokens, including the user's."""
        named = *self.roles.values(), *(self.chat_markers or ()), *self.special_token
        return list(dict.fromkeys([*named, *map(RESERVED.format, range(self.reserved))]))

    @property
    def model_special_tokens(self) -> list[str]:
        """The special tokens inside the model. A lossless one has none for text to spell."""
        return [] if self.is_lossless else self.special_tokens

    def alphabet(self, words: Iterable[str]) -> list[str]:
        """Return the tokens that every vocabulary starts from."""
        return BYTE_ALPHABET if self.is_lossless else sorted({*"".join(words)})

    def normalizer(self) -> Normalizer | None:
        """Return the normalizer. The lossless style must not have one."""
        return None

    def pre_tokenizer(self, *, for_training: bool = False) -> PreTokenizer:
        """Return the pre-tokenizer, which cuts text into the words that no token may cross.

        It must cut wherever white space follows other text, since words are counted on that basis.
        """
        cap = isolate(self.profile_rules.capped_word) if self.caps_word_length(for_training) else []
        if not self.is_lossless:
            # The model holds the special tokens, so text that spells one is cut after a letter.
            cuts = [
                f"{re.escape(text[0])}(?={re.escape(text[1:])})" for text in self.special_tokens
            ]
            return pre_tokenizers.Sequence([*self.classic_steps(), *isolate("|".join(cuts)), *cap])
        if not (self.pattern or self.has_marks or self.digits or cap):
            return pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=True)
        return then_bytes([*self.pattern_steps(), *cap])

    def caps_word_length(self, for_training: bool) -> bool:
        """Return whether to cut long words. Training time grows with a word's length squared."""
        return for_training

    def pattern_steps(self) -> list[PreTokenizer]:
        """Return the pre-tokenizer steps that split at atoms, at digits and by the pattern."""
        if self.profile_rules.merges_atoms:  # Splitting at the atoms would keep them from merging.
            return [*isolate(self.word_pattern), *self.digit_steps()]
        atoms = self.profile_rules.atoms
        atom_steps = [pre_tokenizers.Split(Regex(atoms), self.atom_behavior)] if atoms else []
        return [*atom_steps, *self.digit_steps(), *isolate(self.word_pattern)]

    def digit_steps(self) -> list[PreTokenizer]:
        """Return the pre-tokenizer steps for `--digits`. They leave atoms whole."""
        if not self.digits or self.profile == "qwen35":  # That has the rule in its pattern.
            return []
        atoms, rule = self.profile_rules.atoms, DIGIT_RULES[self.digits]
        if self.profile_rules.merges_atoms:
            return isolate(profiles.outside_atoms(rule))
        return isolate(f"{atoms}|{rule}" if atoms else rule)

    def classic_steps(self) -> list[PreTokenizer]:
        """Return the pre-tokenizer steps of the classic style."""
        return self.pattern_steps()

    def decoder(self) -> decoders.Decoder:
        """Return the decoder, which joins tokens into text."""
        return decoders.ByteLevel() if self.is_lossless else decoders.Fuse()

    def vocabulary(self, data: TrainingData, learned: Iterable[str], size: int) -> dict[str, int]:
        """Number the alphabet, as many `learned` tokens as fit in `size`, and the required ones."""
        special_tokens = {*self.special_tokens}
        tokens, required = dict.fromkeys(data.alphabet), dict.fromkeys(data.required_tokens[size])
        for token in learned:
            if size and len(tokens) + len(required) + len(special_tokens) >= size:
                break
            if token not in special_tokens:
                tokens[token] = None
                required.pop(token, None)
        ordered = [*self.model_special_tokens, *tokens, *required]
        return {token: token_id for token_id, token in enumerate(ordered)}

    def describe_vocabulary(self, tokenizer: Tokenizer) -> str | None:
        """Say why the vocabulary has the size that it has, if the corpus is not the reason."""
        return None

    def build_tokenizer(self, model: Model) -> Tokenizer:
        """Put a trained model together with every other part of a tokenizer."""
        tokenizer = Tokenizer(model)
        tokenizer.normalizer = self.normalizer()
        tokenizer.pre_tokenizer = self.pre_tokenizer()
        tokenizer.decoder = self.decoder()
        tokenizer.add_special_tokens(self.special_tokens)
        if (template := self.classic_template) and not self.is_lossless:
            added = [token for token in template.split() if token != "$A"]
            tokenizer.post_processor = processors.TemplateProcessing(
                single=template,
                pair=f"{template} $B:1 {added[-1]}:1",
                special_tokens=[(token, tokenizer.token_to_id(token)) for token in added],
            )
        return tokenizer


def isolate(*patterns: str) -> list[PreTokenizer]:
    """Return steps that split at the edges of each pattern's matches, and drop no text."""
    return [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]


def then_bytes(steps: Iterable[PreTokenizer]) -> PreTokenizer:
    """Return a pre-tokenizer that applies the steps, and then writes each word as bytes."""
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([*steps, byte_level])


def strip_white_space() -> PreTokenizer:
    """Return a step that drops the white space around each word."""
    return pre_tokenizers.Split(Regex(r"\A\s+|\s+\z"), "removed")
