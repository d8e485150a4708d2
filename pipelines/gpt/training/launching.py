"""Forms a team, from processes that `accelerate launch` has started or from our own."""

import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import torch
from accelerate.utils import patch_environment

from pipelines.gpt.device import share_cores
from pipelines.gpt.training.distributed import ALONE, ProcessGroup, joined
from pipelines.gpt.training.signals import STOP_SIGNALS, SavedInterrupt
from pipelines.gpt.training.trainer import TrainerSetup, follow
from tokenizer_training.errors import UserError
from tokenizer_training.processes import end_with_parent, start_child

Result = TypeVar("Result")
_READY = b"ready\n"


def as_launched(lead: Callable[[ProcessGroup], Result]) -> Result:
    """Every process returns what `lead` gives in the first."""
    with joined() as team:
        if team.rank:
            heard: Result = _serve(team)
            return heard
        try:
            result = lead(team)
        except (UserError, SavedInterrupt) as error:
            # These come only between steps, when the others are listening.
            with suppress(RuntimeError):
                team.tell(UserError(str(error)) if isinstance(error, UserError) else error)
            raise
        team.tell(result)
        return result


@contextmanager
def spawned_team(processes: int) -> Iterator[ProcessGroup]:
    """This process leads. The others end when it does, however that is."""
    if processes == 1:
        yield ALONE
        return
    with ExitStack() as stack:
        # They meet by a file and talk over loopback, so no port is open to the network.
        meeting = (Path(stack.enter_context(tempfile.TemporaryDirectory())) / "meeting").as_uri()
        stack.enter_context(share_cores(processes))
        stack.enter_context(
            patch_environment(
                rank=0,
                local_rank=0,
                world_size=processes,
                local_world_size=processes,
                master_port=29500,  # Unused, but Accelerate would set it and leave it set.
                omp_num_threads=torch.get_num_threads(),
                gloo_socket_ifname="lo0" if sys.platform == "darwin" else "lo",
                nccl_socket_ifname="lo",
            )
        )
        followers = []
        for rank in range(1, processes):
            own = {"RANK": str(rank), "LOCAL_RANK": str(rank)}
            followers.append(stack.enter_context(start_child(__name__, meeting, environment=own)))
            stack.callback(followers[-1].kill)
        # One that died on its way would leave the rest waiting at the meeting.
        if not all(follower.stdout and _READY in follower.stdout for follower in followers):
            raise UserError("A training process did not start. Try fewer --processes.")
        yield stack.enter_context(joined(init_method=meeting, rank=0, world_size=processes))


def _serve(team: ProcessGroup) -> Any:
    """Train as the leader says, until it sends something else."""
    # A launcher passes these to every process, and the leader needs the others to end its step.
    before = {number: signal.signal(number, signal.SIG_IGN) for number in STOP_SIGNALS}
    try:
        while isinstance(message := team.hear(), TrainerSetup):
            follow(message, team)
        return message
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


if __name__ == "__main__":
    end_with_parent()
    os.write(sys.stdout.fileno(), _READY)
    place = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
    with suppress(UserError), joined(init_method=sys.argv[1], **place) as own_team:
        _serve(own_team)
