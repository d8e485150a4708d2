"""This module renders the playground's HTML, with all text escaped."""

import math

from pipelines.explain.view import describe_cut
from pipelines.reporting.report import template_environment


def render(macro: str, *values: object) -> str:
    """Call a macro of `view.html`, and return its HTML."""
    helpers = {"describe_cut": describe_cut, "shade": _shade}
    macros = template_environment().get_template("playground/view.html").make_module(helpers)
    return str(getattr(macros, macro)(*values))


def _shade(probability: float) -> float:
    """The shade runs from 0 for a certain token to 1 for one in a thousand."""
    return round(abs(math.log10(max(probability, 0.001))) / 3, 2)
