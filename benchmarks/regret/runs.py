"""This module runs `subwordlab run` as a user would, and records what it chose."""

import json
import re
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import subwordlab
from benchmarks.measuring import SUBWORDLAB, scratch_folder
from benchmarks.regret.cells import corpus_path
from pipelines.training.plan import Plan


@dataclass(frozen=True)
class Run:
    """A run names the tokenizer that was chosen, and has the model's score if one was trained."""

    corpus: str
    minutes: float
    algorithm: str
    vocab_size: int
    profile: str
    seconds_to_choose: int
    """The time from the first three tokenizers to the plan of the model, with the comparison."""
    digits: str = ""
    trial_teraflops: float | None = None
    """The FLOPs of one of the search's models, if it trained any."""
    finalists: str = ""
    """The two tokenizers of the confirming round, the better one first."""
    teraflops: float | None = None
    bits_per_byte: float | None = None


def measure_run(corpora: Path, corpus: str, minutes: float, choice_only: bool) -> Run:
    """Run the command with an empty cache. The model's score counts the ends of documents."""
    with scratch_folder() as scratch:
        out, text = scratch / "run", corpus_path(corpora, corpus)
        name, seconds = _run_until_done(text, out, minutes, choice_only)
        settings = _read_json(out / "tokenizers" / name / "provenance.json")["settings"]
        measured = {}
        if (ranking_file := out / "ranking/results.json").exists():
            ranking = _read_json(ranking_file)
            measured["finalists"] = " ".join(row["tokenizer"] for row in ranking["results"])
            measured["trial_teraflops"] = _teraflops(ranking["plan"], settings["vocab_size"] or 0)
        if not choice_only:
            plan = _read_json(out / "results.json")["pretraining"]["plan"]
            measured["teraflops"] = _teraflops(plan, settings["vocab_size"] or 0)
            score = subwordlab.score(out / "model", text, count_eos=True).results[0]
            measured["bits_per_byte"] = round(score.bits_per_byte, 4)
    return Run(
        corpus=corpus,
        minutes=minutes,
        algorithm=settings["algorithm"],
        vocab_size=settings["vocab_size"] or 0,
        profile=settings["profile"],
        digits=settings.get("digits") or "",
        seconds_to_choose=round(seconds),
        **measured,
    )


def _run_until_done(text: Path, out: Path, minutes: float, choice_only: bool) -> tuple[str, float]:
    """Return the chosen tokenizer, and the time from the first tokenizers to the model's plan."""
    command = [*SUBWORDLAB, "run", text, "--out", out, "--minutes", str(minutes)]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        name, seconds, lines = None, 0.0, []
        for line in process.stderr:
            lines.append(line)
            if match := re.fullmatch(r"Model: .* on (\S+)\.\n", line):
                saved = [path.stat().st_mtime for path in out.glob("tokenizers/*/tokenizer.json")]
                name, seconds = match[1], time.time() - min(saved)
                if choice_only:
                    process.send_signal(signal.SIGINT)
    if name is None or (process.returncode and not choice_only):
        sys.exit("".join(lines))
    return name, seconds


def _teraflops(plan: dict, vocab_size: int) -> float:
    return round(plan["steps"] * Plan(**plan).total_flops_per_step(vocab_size) / 1e12, 2)


def _read_json(path: Path) -> dict:
    return json.loads(path.read_bytes())
