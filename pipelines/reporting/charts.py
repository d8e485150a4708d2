"""Draw charts as inline SVG."""

import colorsys
import io
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from pipelines.reporting.text import escape_controls
from tokenizer_training.analysis.words import Heaps
from tokenizer_training.store.fingerprints import fingerprint

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# These are mid-tones, which show on a light page and on a dark one.
BLUE, AMBER, GREY = "#1a7fc1", "#c77700", "#7a8494"
_COLOURS = BLUE, AMBER, "#009e73", "#cc5fa0", GREY, "#d1492e", "#8a6fdf", "#8f9400"
# Steps of the golden ratio never come back to a hue.
_HUE_STEP = 0.618034
# Series differ in shape too, so that no one has to tell the colours apart.
_MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼", "*": "★", "P": "✚"}


def legend(names: Sequence[str]) -> Markup:
    """Return a legend in HTML, so that no tokenizer's name has to go into a chart."""
    entry = Markup('<span><i style="color:{}">{}</i>&nbsp;<bdi>{}</bdi></span>')
    return Markup(" ").join(
        entry.format(style["color"], _MARKERS[style["marker"]], escape_controls(name))
        for name, style in zip(names, map(series_style, range(len(names))), strict=True)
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
    # Over a short range, Matplotlib would label every minor tick, and those labels overlap.
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_tick_params(which="minor", label1On=False)
    return to_svg(axes)


def series_style(index: int) -> dict[str, Any]:
    """Return the colour and marker of a series, as keyword arguments for Matplotlib."""
    channels = colorsys.hls_to_rgb(index * _HUE_STEP % 1, 0.45, 0.6)
    spare = "#" + bytes(round(255 * channel) for channel in channels).hex()
    colour = _COLOURS[index] if index < len(_COLOURS) else spare
    return {"color": colour, "marker": [*_MARKERS][index % len(_MARKERS)]}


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
    with matplotlib.rc_context({"svg.hashsalt": "subwordlab", "svg.fonttype": "none"}):
        figure.savefig(file, format="svg", metadata=no_metadata, transparent=True)
    svg = file.getvalue()
    # Black follows the colour of the page's text, and a notebook keeps its own styles.
    svg = re.sub("<style.*?</style>", "", svg[svg.index("<svg") :])
    svg = svg.replace("#000000", "currentColor")
    # Charts on one page must not share ids, or one would depend on another in a closed section.
    return Markup(re.sub(r' id="|href="#|url\(#', rf"\g<0>c{fingerprint(svg)[:6]}", svg))
