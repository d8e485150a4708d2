import os

import pytest

from pipelines.rank.workers import side_by_side
from tokenizer_training.errors import UserError
from tokenizer_training.progress import Note

# Pieces of work must pickle, and a worker cannot import this file.
SOURCE = """
import os
from tokenizer_training.errors import UserError
from tokenizer_training.progress import Note

def place(progress):
    print("A library's chatter")
    progress(Note("begun"))
    return os.environ["PLACE"], os.getpid()

def refuse(progress):
    raise UserError("Mend it.")

def crash(progress):
    return 1 / 0

def die(progress):
    os._exit(1)
"""


def test_results_progress_and_faults_come_back(write, monkeypatch):
    monkeypatch.syspath_prepend(write("pieces_of_work.py", SOURCE).parent)
    import pieces_of_work as pieces

    heard = []
    with side_by_side([{"PLACE": "a"}, {"PLACE": "b"}]) as workers:
        found = dict(workers.do([pieces.place] * 3, lambda *event: heard.append(event)))
        assert [found[0][0], found[1][0], len(found)] == ["a", "b", 3]
        assert sorted(heard) == [(number, Note("begun")) for number in range(3)]
        for piece, kind, said in (
            (pieces.refuse, UserError, "Mend it"),
            (pieces.crash, ZeroDivisionError, "in crash"),
            (pieces.die, UserError, "has stopped"),
        ):
            with pytest.raises(kind, match=said):
                list(workers.do([piece], print))
    for _, process in found.values():
        with pytest.raises(ProcessLookupError):
            os.kill(process, 0)
