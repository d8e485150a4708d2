"""Charts as inline SVG."""

import io
from collections.abc import Sequence

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pipelines.results.corpora import DomainStats
from pipelines.results.models import CurvePoint

_BLUE, _AMBER = "#0072b2", "#b86e00"


def learning_curve(curve: Sequence[CurvePoint]) -> Markup:
    has_validation = all(point.validation_bits_per_byte is not None for point in curve)
    axes = _axes("Step", "Validation bits per byte" if has_validation else "Training loss")
    values = [
        (point.validation_bits_per_byte or 0) if has_validation else point.loss for point in curve
    ]
    axes.plot([point.step for point in curve], values, "o-", color=_BLUE, markersize=4)
    return _svg(axes)


def heaps_plot(domain: DomainStats) -> Markup:
    heaps = domain.heaps
    axes = _axes("Words read, T", "Types, V")
    read, types = zip(*heaps.points, strict=True)
    ends = [read[0], read[-1]]
    axes.loglog(read, types, "o", color=_BLUE, markersize=3, label="Counted")
    axes.loglog(
        ends, [(heaps.k or 0) * t ** (heaps.beta or 0) for t in ends], color=_AMBER, label="Fitted"
    )
    axes.legend(frameon=False)
    return _svg(axes)


def zipf_plot(domain: DomainStats) -> Markup:
    axes = _axes("Rank of the word", "Count")
    axes.loglog(*zip(*domain.zipf, strict=True), "o-", color=_BLUE, markersize=3)
    return _svg(axes)


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(4.6, 3.1), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _svg(axes: Axes) -> Markup:
    """No corpus text ever goes into a chart, so its markup can be trusted."""
    file = io.StringIO()
    undated = dict.fromkeys(["Date", "Creator", "Format", "Type"])
    figure = axes.get_figure(root=True)
    assert figure is not None
    with matplotlib.rc_context({"svg.hashsalt": "subwordlab"}):
        figure.savefig(file, format="svg", metadata=undated, transparent=True)
    svg = file.getvalue()
    return Markup(svg[svg.index("<svg") :])
