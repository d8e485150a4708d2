"""Whether `accelerate launch` or `torchrun` has started this process. Imports no torch."""

import os

from tokenizer_training.errors import UserError


def launched_processes() -> int:
    """How many it has started, this one included."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1


def is_follower() -> bool:
    """Whether this is one of those, and not the first."""
    return launched_processes() > 1 and os.environ["RANK"] != "0"


def refuse_launcher(what: str, remedy: str) -> None:
    if launched_processes() > 1:
        raise UserError(f"{what} does not go with accelerate launch. {remedy}")
