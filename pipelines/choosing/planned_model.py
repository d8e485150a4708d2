"""Describe the model that the user will train, from `--plan-for` and `--plan-text`."""

import os
import re
from dataclasses import dataclass, replace

from tokenizer_training.errors import UserError
from tokenizer_training.parsing import parse_size, path_exists

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "t": 10**12}
_MIN_PARAMETERS, _MAX_PARAMETERS, _MIN_TEXT_BYTES = 10**5, 10**12, 10**6


@dataclass(frozen=True, kw_only=True)
class PlannedModel:
    """A model that is too large to train here."""

    parameters: int
    """The parameters that each token passes through, without the embeddings."""
    width: int
    is_tied: bool = False
    """Whether its output layer shares the weights of its embeddings."""
    train_bytes: int = 0
    """The text that it trains on. 0 stands for a compute-optimal amount."""

    @classmethod
    def of_size(cls, parameters: int) -> "PlannedModel":
        """Return an untied model with a usual width, such as 2,048 for a billion parameters."""
        return cls(
            parameters=parameters, width=max(128, 256 * round(0.65 * parameters**0.386 / 256))
        )

    def flops_per_byte(self, vocab_size: int, bytes_per_token: float) -> float:
        """Return the cost of training on a byte. A tied output layer costs as much as any other."""
        return 6 * (self.parameters + vocab_size * self.width) / bytes_per_token


def parse_planned_model(
    plan_for: int | str | os.PathLike[str] | None, plan_text: int | str | None
) -> PlannedModel | None:
    """Return the model that the two options describe, if they are given."""
    if plan_for is None:
        if plan_text is not None:
            raise UserError("--plan-text needs --plan-for, which says what model trains on it.")
        return None
    train_bytes = 0 if plan_text is None else parse_size("--plan-text", plan_text)
    if 0 < train_bytes < _MIN_TEXT_BYTES:
        raise UserError(f"--plan-text must be 1MB or more, such as 80GB, not {plan_text!r}.")
    return replace(_parse_model(str(plan_for)), train_bytes=train_bytes)


def _parse_model(text: str) -> PlannedModel:
    if match := re.fullmatch(r"(\d+(?:\.\d+)?(?:e\d)?) ?([kmbt]?)", text.replace("_", "").lower()):
        if _MIN_PARAMETERS <= (count := float(match[1]) * _UNITS[match[2]]) <= _MAX_PARAMETERS:
            return PlannedModel.of_size(round(count))
    elif "/" in text or path_exists(text):
        from pipelines.models.shape import read_shape

        parameters, width, is_tied = read_shape(text)
        return PlannedModel(parameters=parameters, width=width, is_tied=is_tied)
    raise UserError(
        "--plan-for takes a number of parameters from 100k to 1T, such as 125M or 7B, or else a "
        f"model's folder or its OWNER/NAME on the Hub. {text!r} is none of those."
    )
