"""Runs trainers in child processes: side by side, and so that Ctrl-C can stop them.

Inside its trainer, `tokenizers` does not return to Python, and so sees no signal.
"""

import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from threading import Lock

from tokenizer_training.errors import UserError
from tokenizer_training.processes import end_with_parent, start_child
from tokenizer_training.training import bpe, unigram, word, wordpiece
from tokenizer_training.training.learning import TrainerInput

TRAINERS = {
    "bpe": bpe.train,
    "wordpiece": wordpiece.train,
    "unigram": unigram.train,
    "word": word.train,
}
# Each holds its own copy of the words, so this bounds the memory as well.
_MAX_AT_ONCE = 2


def train_all(jobs: Sequence[TrainerInput]) -> Iterator[tuple[TrainerInput, dict[int, str]]]:
    """As each job ends, the JSON of its tokenizer for each size."""
    children: list[subprocess.Popen[bytes]] = []
    starting, is_stopped = Lock(), False

    def run(job: TrainerInput) -> tuple[TrainerInput, dict[int, str]]:
        with starting:
            if is_stopped:
                return job, {}
            child = start_child(__name__, stderr=subprocess.PIPE)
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

    with ThreadPoolExecutor(_MAX_AT_ONCE) as pool:
        try:
            for future in as_completed([pool.submit(run, job) for job in jobs]):
                yield future.result()
        finally:
            with starting:
                is_stopped = True
                for child in children:
                    child.kill()


def _serve() -> None:
    end_with_parent()
    job: TrainerInput = pickle.load(sys.stdin.buffer)
    models = TRAINERS[job.recipe.algorithm](job)
    saved = {size: job.recipe.assemble(model).to_str(pretty=True) for size, model in models.items()}
    pickle.dump(saved, sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
