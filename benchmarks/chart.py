"""The chart of docs/performance.md: each figure as a multiple of its target."""

from __future__ import annotations

import io
import itertools
from collections.abc import Sequence
from typing import NamedTuple

MET, MISSED = "#2b7bba", "#d95f02"
LONGEST = 2.0


class Bar(NamedTuple):
    section: str
    work: str
    figure: float
    target: float


def draw(bars: Sequence[Bar]) -> str:
    """The SVG. A bar beyond `LONGEST` is cut off, and its label still gives the figure."""
    import matplotlib
    from matplotlib.figure import Figure

    lines: list[str | Bar] = []
    for section, group in itertools.groupby(bars, lambda bar: bar.section):
        lines += [section, *group]
    figure = Figure((10, 0.9 + 0.21 * len(lines)))
    # The margin is for viewers with a wider font.
    figure.set_layout_engine("constrained", w_pad=0.25, h_pad=0.1)
    axes = figure.add_subplot(xlim=(0, LONGEST), ylim=(len(lines), -1))
    axes.set_yticks(range(len(lines)), [getattr(line, "work", line) for line in lines], size=9)
    for place, (line, label) in enumerate(zip(lines, axes.get_yticklabels(), strict=True)):
        if isinstance(line, str):
            label.set_weight("bold")
            continue
        met = line.figure <= line.target
        length = min(line.figure / line.target, LONGEST) if line.target else LONGEST * (not met)
        axes.barh(place, length, 0.7, color=MET if met else MISSED)
        axes.text(LONGEST * 1.02, place, f"{line.figure:g} of {line.target:g}", size=9, va="center")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_title("Measured over target: a bar that stops by 1 meets it", size=10)
    axes.tick_params(left=False, top=True, labeltop=True)
    axes.spines[["left", "right"]].set_visible(False)
    svg = io.StringIO()
    # Text stays text, and equal figures give an equal file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tensorcompat"}):
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()
