"""Checks of the vocabulary, the saved settings, and the libraries that load them."""

import json
import re
from typing import Any

from rapidfuzz.distance import Prefix

from pipelines.check.result import FAIL, WARN, Finding, passed, skipped
from pipelines.check.subject import Subject, quote
from tokenizer_training.formatting import join_all, join_names, pluralize
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.runtimes.portability import TOKENIZERS_1, find_obstacles
from tokenizer_training.training.saving import GENERIC_CLASS_NAMES

RESERVED_TOKEN = re.compile(r"[\[<]unused\d+[\]>]|<\|reserved_\d+\|>")
# Some patterns keep a token whole only after a space, within a word, or within a molecule.
_CONTEXTS = "{}", " {}", "a{}", "{}a", "a {} a", "({}", "\n{}", "CCCCCC{}", "[{}]", "[C]{}"


def unreachable_tokens(subject: Subject) -> Finding:
    """Find the tokens that the encoding of no text contains."""
    tokenizer, backend = subject.tokenizer, subject.tokenizer.backend
    model: Any = backend.model
    is_bpe = tokenizer.algorithm == "bpe"
    if is_bpe and (model.continuing_subword_prefix or model.end_of_word_suffix):
        return skipped("This cannot be decided for a BPE that marks the edges of words.")
    if is_bpe and backend.decoder is None:
        return skipped("Without a decoder, the text of a token is not known.")
    exempt = {*backend.get_added_tokens_decoder(), *tokenizer.fallback_bytes, tokenizer.unknown_id}
    tokens = {
        token_id: token
        for token, token_id in backend.get_vocab().items()
        if token_id not in exempt and not RESERVED_TOKEN.fullmatch(token)
    }
    texts = tokenizer.decode([[token_id] for token_id in tokens])
    unreachable = sorted(
        token_id
        for (token_id, token), text in zip(tokens.items(), texts, strict=True)
        if not _is_reachable(tokenizer, model, token, text)
    )
    if not unreachable:
        return passed("Some text reaches each token.")
    return Finding(
        status=WARN,
        message=f"No text reaches {pluralize(len(unreachable), 'token')} of {len(tokens):,}.",
        example=f"No encoding has {subject.quote_tokens(unreachable)}.",
        fix="A trained model can keep them. If they were added by hand, add them with `extend` "
        "instead, which makes each one reachable.",
        token_ids=unreachable,
    )


def _is_reachable(tokenizer: HFTokenizer, model: Any, token: str, text: str) -> bool:
    start = 0
    if tokenizer.algorithm == "wordpiece":  # It takes the longest match, so each token is its own.
        prefix = model.continuing_subword_prefix
        # It must follow something in its word. Each byte has such a token, to be safe.
        start = int(token.startswith(prefix) and token != prefix and not tokenizer.is_byte_level)
        token, text = token.removeprefix(prefix), text.removeprefix(prefix)
    elif len(model.tokenize(token)) != 1:
        return False  # If its own text is cut otherwise, so is any text that contains it.
    if "\ufffd" in text:  # Part of a character has no text of its own to try.
        return True
    texts = (context.format(text) for context in (*_CONTEXTS, "{0}{0}"))
    return any(token in word[start:] for each in texts for word in tokenizer.pre_tokenize(each))


def deterministic(subject: Subject) -> Finding:
    """Find dropout, truncation or padding that is saved in `tokenizer.json`."""
    saved = subject.tokenizer.saved_settings
    if not saved:
        return passed("It has no dropout, truncation or padding saved.")
    effects = {
        "dropout": "the same text gets other ids each time",
        "truncation": "a long text is cut without notice",
        "padding": "pad tokens are added without being asked for",
    }
    name, value = next(iter(saved.items()))
    return Finding(
        status=FAIL if "dropout" in saved else WARN,
        message=f"It has {join_all([*saved], 'and')} saved, so "
        f"{join_all([effects[name] for name in saved], 'and')}.",
        example=f'tokenizer.json has "{name}": {json.dumps(value, ensure_ascii=False)}.',
        fix=f"Set {join_all([*saved], 'and')} to null in tokenizer.json.",
    )


def auto_tokenizer(subject: Subject) -> Finding:
    """Find out whether `AutoTokenizer` gives the same ids as `tokenizer.json`."""
    if (loaded := subject.auto_loaded) is None:
        return skipped("This needs a folder with a tokenizer.json.")
    if "trust_remote_code" in loaded.error:
        return skipped("Its class is code of its own, which check does not run.")
    tokenizer = subject.tokenizer
    ours = tokenizer.encode(loaded.texts, allow_special=not tokenizer.split_special_tokens)
    if loaded.error:
        message = "AutoTokenizer cannot load it."
        fix = "Correct the setting or the class that the error is about, in tokenizer_config.json."
        return Finding(status=FAIL, message=message, example=loaded.error, fix=fix)
    rows = zip(loaded.texts, ours, loaded.ids, strict=True)
    differing = [(text, expected, found) for text, expected, found in rows if expected != found]
    if not differing:
        return passed(f"AutoTokenizer loads it as {loaded.class_name}, with the same ids.")
    text, expected, found = min(differing, key=lambda row: len(row[0]))
    at = Prefix.similarity(expected, found)
    fix = "If the model was trained with AutoTokenizer's ids, save it again with save_pretrained."
    if loaded.class_name not in GENERIC_CLASS_NAMES:
        own = f", and its {join_names(loaded.own_members)}" if loaded.own_members else ""
        fix += (
            ' If not, set "tokenizer_class" to "PreTrainedTokenizerFast" in tokenizer_config.json. '
            f"That loses {loaded.class_name}'s defaults, such as its special tokens{own}."
        )
    return Finding(
        # A class may treat odd white space in its own way, which changes few real texts.
        status=FAIL if ours[0] != loaded.ids[0] or 2 * len(differing) > len(ours) else WARN,
        message=f"AutoTokenizer loads it as {loaded.class_name}, which gives other ids than "
        f"tokenizer.json on {len(differing)} of {len(ours)} texts.",
        example=f"In {quote(text)}, it gives {found[at : at + 3]} for {expected[at : at + 3]}.",
        fix=fix,
    )


def portability(subject: Subject) -> Finding:
    """Say which other runtimes can use the tokenizer."""
    obstacles = find_obstacles(subject.tokenizer)
    if reason := obstacles.pop(TOKENIZERS_1):
        return Finding(
            status=WARN,
            message=f"{TOKENIZERS_1} refuses it, because {reason}.",
            example="Tokenizer.from_file raises an error there.",
            fix='Install "tokenizers<1"'
            + (", or train BPE or Unigram." if subject.is_ours else "."),
        )
    sentences = [f"It loads in {TOKENIZERS_1}."]
    for reason in dict.fromkeys(obstacles.values()):
        runtimes = join_all([name for name in obstacles if obstacles[name] == reason], "or")
        can, because = ("cannot", f", because {reason}") if reason else ("can", "")
        sentences.append(f"`export` {can} write it for {runtimes}{because}.")
    return passed(" ".join(sentences))
