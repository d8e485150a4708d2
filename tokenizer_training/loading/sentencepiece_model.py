"""Load a SentencePiece `.model` file, and convert it to the `tokenizers` format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from tokenizer_training.corpus.corpus import Chunk
from tokenizer_training.errors import UserError, missing_extra_error
from tokenizer_training.loading.base import Encoded, VocabTokenizer, encode_with_prefix_space
from tokenizer_training.loading.hugging_face import HFTokenizer, merges_by_rank
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.training.saving import CONFIG_FILE

if TYPE_CHECKING:
    from sentencepiece import SentencePieceProcessor

_ALGORITHMS = {1: "unigram", 2: "bpe", 3: "wordlevel", 4: "char"}
_SPACE = "▁"


@dataclass(kw_only=True, eq=False)
class SentencePieceTokenizer(VocabTokenizer):
    """A SentencePiece model. Its control symbols are its special tokens."""

    processor: "SentencePieceProcessor"
    proto: Any
    """The file's `ModelProto`, which has the settings that the processor does not give out."""

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.processor.serialized_model_proto())

    @cached_property
    def _control_ids(self) -> dict[str, int]:
        return {p.piece: i for i, p in enumerate(self.proto.pieces) if p.type == p.CONTROL}

    @cached_property
    def _without_prefix_space(self) -> "SentencePieceProcessor":
        proto = type(self.proto)()
        proto.CopyFrom(self.proto)
        proto.normalizer_spec.add_dummy_prefix = False
        return self.processor.from_proto(proto.SerializeToString())

    def encode(self, texts: Sequence[str], *, allow_special: bool = False) -> list[list[int]]:
        if allow_special and self._control_ids:
            return [self._encode_with_special_tokens(text) for text in texts]
        return list(self.processor.encode(list(texts))) if texts else []

    def _encode_with_special_tokens(self, text: str) -> list[int]:
        """SentencePiece never finds a control symbol in text, so cut the text at each."""
        names = map(re.escape, sorted(self._control_ids, key=len, reverse=True))
        ids: list[int] = []
        for index, part in enumerate(re.split(f"({'|'.join(names)})", text)):
            ids += [self._control_ids[part]] if index % 2 else self.processor.encode(part)
        return ids

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        return [
            "".join(
                "".join(map(self.token_text, run)) if is_control else self.processor.decode([*run])
                for is_control, run in groupby(row, self.processor.is_control)
            )
            for row in ids
        ]

    def token_text(self, token_id: int) -> str:
        return str(self.processor.id_to_piece(token_id))

    def _encode_chunks(self, chunks: Sequence[Chunk], with_spans: bool) -> list[Encoded]:
        spaced = partial(_round_trip, self.processor, with_spans)
        if not self.proto.normalizer_spec.add_dummy_prefix:
            return spaced([chunk.text for chunk in chunks])
        unspaced = partial(_round_trip, self._without_prefix_space, with_spans)
        return encode_with_prefix_space(chunks, spaced, unspaced)

    def to_hf(self) -> HFTokenizer:
        """Convert it to the `tokenizers` format, in which a model's tokenizer is saved."""
        trainer, processor = self.proto.trainer_spec, self.processor
        if self.algorithm not in ("unigram", "bpe") or trainer.treat_whitespace_as_suffix:
            raise UserError(
                f"{self.name} is for show and compare only. Only SentencePiece's unigram and bpe "
                "models without treat_whitespace_as_suffix can be saved as a tokenizer.json."
            )
        backend = Tokenizer(self._hf_model())
        backend.normalizer = self._hf_normalizer()
        if isolated := self._isolated_patterns():
            backend.pre_tokenizer = pre_tokenizers.Split(Regex("|".join(isolated)), "isolated")
        steps = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
        strip = decoders.Strip(" ", left=int(self.proto.normalizer_spec.add_dummy_prefix))
        backend.decoder = decoders.Sequence([*steps, strip])
        ids = {role: getattr(processor, f"{role}_id")() for role in ("unk", "bos", "eos", "pad")}
        roles = {role: self.token_text(i) for role, i in ids.items() if i >= 0}
        special = [roles["unk"], *self._control_ids]
        backend.add_special_tokens([AddedToken(token, normalized=False) for token in special])
        return HFTokenizer.wrap(self.name, backend, roles, note=self.note)

    def _isolated_patterns(self) -> list[str]:
        """Return patterns for the text that must not join its neighbours in a token."""
        pieces = self.proto.pieces
        symbols = [piece.piece for piece in pieces if piece.type == piece.USER_DEFINED]
        patterns = [re.escape(symbol) for symbol in sorted(symbols, key=len, reverse=True)]
        if self.algorithm == "unigram":
            # Even the lowest score beats an unknown character, so cut names such as </s> open.
            known = {piece.piece for piece in pieces}
            names = [p.piece for p in pieces if p.type not in (p.NORMAL, p.USER_DEFINED)]
            patterns += [
                f"{re.escape(name[0])}(?={re.escape(name[1:])})"
                for name in names
                if not known.issuperset(name)
            ]
        return patterns

    def _hf_model(self) -> models.Model:
        pieces, byte_fallback = self.proto.pieces, self.proto.trainer_spec.byte_fallback
        normal = {piece.piece: piece.score for piece in pieces if piece.type == piece.NORMAL}
        if self.algorithm == "unigram":
            # Text never becomes a control symbol or a byte by spelling its name.
            never = -10_000.0
            scored = [
                (p.piece, normal.get(p.piece, 0 if p.type == p.USER_DEFINED else never))
                for p in pieces
            ]
            return models.Unigram(scored, self.unknown_id, byte_fallback)
        return models.BPE(
            {piece.piece: token_id for token_id, piece in enumerate(pieces)},
            merges_by_rank({piece: -score for piece, score in normal.items()}),
            unk_token=self.token_text(self.processor.unk_id()),
            fuse_unk=True,
            byte_fallback=byte_fallback,
            # No merge makes a user-defined symbol, which the pre-tokenizer sets apart.
            ignore_merges=any(piece.type == piece.USER_DEFINED for piece in pieces),
        )

    def _hf_normalizer(self) -> normalizers.Normalizer:
        spec, steps = self.proto.normalizer_spec, list[normalizers.Normalizer]()
        if spec.precompiled_charsmap:
            steps.append(normalizers.Precompiled(spec.precompiled_charsmap))
        if spec.remove_extra_whitespaces:
            steps.append(normalizers.Replace(Regex(r"\A +| +\z|(?<= ) +"), ""))
        if spec.add_dummy_prefix:
            steps.append(normalizers.Prepend(_SPACE))
        return normalizers.Sequence([*steps, normalizers.Replace(" ", _SPACE)])


def require_sentencepiece(feature: str) -> None:
    """Raise an error that says what to install, unless a `.model` file can be read."""
    try:
        for module in ("google.protobuf", "sentencepiece"):
            import_module(module)
    except ImportError:
        raise missing_extra_error(feature, "sentencepiece") from None


def load(name: str, path: Path, content: bytes) -> SentencePieceTokenizer:
    """Load a model, whose ids are then SentencePiece's own."""
    require_sentencepiece(str(path))
    from google.protobuf.message import DecodeError
    from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2

    try:
        proto = sentencepiece_model_pb2.ModelProto.FromString(content)  # type: ignore[attr-defined]
        # A file that is cut short between two fields still parses.
        if not proto.HasField("normalizer_spec"):
            raise ValueError
        processor = SentencePieceProcessor.from_proto(content)
    except (DecodeError, RuntimeError, ValueError):
        raise UserError(
            f"{path} is not a SentencePiece model, or it is damaged. Save or download it again."
        ) from None
    note = "Its ids are SentencePiece's own. transformers may add tokens to them, or renumber them."
    return SentencePieceTokenizer(
        name=name,
        processor=processor,
        proto=proto,
        vocab_size=processor.vocab_size(),
        algorithm=_ALGORITHMS[proto.trainer_spec.model_type],
        unknown_id=processor.unk_id(),
        note=note if path.with_name(CONFIG_FILE).is_file() else None,
    )


def _round_trip(
    processor: "SentencePieceProcessor", with_spans: bool, texts: list[str]
) -> list[Encoded]:
    if not texts:
        return []
    if with_spans:
        mappings = processor.encode(texts, return_type="offset_mapping")
        rows = [(mapping["ids"], mapping["offsets"]) for mapping in mappings]
    else:
        rows = [(ids, []) for ids in processor.encode(texts)]
    return [
        Encoded.of(text, ids, spans, processor.decode(ids))
        for text, (ids, spans) in zip(texts, rows, strict=True)
    ]
