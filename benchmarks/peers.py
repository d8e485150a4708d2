"""This module runs other libraries' tokenizer trainers, as their documentation shows them.

A peer is named by its library and algorithm, as in "sentencepiece bpe". The library "stock" is
`tokenizers` itself. Run the module as a script to give a peer a process of its own.
"""

import base64
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # A peer's own process must not spend time on importing our code.
    from tokenizer_training.held_out.split import Splits

GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def write_train_split(splits: "Splits", corpus: Path) -> None:
    """Write the passages of the train split as `train` reads them."""
    with corpus.open("w") as file:
        for _, texts in splits.train.passages():
            file.writelines(json.dumps(text) + "\n" for text in texts)


def _read_texts(corpus: Path) -> Iterator[str]:
    with corpus.open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def train(peer: str, corpus: Path, size: int, out: Path, coverage: float = 0.9995) -> None:
    """Train a peer's tokenizer and save it to `out`. `corpus` has one JSON string per line.

    `coverage` is the share of the text whose characters SentencePiece must give a token.
    """
    library, _, algorithm = peer.partition(" ")
    if library == "stock":
        from tokenizers import Tokenizer, models, pre_tokenizers, trainers

        model, trainer_class = {
            "bpe": (models.BPE(), trainers.BpeTrainer),
            "wordpiece": (models.WordPiece(unk_token="[UNK]"), trainers.WordPieceTrainer),
            "unigram": (models.Unigram(), trainers.UnigramTrainer),
        }[algorithm]
        tokenizer = Tokenizer(model)
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        tokenizer.train_from_iterator(
            _read_texts(corpus),
            trainer_class(
                vocab_size=size,
                initial_alphabet=alphabet,
                special_tokens=["[UNK]"],
                show_progress=False,
            ),
        )
        tokenizer.save(str(out))
    elif library == "sentencepiece":
        import sentencepiece

        with out.open("wb") as model_file:
            # These options make it lossless, as subwordlab's tokenizers are.
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=_read_texts(corpus),
                model_writer=model_file,
                model_type=algorithm,
                vocab_size=size,
                byte_fallback=True,
                character_coverage=coverage,
                normalization_rule_name="identity",
                remove_extra_whitespaces=False,
                allow_whitespace_only_pieces=True,
                max_sentence_length=1 << 20,
                minloglevel=2,
            )
    else:
        import rustbpe

        rust_tokenizer = rustbpe.Tokenizer()
        rust_tokenizer.train_from_iterator(_read_texts(corpus), size, pattern=GPT2_PATTERN)
        ranks = rust_tokenizer.get_mergeable_ranks()
        out.write_text(
            json.dumps({base64.b64encode(bytes(token)).decode(): rank for token, rank in ranks})
        )


def bytes_per_token(peer: str, path: Path, splits: "Splits") -> float:
    """Measure a peer's saved tokenizer on the validation and test splits together."""
    held_out = [
        chunk.text for split in (splits.validation, splits.test) for chunk in split.chunks()
    ]
    tokens = sum(map(_token_counter(peer, path), held_out))
    return (splits.validation.bytes + splits.test.bytes) / tokens


def _token_counter(peer: str, path: Path) -> Callable[[str], int]:
    if peer.startswith("sentencepiece"):
        import sentencepiece

        processor = sentencepiece.SentencePieceProcessor(model_file=str(path))
        return lambda text: len(processor.encode(text))
    if peer.startswith("rustbpe"):
        import tiktoken

        ranks = {
            base64.b64decode(token): rank for token, rank in json.loads(path.read_text()).items()
        }
        encoding = tiktoken.Encoding(
            "peer", pat_str=GPT2_PATTERN, mergeable_ranks=ranks, special_tokens={}
        )
        return lambda text: len(encoding.encode_ordinary(text))
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(path))
    return lambda text: len(tokenizer.encode(text).ids)


if __name__ == "__main__":
    train(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
