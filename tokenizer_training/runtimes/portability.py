"""This is the table of runtimes, which says which of them can use a tokenizer and why not."""

from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from tokenizers.pre_tokenizers import PreTokenizer

from tokenizer_training.loading.base import AbstractTokenizer
from tokenizer_training.loading.baselines import TiktokenTokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.loading.sentencepiece_model import SentencePieceTokenizer
from tokenizer_training.runtimes import llama_cpp, tiktoken_encoding
from tokenizer_training.runtimes.byte_level import UnsupportedError, list_steps

TOKENIZERS_1, TIKTOKEN, LLAMA_CPP = "tokenizers 1.0", "tiktoken", "llama.cpp"


@dataclass(frozen=True)
class Runtime:
    """This is a runtime that `--runtime` takes. A function raises `UnsupportedError` to refuse."""

    express: Callable[[HFTokenizer], object]
    express_pre_tokenizer: Callable[[PreTokenizer], object]
    choose_profile: Callable[[str, bool], str]
    """It takes a profile and whether the text has marks, and gives the nearest that it has."""


RUNTIMES = {
    TIKTOKEN: Runtime(
        tiktoken_encoding.to_encoding,
        tiktoken_encoding.single_pattern,
        tiktoken_encoding.choose_profile,
    ),
    LLAMA_CPP: Runtime(llama_cpp.find_name, llama_cpp.pre_tokenizer_name, llama_cpp.choose_profile),
}


# A recommendation asks about each tokenizer several times, and an answer reads all its merges.
_known_obstacles = WeakKeyDictionary[HFTokenizer, dict[str, str | None]]()


def find_obstacles(tokenizer: HFTokenizer) -> dict[str, str | None]:
    """Return for each runtime a clause on why it cannot use the tokenizer, or None if it can."""
    if tokenizer not in _known_obstacles:
        _known_obstacles[tokenizer] = _try_each_runtime(tokenizer)
    return dict(_known_obstacles[tokenizer])


def _try_each_runtime(tokenizer: HFTokenizer) -> dict[str, str | None]:
    steps = [step["type"] for step in list_steps(tokenizer.backend.pre_tokenizer)]
    is_refused = tokenizer.algorithm != "bpe" and "ByteLevel" in steps
    obstacles = {TOKENIZERS_1: "it is byte-level, but not BPE" if is_refused else None}
    for name, runtime in RUNTIMES.items():
        try:
            runtime.express(tokenizer)
            obstacles[name] = None
        except UnsupportedError as error:
            obstacles[name] = str(error)
    return obstacles


def list_runtimes(tokenizer: AbstractTokenizer) -> list[str]:
    """Name the runtimes that are known to express a tokenizer."""
    if isinstance(tokenizer, TiktokenTokenizer):
        return ["transformers", TOKENIZERS_1, TIKTOKEN]
    if isinstance(tokenizer, SentencePieceTokenizer):
        return ["transformers", TOKENIZERS_1, LLAMA_CPP]
    if not isinstance(tokenizer, HFTokenizer):
        return []
    return ["transformers", *(name for name, why in find_obstacles(tokenizer).items() if not why)]
