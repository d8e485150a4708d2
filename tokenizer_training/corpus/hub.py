"""Data sets on the Hugging Face Hub: `hf:ORG/NAME[:CONFIG[:SPLIT]]`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tokenizer_training.corpus.formats.columnar import BATCH_ROWS, read_batches
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.remarks import Remarks
from tokenizer_training.errors import UserError
from tokenizer_training.hub_errors import hub_errors_explained


@dataclass(frozen=True)
class HubDataSet:
    argument: str
    repository: str
    config: str | None
    split: str | None

    @classmethod
    def parse(cls, argument: str) -> "HubDataSet":
        repository, config, split, *more = [*argument.split(":")[1:], "", ""]
        if not repository or any(more):
            raise UserError(f"{argument}: write a data set as hf:ORG/NAME[:CONFIG[:SPLIT]].")
        return cls(argument, repository, config or None, split or None)

    def revision(self) -> str | None:
        """The current commit. One plain request fails at once, where `datasets` would retry."""
        import huggingface_hub

        if huggingface_hub.is_offline_mode():
            return None
        with hub_errors_explained(self.argument, "data set"):
            return huggingface_hub.dataset_info(self.repository, timeout=15).sha

    def documents(self, options: ReadOptions, remarks: Remarks) -> Iterator[str]:
        return read_batches(self._batches(options, remarks), options.column, self.argument, remarks)

    def _batches(self, options: ReadOptions, remarks: Remarks) -> Iterator[Any]:
        import datasets

        with hub_errors_explained(self.argument, "data set"):
            try:
                loaded = datasets.load_dataset(
                    self.repository,
                    self.config,
                    split=self.split,
                    streaming=options.max_bytes is not None,
                )
                if self.split is None:
                    split = "train" if "train" in loaded else next(iter(loaded))
                    remarks.add(self.argument, f"split {split!r} of {', '.join(loaded)}")
                    loaded = loaded[split]
                yield from loaded.with_format("arrow").iter(BATCH_ROWS)
            except (ValueError, FileNotFoundError, datasets.exceptions.DatasetsError) as error:
                cause = str(error.__cause__ or error).splitlines()[0].rstrip(".")
                raise UserError(
                    f"{self.argument}: {cause}. The form is hf:ORG/NAME[:CONFIG[:SPLIT]]."
                ) from None
