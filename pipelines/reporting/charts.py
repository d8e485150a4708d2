"""This module draws charts as inline SVG."""

import io
from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from pipelines.reporting.text import escape_controls
from tokenizer_training.analysis.heaps import Heaps

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, AMBER, GREY = "#0072b2", "#b86e00", "#566070"
# Series differ in shape too, so that no one has to tell the colours apart.
_COLOURS = BLUE, AMBER, "#1d2430", "#56b4e9", "#a85a8a"
_MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼", "*": "★", "P": "✚"}


def legend(names: Sequence[str]) -> Markup:
    """Return a legend in HTML, so that no tokenizer's name has to go into a chart."""
    entry = Markup('<span><i style="color:{}">{}</i>&nbsp;<bdi>{}</bdi></span>')
    return Markup(" ").join(
        entry.format(color, symbol, escape_controls(name))
        for name, color, symbol in zip(names, cycle(_COLOURS), cycle(_MARKERS.values()))
    )


def heaps_plot(heaps: Heaps) -> Markup:
    """Plot the number of distinct words against the number of words read, with the fitted law."""
    axes = new_axes("Words read, T", "Distinct words, V")
    words, types = zip(*heaps.points, strict=True)
    ends = [words[0], words[-1]]
    fitted = [(heaps.k or 0) * end ** (heaps.beta or 0) for end in ends]
    axes.loglog(words, types, "o", color=BLUE, markersize=3, label="Counted")
    axes.loglog(ends, fitted, color=AMBER, label="Fitted")
    axes.legend(frameon=False)
    return to_svg(axes)


def series_style(index: int) -> dict[str, Any]:
    """Return the colour and marker of a series, as keyword arguments for Matplotlib."""
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": [*_MARKERS][index % len(_MARKERS)]}


def new_axes(x_label: str, y_label: str) -> "Axes":
    """Return the axes of a new chart in the report's style."""
    from matplotlib.figure import Figure  # Matplotlib takes a second to import.

    axes = Figure(figsize=(4.6, 3.1), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def to_svg(axes: "Axes") -> Markup:
    """Render a chart as markup, which is safe because no corpus text ever goes into a chart."""
    import matplotlib

    file = io.StringIO()
    no_metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
    figure = axes.get_figure(root=True)
    assert figure is not None
    with matplotlib.rc_context({"svg.hashsalt": "subwordlab"}):
        figure.savefig(file, format="svg", metadata=no_metadata, transparent=True)
    svg = file.getvalue()
    return Markup(svg[svg.index("<svg") :])
