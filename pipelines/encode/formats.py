"""Write blocks of ids as `datasets`, nanoGPT or Megatron reads them."""

import json
import pickle
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import xxhash

from pipelines.encode.documents import Block
from tokenizer_training.store.folders import write_json


@dataclass(frozen=True)
class IdFormat(ABC):
    """A layout of the ids of a tokenizer of some size."""

    dtypes: ClassVar[tuple[type[np.integer[Any]], ...]]
    vocab_size: int

    @property
    def dtype(self) -> np.dtype[Any]:
        """The smallest type that the format allows, and that holds every id."""
        return next(
            np.dtype(each) for each in self.dtypes if np.iinfo(each).max >= self.vocab_size - 1
        )

    @abstractmethod
    def name(self, split: str) -> str:
        """Return the file or the folder that holds a split's ids."""

    @abstractmethod
    def write(self, path: Path, blocks: Iterable[Block]) -> None:
        """Write one split."""

    def finish(self, folder: Path, splits: Sequence[str]) -> None:  # noqa: B027
        """Write what describes all the splits."""

    @abstractmethod
    def usage(self, folder: Path) -> str:
        """Return the lines that load the train split."""


class Datasets(IdFormat):
    """What `DatasetDict.save_to_disk` writes. That would copy every row, and keep it mapped."""

    dtypes = np.uint8, np.uint16, np.uint32
    _FILE = "data-00000-of-00001.arrow"

    def name(self, split: str) -> str:
        return split

    def write(self, path: Path, blocks: Iterable[Block]) -> None:
        path.mkdir()
        item, content = pa.from_numpy_dtype(self.dtype), xxhash.xxh3_64()
        schema = pa.schema({"input_ids": pa.list_(item)})
        with pa.ipc.new_stream(str(path / self._FILE), schema) as file:
            for ids, lengths, *_ in blocks:
                offsets = np.cumsum([0, *lengths.tolist()], dtype=np.int32)
                # `pa.array` would import pandas.
                values = pa.Array.from_buffers(item, len(ids), [None, pa.py_buffer(ids)])
                buffers = [None, pa.py_buffer(offsets)]
                rows = pa.Array.from_buffers(
                    schema.types[0], len(lengths), buffers, children=[values]
                )
                file.write(pa.RecordBatch.from_arrays([rows], schema=schema))
                content.update(ids.data)
        state: dict[str, object] = {
            "_data_files": [{"filename": self._FILE}],
            "_fingerprint": content.hexdigest(),
            **dict.fromkeys(("_format_columns", "_format_type")),
            "_format_kwargs": {},
            "_output_all_columns": False,
            "_split": path.name,
        }
        write_json(path / "state.json", state)
        write_json(path / "dataset_info.json", {})

    def finish(self, folder: Path, splits: Sequence[str]) -> None:
        write_json(folder / "dataset_dict.json", {"splits": splits})

    def usage(self, folder: Path) -> str:
        return f'import datasets\ntrain = datasets.load_from_disk({_quote(folder)})["train"]'


class NanoGPT(IdFormat):
    """One flat array for each split."""

    dtypes = np.uint16, np.uint32

    def name(self, split: str) -> str:
        return "val.bin" if split == "validation" else f"{split}.bin"

    def write(self, path: Path, blocks: Iterable[Block]) -> None:
        with path.open("wb") as file:
            file.writelines(block.ids.data for block in blocks)

    def finish(self, folder: Path, splits: Sequence[str]) -> None:
        # Without this, nanoGPT gives its model the vocabulary of GPT-2.
        (folder / "meta.pkl").write_bytes(pickle.dumps({"vocab_size": self.vocab_size}, 4))

    def usage(self, folder: Path) -> str:
        file = _quote(folder / self.name("train"))
        return f'import numpy as np\ntrain = np.memmap({file}, dtype=np.{self.dtype}, mode="r")'


class Megatron(IdFormat):
    """Megatron's indexed data set, with one sequence for each document."""

    dtypes = np.uint8, np.uint16, np.int32
    _CODES: ClassVar = {"uint8": 1, "uint16": 8, "int32": 4}

    def name(self, split: str) -> str:
        return f"{split}.bin"

    def write(self, path: Path, blocks: Iterable[Block]) -> None:
        lengths = []
        with path.open("wb") as file:
            for block in blocks:
                file.write(block.ids.data)
                lengths.append(block.lengths.astype("<i4"))
        count, offset = sum(map(len, lengths)), 0
        with path.with_suffix(".idx").open("wb") as file:
            code = self._CODES[self.dtype.name]
            file.write(struct.pack("<9sQBQQ", b"MMIDIDX\0\0", 1, code, count, count + 1))
            file.writelines(each.data for each in lengths)
            for each in lengths:
                starts = offset + np.cumsum([0, *each.tolist()], dtype="<i8") * self.dtype.itemsize
                file.write(starts[:-1].data)
                offset = starts[-1]
            file.write(np.arange(count + 1, dtype="<i8").data)

    def usage(self, folder: Path) -> str:
        return (
            "from megatron.core.datasets.indexed_dataset import IndexedDataset\n"
            f"train = IndexedDataset({_quote(folder / 'train')})"
        )


FORMATS: dict[str, type[IdFormat]] = {
    "datasets": Datasets,
    "nanogpt": NanoGPT,
    "megatron": Megatron,
}


def _quote(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)
