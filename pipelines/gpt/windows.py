"""Token ids on disk, and the windows that a model is trained on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.loading.hugging_face import HuggingFaceCodec

IGNORED = -100


@dataclass(frozen=True, eq=False)
class TokenStream:
    """Documents joined by EOS. Segments are the runs between gaps of held-out text."""

    ids: NDArray[Any]
    segments: list[tuple[int, int]]


def encode_stream(corpus: Corpus, tokenizer: HuggingFaceCodec, path: Path) -> TokenStream:
    end = tokenizer.role_id("eos")
    dtype = np.uint16 if tokenizer.vocab_size <= 1 << 16 else np.uint32
    starts: list[int] = []
    written, is_after_end = 0, False
    with path.open("wb") as file:
        for batch in corpus.batches():
            ids: list[int | None] = []
            for stretch, encoded in zip(
                batch, tokenizer.encode([s.text for s in batch]), strict=True
            ):
                if not stretch.continues and not (stretch.starts_document and is_after_end):
                    starts.append(written + len(ids))
                    ids += [end] * stretch.starts_document
                ids += encoded
                ids += [end] * stretch.ends_document
                is_after_end = stretch.ends_document
            file.write(np.array(ids, dtype).tobytes())
            written += len(ids)
    stored = np.memmap(path, dtype, "r") if written else np.empty(0, dtype)
    return TokenStream(stored, list(zip(starts, [*starts[1:], written], strict=True)))


class Windows:
    """Inputs with their targets, one token later. None reaches from one segment into the next."""

    def __init__(self, stream: TokenStream, length: int, stride: int) -> None:
        self._ids, self._length = stream.ids, length
        starts = [
            np.arange(start, max(start + 1, end - 1 - length + stride), stride)
            for start, end in stream.segments
        ]
        ends = np.repeat([end for _, end in stream.segments], [len(row) for row in starts])
        spans = np.stack([np.concatenate(starts), ends], axis=1)
        self._spans = spans[spans[:, 1] - spans[:, 0] > 1]

    @property
    def targets(self) -> int:
        """In one pass over all windows."""
        return int(np.minimum(self._spans[:, 1] - self._spans[:, 0] - 1, self._length).sum())

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, number: int) -> dict[str, NDArray[np.int64]]:
        start, end = self._spans[number]
        ids = self._ids[start : min(end, start + self._length + 1)]
        # Padding needs no mask: it comes last, and no token sees a later one.
        inputs, targets = np.zeros(self._length, np.int64), np.full(self._length, IGNORED)
        inputs[: len(ids) - 1], targets[: len(ids) - 1] = ids[:-1], ids[1:]
        # The model shifts `labels` itself, and so loses a target. It leaves `shift_labels` alone.
        return {"input_ids": inputs, "labels": inputs, "shift_labels": targets}
