"""Show progress: a live bar in a terminal or a notebook, or a few lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from markupsafe import Markup
from rich import progress as bars
from rich.table import Column
from rich.text import Text

from pipelines.reporting.terminal import Console
from pipelines.reporting.text import escape_controls, format_duration
from tokenizer_training.progress import Note, Progress, Step

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_FRAMES = 10, 0.25
_ShowStep = Callable[[Step], None]


@contextmanager
def show_progress(*, with_bar: bool = True) -> Iterator[Progress]:
    """Yield a `progress` callback that prints notes and draws a bar, also in a notebook.

    Args:
        with_bar: Whether to draw the bar. Without it, only the notes are printed.

    Example:
        >>> with subwordlab.show_progress() as progress:
        ...     result = subwordlab.stats("molecules.csv", progress=progress)
    """
    console = Console(stderr=True)
    bar = _terminal_bar if console.is_terminal else _log_lines
    bar = _notebook_bar if console.is_jupyter else bar
    with bar(console) if with_bar else nullcontext() as show_step:

        def show(event: Note | Step) -> None:
            if isinstance(event, Note):
                console.print(Text(escape_controls(event.text), style="dim"), soft_wrap=True)
            elif show_step:
                show_step(event)

        yield show


class _Timer:
    """An estimate of how long each task has left, from its steps so far."""

    def __init__(self) -> None:
        self._first_steps: dict[str, tuple[float, int]] = {}

    def describe(self, step: Step) -> str | None:
        """Return how far a task is and how long it has left, or None if that is not known yet."""
        now = time.monotonic()
        if not step.done:  # A task may run several times.
            self._first_steps.pop(step.task, None)
        start_time, start_done = self._first_steps.setdefault(step.task, (now, step.done))
        if not step.total or not start_done < step.done < step.total:
            return None
        left = (now - start_time) * (step.total - step.done) / (step.done - start_done)
        parts = f"{step.done / step.total:.0%}", f"{format_duration(left)} left", step.detail
        return f"{step.task}: {', '.join(filter(None, parts))}"


@contextmanager
def _log_lines(console: Console) -> Iterator[_ShowStep]:
    timer, last_time = _Timer(), time.monotonic()

    def show(step: Step) -> None:
        nonlocal last_time
        if (line := timer.describe(step)) and time.monotonic() - last_time > _SECONDS_BETWEEN_LINES:
            console.print(Text(line), soft_wrap=True)
            last_time = time.monotonic()

    yield show


@contextmanager
def _notebook_bar(console: Console) -> Iterator[_ShowStep]:
    """Draw plain HTML, since the bars of Rich and tqdm need ipywidgets in a notebook."""
    from IPython.display import HTML, display

    timer, last_time, last_task = _Timer(), 0.0, ""
    output = display(HTML(""), display_id=True)

    def show(step: Step) -> None:
        nonlocal last_time, last_task
        line = escape_controls(timer.describe(step) or step.task)
        if step.task != last_task or time.monotonic() - last_time > _SECONDS_BETWEEN_FRAMES:
            value = Markup(' value="{}"').format(step.done / step.total) if step.total else ""
            output.update(HTML(Markup("<progress{}></progress> {}").format(value, line)))
            last_time, last_task = time.monotonic(), step.task

    try:
        yield show
    finally:
        output.update(HTML(""))


@contextmanager
def _terminal_bar(console: Console) -> Iterator[_ShowStep]:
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
        refresh_per_second=1 / _SECONDS_BETWEEN_FRAMES,
    )

    def show(step: Step) -> None:
        if not bar.tasks or bar.tasks[0].description != step.task:
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task(step.task, total=step.total, completed=step.done, detail="")
        bar.update(bar.task_ids[0], completed=step.done, detail=step.detail)

    with bar:
        yield show
