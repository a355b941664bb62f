"""The geometry of line charts. `templates/parts.jinja` draws them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

WIDTH, HEIGHT = 460, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 42, 22, 12, 40

Point = tuple[float, float]


@dataclass(frozen=True)
class Chart:
    # Each line's points in pixels, with the value that each stands for.
    lines: dict[str, list[tuple[float, float, float]]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    width: int = WIDTH
    height: int = HEIGHT
    left: int = _LEFT
    right: int = WIDTH - _RIGHT
    bottom: int = HEIGHT - _BOTTOM


def round_ticks(low: float, high: float, smallest_step: float) -> list[float]:
    rough = max((high - low) / 4, smallest_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return [step * index for index in range(first, max(first + 1, math.ceil(high / step)) + 1)]


def line_chart(lines: Mapping[str, Sequence[Point]], x_labels: Sequence[str] = ()) -> Chart | None:
    """With `x_labels`, x counts places in that list."""
    points = [point for line in lines.values() for point in line]
    if not points:
        return None
    xs, ys = zip(*points, strict=True)
    y_ticks = round_ticks(min(ys), max(ys), 0.1)
    if x_labels:
        x_low, x_high = -0.3, len(x_labels) - 0.7
        every = -(-len(x_labels) // 6)
        x_ticks = {float(index): label for index, label in enumerate(x_labels) if index % every == 0}
    else:
        x_low, x_high = 0, max(xs)
        x_ticks = {tick: f"{tick:,.0f}" for tick in round_ticks(0, x_high, 1) if tick <= x_high}

    def across(x: float) -> float:
        return round(_LEFT + (x - x_low) / (x_high - x_low) * (WIDTH - _LEFT - _RIGHT), 1)

    def up(y: float) -> float:
        return round(HEIGHT - _BOTTOM - (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]) * (HEIGHT - _TOP - _BOTTOM), 1)

    return Chart(
        {name: [(across(x), up(y), y) for x, y in line] for name, line in lines.items() if line},
        [(across(x), label) for x, label in x_ticks.items()],
        [(up(y), f"{y:g}") for y in y_ticks],
    )
