"""Figures that stand alone, as SVG files."""

from collections.abc import Mapping, Sequence

from flows.reports.charts import Point, line_chart, round_ticks
from flows.reports.pages import templates

_LABELS_WIDTH, _PLOT_WIDTH, _ROW_HEIGHT = 150, 290, 24


def line_figure(lines: Mapping[str, Sequence[Point]], x_title: str, title: str, x_labels: Sequence[str] = ()) -> str:
    return templates.get_template("lines.svg.jinja").render(
        chart=line_chart(lines, x_labels), x_title=x_title, title=title
    )


def interval_figure(points: Mapping[str, tuple[float, float, float]], title: str) -> str:
    """Each point is the low end of its interval, its value, and the high end."""
    values = [value for point in points.values() for value in point]
    ticks = round_ticks(min(values), max(values), 0.1)

    def across(value: float) -> float:
        return round(_LABELS_WIDTH + _PLOT_WIDTH * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)

    return templates.get_template("intervals.svg.jinja").render(
        rows=[(label, _ROW_HEIGHT * (n + 1), *map(across, point)) for n, (label, point) in enumerate(points.items())],
        ticks=[(across(tick), f"{tick:g}") for tick in ticks],
        left=_LABELS_WIDTH,
        width=_LABELS_WIDTH + _PLOT_WIDTH + 20,
        bottom=_ROW_HEIGHT * len(points) + 14,
        title=title,
    )
