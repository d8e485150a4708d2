"""Other trainers, as their documentation shows them. Each runs in a process of its own."""

import base64
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def _texts(corpus: Path) -> Iterator[str]:
    with corpus.open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def train(peer: str, corpus: Path, size: int, out: Path) -> None:
    """`corpus` has one JSON string a line."""
    library, _, algorithm = peer.partition(" ")
    if library == "stock":
        from tokenizers import Tokenizer, models, pre_tokenizers, trainers

        model, trainer = {
            "bpe": (models.BPE(), trainers.BpeTrainer),
            "wordpiece": (models.WordPiece(unk_token="[UNK]"), trainers.WordPieceTrainer),
            "unigram": (models.Unigram(), trainers.UnigramTrainer),
        }[algorithm]
        tokenizer = Tokenizer(model)
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        tokenizer.train_from_iterator(
            _texts(corpus),
            trainer(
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
            # Set so that it loses no text, as ours loses none.
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=_texts(corpus),
                model_writer=model_file,
                model_type=algorithm,
                vocab_size=size,
                byte_fallback=True,
                normalization_rule_name="identity",
                remove_extra_whitespaces=False,
                allow_whitespace_only_pieces=True,
                max_sentence_length=1 << 20,
                minloglevel=2,
            )
    else:
        import rustbpe

        merger = rustbpe.Tokenizer()
        merger.train_from_iterator(_texts(corpus), size, pattern=GPT2_PATTERN)
        ranks = merger.get_mergeable_ranks()
        out.write_text(
            json.dumps({base64.b64encode(bytes(token)).decode(): rank for token, rank in ranks})
        )


def token_counter(peer: str, saved: Path) -> Callable[[str], int]:
    if peer.startswith("sentencepiece"):
        import sentencepiece

        processor = sentencepiece.SentencePieceProcessor(model_file=str(saved))
        return lambda text: len(processor.encode(text))
    if peer.startswith("rustbpe"):
        import tiktoken

        ranks = {
            base64.b64decode(token): rank for token, rank in json.loads(saved.read_text()).items()
        }
        encoding = tiktoken.Encoding(
            "peer", pat_str=GPT2_PATTERN, mergeable_ranks=ranks, special_tokens={}
        )
        return lambda text: len(encoding.encode_ordinary(text))
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(saved))
    return lambda text: len(tokenizer.encode(text).ids)


if __name__ == "__main__":
    train(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
