"""The options of `push`."""

from dataclasses import dataclass

from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.options import Options


@dataclass(frozen=True, kw_only=True)
class PushOptions(Options):
    """Who may see the repository, and what goes with the files."""

    heading = "Publishing"

    public: bool = False
    """Make a new repository public, or push to one that is."""
    with_report: bool = False
    """Also send the run's report.html, which quotes the corpus."""
    license: str | None = None
    """The Hub's name for a licence, such as apache-2.0. Default: the repository's own, if any."""
    card: str | None = None
    """Whether to keep or replace a card on the Hub. Default: stop if it has been edited."""

    def validate(self) -> None:
        if self.card is not None:
            require_one_of("--card", self.card, ("keep", "replace"))
        if self.license is None:
            return
        if not self.license.strip():
            raise UserError("--license is empty. Give one such as apache-2.0, or leave it out.")
        if self.card == "keep":
            raise UserError(
                "The licence is part of the card, so --license cannot go with --card keep. Set it "
                "on the Hub instead."
            )
        object.__setattr__(self, "license", self.license.strip().lower())
