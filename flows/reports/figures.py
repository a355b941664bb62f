"""Figures that stand alone, as SVG files."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from flows.reports.charts import SMALLEST_SCORE_STEP, Point, line_chart, round_ticks
from flows.reports.pages import templates

# In pixels.
_LABELS_WIDTH = 150
_PLOT_WIDTH = 290
_ROW_HEIGHT = 24


class Estimate(NamedTuple):
    """A value between the ends of its interval."""

    low: float
    value: float
    high: float


def line_figure(lines: Mapping[str, Sequence[Point]], x_title: str, title: str, x_labels: Sequence[str] = ()) -> str:
    """With `x_labels`, x counts places in that list."""
    chart = line_chart(lines, x_labels)
    return templates.get_template("lines.svg.jinja").render(chart=chart, x_title=x_title, title=title)


def interval_figure(estimates: Mapping[str, Estimate], title: str) -> str:
    """A labelled row for each estimate."""
    values = [value for estimate in estimates.values() for value in estimate]
    ticks = round_ticks(min(values), max(values), SMALLEST_SCORE_STEP)

    def x_pixel(value: float) -> float:
        return round(_LABELS_WIDTH + _PLOT_WIDTH * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)

    rows = []
    for number, (label, estimate) in enumerate(estimates.items(), start=1):
        y_pixel = _ROW_HEIGHT * number
        rows.append((label, y_pixel, x_pixel(estimate.low), x_pixel(estimate.value), x_pixel(estimate.high)))
    return templates.get_template("intervals.svg.jinja").render(
        rows=rows,
        ticks=[(x_pixel(tick), f"{tick:g}") for tick in ticks],
        left=_LABELS_WIDTH,
        width=_LABELS_WIDTH + _PLOT_WIDTH + 20,
        bottom=_ROW_HEIGHT * len(estimates) + 14,
        title=title,
    )
