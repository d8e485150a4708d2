"""Runs trainers in child processes: side by side, and so that Ctrl-C can stop them.

Inside its trainer, `tokenizers` does not return to Python, and so sees no signal.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from threading import Lock, Thread

from tokenizer_training.errors import UserError
from tokenizer_training.training import bpe, unigram, word, wordpiece
from tokenizer_training.training.learning import Job

TRAINERS = {
    "bpe": bpe.train,
    "wordpiece": wordpiece.train,
    "unigram": unigram.train,
    "word": word.train,
}
# Each holds its own copy of the words, so this bounds the memory as well.
_MOST_AT_ONCE = 2


def train_all(jobs: Sequence[Job]) -> Iterator[tuple[Job, dict[int, str]]]:
    """As each job ends, the JSON of its tokenizer for each size."""
    children: list[subprocess.Popen[bytes]] = []
    starting, is_stopped = Lock(), False

    def run(job: Job) -> tuple[Job, dict[int, str]]:
        with starting:
            if is_stopped:
                return job, {}
            child = _start()
            children.append(child)
        output, errors = child.communicate(pickle.dumps(job))
        if child.returncode < 0 or b"memory allocation" in errors:
            raise UserError(
                f"The {job.recipe.algorithm} trainer was killed, most likely for lack of memory. "
                "Lower --sample-bytes."
            )
        if child.returncode:
            raise RuntimeError(f"The {job.recipe.algorithm} trainer failed:\n{errors.decode()}")
        return job, pickle.loads(output)

    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        try:
            for future in as_completed([pool.submit(run, job) for job in jobs]):
                yield future.result()
        finally:
            with starting:
                is_stopped = True
                for child in children:
                    child.kill()


def _start() -> subprocess.Popen[bytes]:
    # -P keeps a `random.py` in the user's folder from standing in for the real one.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )


def _end_with(parent: int) -> None:
    """A parent that is killed outright cannot stop its children."""
    while os.getppid() == parent:
        time.sleep(0.3)
    os._exit(1)


def _serve() -> None:
    Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    job: Job = pickle.load(sys.stdin.buffer)
    models = TRAINERS[job.recipe.algorithm](job)
    saved = {size: job.recipe.assemble(model).to_str(pretty=True) for size, model in models.items()}
    pickle.dump(saved, sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
