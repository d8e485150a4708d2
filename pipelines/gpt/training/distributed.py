"""The processes that train one model. The first, the leader, does all else too.

It reads the corpus, sends each step's batch to the others, and alone writes files. So other
machines need no copy of the text, and no disk in common.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from accelerate.state import AcceleratorState
from torch import distributed

from pipelines.gpt.device import is_cpu_forced
from tokenizer_training.errors import UserError

# The others wait while the leader reads and encodes the corpus, however large that is.
_LONGEST_WAIT = timedelta(days=1)


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1
    channel: distributed.ProcessGroup | None = None

    def tell(self, message: object) -> None:
        if self.size > 1:
            distributed.broadcast_object_list([message], 0, self.channel)

    def hear(self) -> Any:
        messages: list[Any] = [None]
        distributed.broadcast_object_list(messages, 0, self.channel)
        if isinstance(messages[0], BaseException):
            raise messages[0]
        return messages[0]


ALONE = ProcessGroup()


@contextmanager
def joined(**meeting: Any) -> Iterator[ProcessGroup]:
    """`meeting` goes to `init_process_group`. Without it, a launcher's variables say where."""
    has_gpus = torch.cuda.is_available() and not is_cpu_forced()
    distributed.init_process_group("nccl" if has_gpus else "gloo", **meeting)
    try:
        channel = distributed.new_group(backend="gloo", timeout=_LONGEST_WAIT)
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size(), channel)
    except RuntimeError as error:
        if not isinstance(error, distributed.DistError) and "gloo" not in str(error).lower():
            raise
        raise UserError(
            "Another training process has stopped, or cannot be reached. The same command goes on "
            "from the last checkpoint."
        ) from None
    finally:
        distributed.destroy_process_group()
        AcceleratorState._reset_state(reset_partial_state=True)
