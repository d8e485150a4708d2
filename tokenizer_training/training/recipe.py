"""Everything about a tokenizer that is not learned: its splitting, decoding and special tokens."""

from dataclasses import dataclass

from tokenizers import Regex, Tokenizer, decoders, normalizers, processors
from tokenizers import pre_tokenizers as split
from tokenizers.models import Model

from tokenizer_training.byte_alphabet import CONTINUATION
from tokenizer_training.training.profiles import DIGIT_RULES, PROFILES, Profile

END_OF_TEXT = "<|endoftext|>"
_GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_MARKS = r"""[,.:;?_!"()']|--"""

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
class Recipe:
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
        return CONTINUATION if self.is_lossless else "##"

    @property
    def splitting(self) -> str:
        """Equal for recipes that find the same words in a text."""
        steps = self.normalizer(), self.pre_tokenizer(for_training=True)
        return str([step and step.__getstate__() for step in steps])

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
        """Runs are capped for training only, except where encoding needs it: in WordPiece."""
        is_capped = for_training or (self.is_lossless and self.algorithm == "wordpiece")
        pattern = self.split_pattern or self.rules.pattern
        atoms = self.rules.atoms
        # Longest match takes a seed whole at the start of a word, so WordPiece may merge past one.
        behavior = "merged_with_next" if self.algorithm == "wordpiece" else "isolated"
        first = [split.Split(Regex(atoms), behavior)] if atoms else []
        digits = [
            f"{atoms}|{rule}" if atoms else rule for rule in DIGIT_RULES.get(self.digits or "", [])
        ]
        cap = (
            [rf"[\s\S]{{1,{self.rules.longest_run}}}"]
            if is_capped and self.algorithm != "word"
            else []
        )
        if self.is_lossless and not (pattern or digits or cap):
            return split.ByteLevel(add_prefix_space=False, use_regex=True)
        if self.is_lossless or self.algorithm == "bpe":
            steps = [*first, *_isolating(*digits, pattern or _GPT2_PATTERN, *cap)]
            as_bytes = split.ByteLevel(add_prefix_space=False, use_regex=False)
            return split.Sequence([*steps, as_bytes] if self.is_lossless else steps)
        textbook: dict[str, list[split.PreTokenizer]] = {
            "wordpiece": [split.BertPreTokenizer()],
            "unigram": [split.WhitespaceSplit(), split.Metaspace()],
            "word": [split.WhitespaceSplit(), *_isolating(_MARKS)],
        }
        return split.Sequence(
            [
                *textbook[self.algorithm],
                *first,
                *_isolating(*digits, *filter(None, [pattern]), *cap),
            ]
        )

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
            return decoders.Sequence([decoders.Replace(CONTINUATION, ""), decoders.ByteLevel()])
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
