"""What the reader understood, skipped and guessed, gathered so that it is said once.

Notes are stored with the corpus and quoted in reports, so they name files without their paths.
"""

from collections import defaultdict

from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names, pluralize


class ReadNotes:
    def __init__(self, *, skip_bad_records: bool) -> None:
        self._skip_bad_records = skip_bad_records
        self._files: defaultdict[str, list[str]] = defaultdict(list)
        self._first_bad = ""
        self.empty_records = 0
        self.bad_records = 0

    def add(self, name: str, note: str) -> None:
        self._files[note].append(name)

    def bad_record(self, name: str, problem: str, short_name: str = "") -> None:
        """Stops the reading, unless the user has asked to go on."""
        if not self._skip_bad_records:
            raise UserError(
                f"{name}: {problem}. Mend it, or add --skip-bad-records to go on without it."
            )
        self.bad_records += 1
        self._first_bad = self._first_bad or f"{short_name or name}: {problem}"

    def sentences(self) -> list[str]:
        said = [f"{join_names(names)}: {note}." for note, names in self._files.items()]
        if self.empty_records:
            said.append(f"Skipped {pluralize(self.empty_records, 'empty record')}.")
        if self.bad_records:
            skipped = pluralize(self.bad_records, "malformed record")
            said.append(f"Skipped {skipped}. The first: {self._first_bad}.")
        return said
