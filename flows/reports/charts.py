"""The geometry of line charts. `templates/parts.jinja` draws them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from schemas.arithmetic import ceil_div

SMALLEST_SCORE_STEP = 0.1
_MOST_X_LABELS = 6
# The chart's size, and the edges of the plot in it, in pixels.
_WIDTH = 460
_HEIGHT = 230
_LEFT = 42
_RIGHT = _WIDTH - 22
_TOP = 12
_BOTTOM = _HEIGHT - 40

Point = tuple[float, float]


@dataclass(frozen=True)
class Chart:
    # Each line's points in pixels, with the value that each stands for.
    lines: dict[str, list[tuple[float, float, float]]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    width: int = _WIDTH
    height: int = _HEIGHT
    left: int = _LEFT
    right: int = _RIGHT
    bottom: int = _BOTTOM


def round_ticks(low: float, high: float, smallest_step: float) -> list[float]:
    """About five round numbers, and at least two, that span the range."""
    rough_step = max((high - low) / 4, smallest_step)
    power = 10 ** math.floor(math.log10(rough_step))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough_step)
    first = math.floor(low / step)
    last = max(first + 1, math.ceil(high / step))
    return [step * index for index in range(first, last + 1)]


def line_chart(lines: Mapping[str, Sequence[Point]], x_labels: Sequence[str] = ()) -> Chart | None:
    """None if there is no point to draw. With `x_labels`, x counts places in that list."""
    points = [point for line in lines.values() for point in line]
    if not points:
        return None
    xs, ys = zip(*points, strict=True)
    y_ticks = round_ticks(min(ys), max(ys), SMALLEST_SCORE_STEP)
    if x_labels:  # The first and the last stand a little inside the plot.
        x_low = -0.3
        x_high = len(x_labels) - 0.7
        stride = ceil_div(len(x_labels), _MOST_X_LABELS)
        x_ticks = {float(index): x_labels[index] for index in range(0, len(x_labels), stride)}
    else:
        x_low = 0
        x_high = max(xs)
        x_ticks = {tick: f"{tick:,.0f}" for tick in round_ticks(0, x_high, smallest_step=1) if tick <= x_high}

    def x_pixel(x: float) -> float:
        share = (x - x_low) / (x_high - x_low)
        return round(_LEFT + share * (_RIGHT - _LEFT), 1)

    def y_pixel(y: float) -> float:
        share = (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0])
        return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)

    return Chart(
        lines={name: [(x_pixel(x), y_pixel(y), y) for x, y in line] for name, line in lines.items() if line},
        x_ticks=[(x_pixel(x), label) for x, label in x_ticks.items()],
        y_ticks=[(y_pixel(y), f"{y:g}") for y in y_ticks],
    )
