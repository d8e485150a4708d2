"""Charts as inline SVG."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from pipelines.reporting.text import escape_controls
from tokenizer_training.analysis.heaps import Heaps

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, AMBER = "#0072b2", "#b86e00"
# Series differ in shape too, so that no one has to tell the colours apart.
_COLOURS = BLUE, AMBER, "#1d2430", "#56b4e9", "#a85a8a"
_MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼", "*": "★", "P": "✚"}


def legend(names: Sequence[str]) -> Markup:
    """In HTML, so that no name has to go into a chart."""
    entry = Markup('<span><i style="color:{color}">{0}</i>&nbsp;<bdi>{1}</bdi></span>')
    return Markup(" ").join(
        entry.format(
            _MARKERS[series_style(number)["marker"]], escape_controls(name), **series_style(number)
        )
        for number, name in enumerate(names)
    )


def heaps_plot(heaps: Heaps) -> Markup:
    axes = new_axes("Words read, T", "Types, V")
    read, types = zip(*heaps.points, strict=True)
    ends = [read[0], read[-1]]
    axes.loglog(read, types, "o", color=BLUE, markersize=3, label="Counted")
    axes.loglog(
        ends, [(heaps.k or 0) * t ** (heaps.beta or 0) for t in ends], color=AMBER, label="Fitted"
    )
    axes.legend(frameon=False)
    return to_svg(axes)


def series_style(number: int) -> dict[str, Any]:
    return {
        "color": _COLOURS[number % len(_COLOURS)],
        "marker": [*_MARKERS][number % len(_MARKERS)],
    }


def new_axes(x_label: str, y_label: str) -> "Axes":
    from matplotlib.figure import Figure  # Matplotlib takes a second to import.

    axes = Figure(figsize=(4.6, 3.1), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def to_svg(axes: "Axes") -> Markup:
    """No corpus text ever goes into a chart, so its markup can be trusted."""
    import matplotlib

    file = io.StringIO()
    undated = dict.fromkeys(["Date", "Creator", "Format", "Type"])
    whole = axes.get_figure(root=True)
    assert whole is not None
    with matplotlib.rc_context({"svg.hashsalt": "subwordlab"}):
        whole.savefig(file, format="svg", metadata=undated, transparent=True)
    svg = file.getvalue()
    return Markup(svg[svg.index("<svg") :])
