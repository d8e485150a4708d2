"""Render chat templates in a worker process, which is killed if one runs away.

A template is a program. Jinja's sandbox limits neither its time nor its memory, and a single
operation such as `"a" * 10**10` cannot be interrupted from inside the process.
"""

import atexit
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import BrokenExecutor, wait
from contextlib import ExitStack
from functools import cache
from threading import Lock
from typing import Any, cast

import psutil

from tokenizer_training.errors import UserError
from tokenizer_training.processes import process_pool

Message = dict[str, str]
# Processor time is counted, so that a busy machine refuses no sound template.
_MAX_SECONDS, _MAX_BYTES, _SECONDS_BETWEEN_POLLS = 1, 100_000_000, 0.01
# Its output is then encoded, outside these limits.
_MAX_OWN_CHARACTERS, _MAX_COPIES_OF_MESSAGES, _MAX_ERROR_CHARACTERS = 100_000, 10, 300
_TOO_MUCH_MEMORY = f"needs over {_MAX_BYTES // 10**6} MB of memory"


class RunawayTemplateError(UserError):
    """A template went past a limit on its time, memory or output."""


def render_chat(
    template: str,
    messages: Sequence[Message],
    roles: Mapping[str, str],
    subject: str,
    *,
    add_generation_prompt: bool,
) -> str:
    """Return the text that `apply_chat_template` would encode. An error begins with `subject`."""
    variables: dict[str, Any] = {f"{role}_token": token for role, token in roles.items()}
    variables["add_generation_prompt"] = add_generation_prompt
    try:
        return _renderer(os.getpid()).render(template, list(messages), variables)
    except RunawayTemplateError as error:
        raise RunawayTemplateError(
            f"{subject} {error}. Look for a loop, a macro or a repeated string that runs away."
        ) from None
    except UserError as error:
        raise UserError(f"{subject} {error}") from None


class _Renderer:
    """One worker, which is kept between templates because it takes a second to start."""

    def __init__(self) -> None:
        self.lock, self.pool = Lock(), ExitStack()
        self.worker: tuple[Any, psutil.Process] | None = None
        self.runaways: dict[str, str] = {}  # No command should wait for one twice.

    def render(self, template: str, messages: list[Message], variables: dict[str, Any]) -> str:
        with self.lock:
            if template in self.runaways:
                raise RunawayTemplateError(self.runaways[template])
            try:
                return self._watch(template, messages, variables)
            except RunawayTemplateError as error:
                self.runaways[template] = str(error)
                self.stop()
                raise
            except KeyboardInterrupt:
                self.stop()
                raise

    def stop(self) -> None:
        self.worker = None
        self.pool.close()

    def _watch(self, *arguments: Any) -> str:
        if self.worker is None or not self.worker[1].is_running():
            self.stop()
            pool = self.pool.enter_context(process_pool([{}], "Close other programs."))
            ((_, pid),) = pool.run([_prepare_worker])
            self.worker = pool.executor, psutil.Process(pid)
        executor, process = self.worker
        try:
            seconds, memory = sum(process.cpu_times()[:2]), process.memory_info().rss
            future = executor.submit(_render, *arguments)
            while wait([future], _SECONDS_BETWEEN_POLLS).not_done:
                if process.memory_info().rss > memory + _MAX_BYTES:
                    raise RunawayTemplateError(_TOO_MUCH_MEMORY)
                if sum(process.cpu_times()[:2]) > seconds + _MAX_SECONDS:
                    raise RunawayTemplateError(f"does not end within {_MAX_SECONDS} s")
            return str(future.result())
        except (BrokenExecutor, psutil.NoSuchProcess):
            raise RunawayTemplateError("crashes the process that renders it") from None


@cache
def _renderer(pid: int) -> _Renderer:
    """Return the renderer of a process. A forked one cannot use its parent's."""
    renderer = _Renderer()
    atexit.register(renderer.stop)  # Or loky would be torn down before its worker.
    return renderer


def _prepare_worker(_: object) -> int:
    _render("", [], {})  # The imports must not count against a template.
    return os.getpid()


def _render(template: str, messages: list[Message], variables: dict[str, Any]) -> str:
    from jinja2 import TemplateSyntaxError
    from transformers.utils.chat_template_utils import render_jinja_template

    try:
        (text,), _ = cast(Any, render_jinja_template)(
            [messages], chat_template=template, **variables
        )
    except TemplateSyntaxError as error:
        raise UserError(
            f"is not valid Jinja: {_cause(error.message)}. Fix line {error.lineno}."
        ) from None
    except (MemoryError, OverflowError):
        raise RunawayTemplateError(_TOO_MUCH_MEMORY) from None
    except RecursionError:
        raise RunawayTemplateError("recurses without end") from None
    except Exception as error:  # A template can raise anything.
        raise UserError(
            f"does not render: {_cause(error)}. It must accept `messages` that each have a `role` "
            "and a `content`."
        ) from None
    given = sum(len(message["content"]) for message in messages)
    if len(text) > _MAX_OWN_CHARACTERS + _MAX_COPIES_OF_MESSAGES * given:
        raise RunawayTemplateError(f"writes {len(text):,} characters for a chat of {given:,}")
    return str(text)


def _cause(error: object) -> str:
    return str(error)[:_MAX_ERROR_CHARACTERS].rstrip(".")
