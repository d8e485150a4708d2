"""This script stores tiny outputs in the current format, which every later version must open."""

import json
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import subwordlab
from pipelines.training.monitor import Monitor
from subwordlab.__main__ import main
from tests.support.texts import sentences
from tokenizer_training.store.upgrade import FORMAT_VERSION

TINY = "--layers 1 --width 8 --context 16 --batch-size 4 --steps 6"
COMMANDS = {
    "run": f"run corpus.csv --out run --vocab-size 450 --choose-by bigram {TINY}",
    "ranking": f"rank corpus.csv -t run --out ranking --seeds 1 --processes 1 {TINY}",
    "unfinished": f"pretrain corpus.csv -t bytes --out unfinished --checkpoint-steps 2 {TINY}",
}
TEXT = "Kalo miren, naïve 你好 <|endoftext|>"


def _interrupt_at_step_3(monitor, now):
    if monitor.record.step == 3:
        raise KeyboardInterrupt


def store(folder):
    folder.mkdir()
    with chdir(folder):
        Path("corpus.csv").write_text("\n".join(["text", *sentences(200)]) + "\n")
        main(COMMANDS["run"].split())
        main(COMMANDS["ranking"].split())
        with patch.object(Monitor, "_report_progress", _interrupt_at_step_3), suppress(SystemExit):
            main(COMMANDS["unfinished"].split())
        ids = {
            result.tokenizer: result.ids
            for result in subwordlab.show(TEXT, tokenizers="run").results
        }
        manifest = {"commands": COMMANDS, "text": TEXT, "ids": ids}
        Path("made.json").write_text(json.dumps(manifest) + "\n")
    for unneeded in (*folder.rglob("lock"), *folder.rglob("report.html")):
        unneeded.unlink()


if __name__ == "__main__":
    store(Path(__file__).parent / f"format-{FORMAT_VERSION}")
