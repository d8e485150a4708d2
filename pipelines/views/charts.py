"""Charts as inline SVG."""

import io
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pipelines.results.comparison import Measurement
from pipelines.results.corpora import DomainStats
from pipelines.results.models import CurvePoint
from pipelines.results.ranking import Ranked
from pipelines.writing.text import figure, harmless
from tokenizer_training.analysis.heaps import Heaps
from tokenizer_training.wording import in_short

_BLUE, _AMBER = "#0072b2", "#b86e00"
# Series differ in shape too, so that no one has to tell the colours apart.
_COLOURS = _BLUE, _AMBER, "#1d2430", "#56b4e9", "#a85a8a"
_MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼", "*": "★", "P": "✚"}


def learning_curve(curve: Sequence[CurvePoint]) -> Markup:
    has_validation = all(point.validation_bits_per_byte is not None for point in curve)
    axes = _axes("Step", "Validation bits per byte" if has_validation else "Training loss")
    values = [
        (point.validation_bits_per_byte or 0) if has_validation else point.loss for point in curve
    ]
    axes.plot([point.step for point in curve], values, "o-", color=_BLUE, markersize=4)
    return _svg(axes)


def ranking_curves(results: Sequence[Ranked]) -> Markup:
    """Each tokenizer's mean over its seeds."""
    axes = _axes("Share of the budget", "Bits per byte")
    for number, one in enumerate(results):
        shares = [point.step / one.steps for point in one.runs[0].curve]
        values = [[point.validation_bits_per_byte or 0 for point in s.curve] for s in one.runs]
        axes.plot(shares, np.mean(values, axis=0), linewidth=1, markersize=4, **_style(number))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _svg(axes)


def seeds_plot(results: Sequence[Ranked]) -> Markup:
    axes = _axes("Bits per byte of each model", "")
    for number, one in enumerate(results):
        values = [seed.bits_per_byte for seed in one.runs]
        axes.plot(values, [-number] * len(values), linestyle="", alpha=0.8, **_style(number))
    axes.set(yticks=[], ylim=(0.4 - len(results), 0.6))
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=5)
    return _svg(axes)


def size_plot(rows: Sequence[Measurement], width: int) -> Markup:
    """The embedding table grows with the vocabulary, so one axis serves both."""
    axes = _axes("Vocabulary", "Bytes a token")
    shown = [(n, one.vocab_size, one.bytes_per_token) for n, one in enumerate(rows)]
    for number, size, value in shown:
        if size and value:
            axes.semilogx([size], [value], markersize=7, linestyle="", **_style(number))
    sizes = [size for _, size, _ in shown if size]
    powers = range(min(sizes).bit_length() - 2, max(sizes).bit_length() + 1)
    ticks = [2**power for power in powers[:: 1 + len(powers) // 7]]
    costs = axes.secondary_xaxis("top")
    costs.set_xlabel(f"Embedding parameters at width {width:,}")
    for side, labels in ((axes, map(figure, ticks)), (costs, (in_short(t * width) for t in ticks))):
        side.set_xticks(ticks, list(labels))
        side.set_xticks([], minor=True)
    axes.set_xlim(min(sizes) / 2.2, max(sizes) * 2.2)
    axes.margins(y=0.12)
    return _svg(axes)


def legend(names: Sequence[str]) -> Markup:
    """In HTML, so that no name has to go into a chart."""
    entry = Markup('<span><i style="color:{color}">{0}</i>&nbsp;<bdi>{1}</bdi></span>')
    return Markup(" ").join(
        entry.format(_MARKERS[_style(number)["marker"]], harmless(name), **_style(number))
        for number, name in enumerate(names)
    )


def heaps_plot(heaps: Heaps) -> Markup:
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


def _style(number: int) -> dict[str, Any]:
    return {
        "color": _COLOURS[number % len(_COLOURS)],
        "marker": [*_MARKERS][number % len(_MARKERS)],
    }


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
    whole = axes.get_figure(root=True)
    assert whole is not None
    with matplotlib.rc_context({"svg.hashsalt": "subwordlab"}):
        whole.savefig(file, format="svg", metadata=undated, transparent=True)
    svg = file.getvalue()
    return Markup(svg[svg.index("<svg") :])
