"""HTML from templates, in which any text that is put in stays text."""

import math
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from pipelines.writing import tables, text
from pipelines.writing.metrics import METRICS
from tokenizer_training.wording import byte_size, counted


@cache
def templates() -> Environment:
    pages = Environment(
        loader=PackageLoader("pipelines.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.harmless(value) if type(value) is str else value,
    )
    filters = (
        tables.name_of,
        text.beside_compressor,
        text.duration,
        text.figure,
        text.in_force,
        text.kept_and_cut,
        text.measured_on,
        text.percent,
        text.ranking_setup,
        text.script_shares,
        text.split_name,
        text.visible,
        byte_size,
        counted,
        surprise,
    )
    pages.filters |= {function.__name__: function for function in filters}
    pages.globals |= {
        "tables": tables,
        "metrics": METRICS,
        "report_mark": text.REPORT_MARK,
        "endings": text.ENDINGS,
        "no_other_domain": text.NO_OTHER_DOMAIN,
    }
    return pages


def fragment(name: str, *values: object) -> str:
    """A part of the playground."""
    return str(getattr(templates().get_template("playground.html").module, name)(*values))


def surprise(probability: float) -> float:
    """From 0 for a certain token to 1 for one in a thousand."""
    return round(abs(math.log10(max(probability, 0.001))) / 3, 2)
