"""This module makes corpora from the Python installation, so a first run needs no download."""

import ast
import sysconfig
import tokenize
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def python_code() -> Iterator[str]:
    """Yield the source of the standard library's top-level modules, one document each."""
    for module in sorted(STANDARD_LIBRARY.glob("*.py")):
        # These two describe the installation, paths included, and are no part of the library.
        if not module.name.startswith(("_sysconfigdata", "sitecustomize")):
            with tokenize.open(module) as source:
                yield source.read()


def python_docs() -> Iterator[str]:
    """Yield each topic of the language reference, and each docstring of the standard library."""
    from pydoc_data.topics import topics

    seen: set[str] = set()
    for text in [*(topics[name] for name in sorted(topics)), *_docstrings()]:
        # The topics include one another, and a repeat could be both trained on and held out.
        new_paragraphs = []
        for paragraph in text.strip().split("\n\n"):
            if paragraph.strip() not in seen:
                seen.add(paragraph.strip())
                new_paragraphs.append(paragraph)
        if document := "\n\n".join(new_paragraphs).strip():
            yield document.encode(errors="backslashreplace").decode()


def _docstrings() -> Iterator[str]:
    for source in python_code():
        with warnings.catch_warnings(action="ignore"):
            pending: list[ast.AST] = [ast.parse(source)]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                yield ast.get_docstring(node) or ""
                pending.extend(reversed(node.body))


BUILTIN_CORPORA: dict[str, Callable[[], Iterator[str]]] = {
    "builtin:python-docs": python_docs,
    "builtin:python-code": python_code,
}
