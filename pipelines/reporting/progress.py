"""This module shows progress on stderr: a live bar in a terminal, or a few plain lines in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich import progress as bars
from rich.console import Console
from rich.table import Column
from rich.text import Text

from pipelines.reporting.text import escape_controls, format_duration
from tokenizer_training.progress import Note, Progress, Step

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def show_progress(*, with_bar: bool = True) -> Iterator[Progress]:
    """Yield a progress callback. Without the bar it prints only notes, for streamed text."""
    console = Console(stderr=True)
    task_column = Column(no_wrap=True, max_width=32)
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False, table_column=task_column),
        bars.BarColumn(bar_width=10),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(compact=True),
        bars.TextColumn("{task.fields[detail]}", style="dim", markup=False),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    last_line_time = time.monotonic()
    first_events: dict[str, tuple[float, int]] = {}

    def show(event: Note | Step) -> None:
        nonlocal last_line_time
        if isinstance(event, Note):
            console.print(Text(escape_controls(event.text), style="dim"), soft_wrap=True)
        elif not with_bar:
            return
        elif console.is_terminal:
            _update_bar(bar, event)
        elif event.total:
            now = time.monotonic()
            if not event.done:  # A task may run several times.
                first_events.pop(event.task, None)
            start_time, start_done = first_events.setdefault(event.task, (now, event.done))
            if now - last_line_time > _SECONDS_BETWEEN_LINES and event.done > start_done:
                left = (now - start_time) * (event.total - event.done) / (event.done - start_done)
                parts = (
                    f"{event.done / event.total:.0%}",
                    f"{format_duration(left)} left",
                    event.detail,
                )
                line = f"{event.task}: {', '.join(filter(None, parts))}"
                console.print(Text(escape_controls(line)), soft_wrap=True)
                last_line_time = now

    with bar if with_bar and console.is_terminal else nullcontext():
        yield show


def _update_bar(bar: bars.Progress, step: Step) -> None:
    description = escape_controls(step.task)
    if not bar.tasks or bar.tasks[0].description != description:
        for task in bar.task_ids:
            bar.remove_task(task)
        bar.add_task(description, total=step.total, completed=step.done, detail="")
    bar.update(bar.task_ids[0], completed=step.done, detail=step.detail)
