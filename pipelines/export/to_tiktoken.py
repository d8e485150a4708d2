"""Write a tiktoken file of ranks, with its pattern and special tokens beside it."""

import base64
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from pipelines.export.format import ExportFormat
from tokenizer_training.errors import missing_extra_error
from tokenizer_training.formatting import join_names
from tokenizer_training.loading import tiktoken_file
from tokenizer_training.runtimes.byte_level import UnsupportedError
from tokenizer_training.runtimes.portability import TIKTOKEN, to_encoding
from tokenizer_training.store.folders import write_json

# tiktoken's own `load_tiktoken_bpe` caches a file by its path, and so would miss a new export.
_USAGE = """\
import base64, json, pathlib, tiktoken

lines = pathlib.Path({ranks!r}).read_text().splitlines()
ranks = {{base64.b64decode(token): int(rank) for token, rank in map(str.split, lines)}}
settings = json.loads(pathlib.Path({settings!r}).read_bytes())
encoding = tiktoken.Encoding(mergeable_ranks=ranks, **settings)"""


class Tiktoken(ExportFormat):
    """The format `tiktoken`."""

    runtime = TIKTOKEN

    def files(self, path: Path) -> list[Path]:
        return [path, tiktoken_file.settings_file(path)]

    def write(self, path: Path) -> None:
        ranks, settings = to_encoding(self.tokenizer)
        lines = (b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranks.items())
        path.write_bytes(b"".join(lines))
        write_json(tiktoken_file.settings_file(path), replace(settings, name=path.stem))

    def missing_library(self) -> str | None:
        return None if find_spec("tiktoken") else str(missing_extra_error("That", "baselines"))

    def encode(self, path: Path, text: str, *, allow_special: bool) -> list[int]:
        try:
            loaded = tiktoken_file.load(path.name, path, path.read_bytes())
            return loaded.encode([text], allow_special=allow_special)[0]
        except BaseException as error:  # A pattern that can match nothing makes Rust panic.
            if type(error).__name__ not in ("ValueError", "PanicException"):
                raise
            raise UnsupportedError(f"tiktoken cannot apply its pattern ({error})") from None

    def caveats(self) -> list[str]:
        before, after = self.tokenizer.added_around_text
        added = join_names(map(self.tokenizer.token_text, [*before, *after]))
        return [f"tiktoken does not add {added} to a text, so add that yourself."] if added else []

    def usage(self, path: Path) -> str:
        return _USAGE.format(ranks=str(path), settings=str(tiktoken_file.settings_file(path)))
