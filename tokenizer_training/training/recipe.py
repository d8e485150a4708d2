"""Everything about a tokenizer that is not learned: its splitting, decoding and special tokens."""

import re
from dataclasses import dataclass

from tokenizers import Regex, Tokenizer, decoders, normalizers, processors
from tokenizers import pre_tokenizers as split
from tokenizers.models import Model

from tokenizer_training.analysis.words import PUNCTUATION
from tokenizer_training.byte_alphabet import WORDPIECE_PREFIX
from tokenizer_training.training.profiles import DIGIT_RULES, PROFILES, Profile

END_OF_TEXT = "<|endoftext|>"
_GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"

# By the names that transformers gives their roles, in the order of their ids.
_ROLES = {
    ("classic", "bpe"): {
        "unk": "[UNK]",
        "pad": "[PAD]",
        "bos": "[BOS]",
        "eos": "[EOS]",
        "mask": "[MASK]",
    },
    ("classic", "wordpiece"): {
        "pad": "[PAD]",
        "unk": "[UNK]",
        "cls": "[CLS]",
        "sep": "[SEP]",
        "mask": "[MASK]",
    },
    ("classic", "unigram"): {"pad": "<pad>", "eos": "</s>", "unk": "<unk>"},
    ("classic", "word"): {"eos": END_OF_TEXT, "unk": "<|unk|>"},
}


@dataclass(frozen=True)
class TokenizerSpec:
    algorithm: str
    style: str
    profile: str | None
    """None with the user's own pattern, and where a classic tokenizer keeps its textbook split."""
    split_pattern: str | None = None
    digits: str | None = None
    special_token: tuple[str, ...] = ()
    standardize: bool = False

    @property
    def is_lossless(self) -> bool:
        return self.style == "lossless"

    @property
    def rules(self) -> Profile:
        return PROFILES[self.profile or "text"]

    @property
    def roles(self) -> dict[str, str]:
        if self.is_lossless:
            return {"bos": END_OF_TEXT, "eos": END_OF_TEXT}
        return _ROLES[self.style, self.algorithm]

    @property
    def special_tokens(self) -> list[str]:
        return list(dict.fromkeys([*self.roles.values(), *self.special_token]))

    @property
    def continuation(self) -> str:
        if self.algorithm != "wordpiece":
            return ""
        return WORDPIECE_PREFIX if self.is_lossless else "##"

    @property
    def splitting(self) -> str:
        """Equal for recipes that find the same words in a text."""
        steps = self.normalizer(), self.pre_tokenizer(for_training=True)
        return str([step and step.__getstate__() for step in steps])

    @property
    def sole_pattern(self) -> str | None:
        """The profile's pattern, if that and the cap on runs are all the splitting there is."""
        if not self.is_lossless or self.split_pattern or self.digits or self.rules.atoms:
            return None
        return self.rules.pattern or _GPT2_PATTERN

    def normalizer(self) -> normalizers.Normalizer | None:
        if self.standardize:
            stripped = normalizers.Replace(Regex(r"[\p{P}$+<=>^`|~]"), "")
            return normalizers.Sequence([normalizers.Lowercase(), stripped])
        if self.is_lossless or self.algorithm in ("bpe", "word"):
            return None
        if self.algorithm == "wordpiece":
            return normalizers.BertNormalizer(lowercase=True, strip_accents=True)
        return normalizers.Sequence([normalizers.Nmt(), normalizers.NFKC()])

    def pre_tokenizer(self, *, for_training: bool = False) -> split.PreTokenizer:
        rules = self.rules
        pattern, atoms = self.split_pattern or rules.pattern, rules.atoms
        digits = _isolating(
            *(f"{atoms}|{r}" if atoms else r for r in DIGIT_RULES.get(self.digits or "", []))
        )
        # Runs are capped only for training, except in WordPiece, which gives up on a long word.
        # BERT's own is left to give up, as BERT's does.
        needs_cap = self.algorithm == "wordpiece" and (self.is_lossless or pattern)
        is_capped = needs_cap or (for_training and self.algorithm != "word")
        cap = _isolating(rf"[\s\S]{{1,{rules.longest_run}}}") if is_capped else []
        if self.is_lossless and not (pattern or digits or cap):
            return split.ByteLevel(add_prefix_space=False, use_regex=True)
        # Longest match takes a seed whole at the start of a word, so WordPiece may merge past one.
        behavior = "merged_with_next" if self.algorithm == "wordpiece" else "isolated"
        steps = [
            *([split.Split(Regex(atoms), behavior)] if atoms else []),
            *digits,
            *_isolating(pattern or _GPT2_PATTERN),
        ]
        if self.is_lossless:
            return split.Sequence(
                [*steps, *cap, split.ByteLevel(add_prefix_space=False, use_regex=False)]
            )
        if self.algorithm != "bpe":
            steps = [*steps, self._spaces()] if pattern else [*self._textbook_split(), *digits]
        # A classic model holds its special tokens, so text that spells one is cut after a letter.
        spelled = "|".join(f"{re.escape(t[0])}(?={re.escape(t[1:])})" for t in self.special_tokens)
        return split.Sequence([*steps, *_isolating(spelled), *cap])

    def _textbook_split(self) -> list[split.PreTokenizer]:
        if self.algorithm == "wordpiece":
            return [split.BertPreTokenizer()]
        after = [split.Metaspace()] if self.algorithm == "unigram" else _isolating(PUNCTUATION)
        return [split.WhitespaceSplit(), *after]

    def _spaces(self) -> split.PreTokenizer:
        """What a classic tokenizer does with spaces, where a pattern has replaced its own split."""
        if self.algorithm == "unigram":
            return split.Metaspace(prepend_scheme="never", split=False)
        return split.Split(Regex(r"\A\s+|\s+\z"), "removed")

    def assemble(self, model: Model) -> Tokenizer:
        tokenizer = Tokenizer(model)
        tokenizer.normalizer = self.normalizer()
        tokenizer.pre_tokenizer = self.pre_tokenizer()
        tokenizer.decoder = self._decoder()
        tokenizer.add_special_tokens(self.special_tokens)
        template = {"wordpiece": "[CLS] $A [SEP]", "unigram": "$A </s>"}.get(self.algorithm)
        if template and not self.is_lossless:
            last = template.split()[-1]
            tokenizer.post_processor = processors.TemplateProcessing(
                single=template,
                pair=f"{template} $B:1 {last}:1",
                special_tokens=[
                    (t, tokenizer.token_to_id(t)) for t in template.split() if t != "$A"
                ],
            )
        return tokenizer

    def _decoder(self) -> decoders.Decoder:
        if self.is_lossless and self.continuation:
            return decoders.Sequence([decoders.Replace(WORDPIECE_PREFIX, ""), decoders.ByteLevel()])
        if self.is_lossless:
            return decoders.ByteLevel()
        return {
            "bpe": decoders.Fuse(),
            "wordpiece": decoders.WordPiece(),
            "unigram": decoders.Metaspace(),
            # Joins by spaces, but not before a full stop or a comma. No word has a space to match.
            "word": decoders.WordPiece(prefix=" "),
        }[self.algorithm]


def _isolating(*patterns: str) -> list[split.PreTokenizer]:
    """Each keeps what it does not match, so no pattern can lose text."""
    return [split.Split(Regex(pattern), "isolated") for pattern in patterns]
