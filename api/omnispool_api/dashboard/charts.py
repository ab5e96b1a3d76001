"""Series as the geometry of an SVG chart whose sides run from 0 to 100. Pure."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from omnispool.store.statistics import Interval
from omnispool_api.dashboard.rendering import number, span


@dataclass(frozen=True)
class Series:
    """Holds one set of bars as an SVG path."""

    label: str
    style: str
    path: str


@dataclass(frozen=True)
class Chart:
    """Holds what a template needs to draw one chart."""

    title: str
    top: str
    peak: str | None  # None if there is nothing to show
    series: list[Series]


def _round_up(value: float) -> float:
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 3, 5, 10) if step * power >= value)


def _bars(values: Sequence[float | None], top: float) -> str:
    width = 100 / len(values)
    return "".join(
        f"M{index * width:.2f} 100V{100 - max(1.5, 100 * value / top):.2f}h{0.8 * width:.2f}V100z"
        for index, value in enumerate(values)
        if value
    )


def _chart(
    title: str, show: Callable[[float], str], *series: tuple[str, str, Sequence[float | None]]
) -> Chart:
    """Each series is drawn in front of the one before."""
    peak = max(value or 0 for _, _, values in series for value in values)
    top = _round_up(peak) if peak else 1
    drawn = [Series(label, style, _bars(values, top)) for label, style, values in series]
    return Chart(title, show(top), show(peak) if peak else None, drawn)


def charts(history: list[Interval]) -> list[Chart]:
    """Returns the overview's charts for these intervals."""
    return [
        _chart(
            "Jobs a minute",
            number,
            ("succeeded", "main", [i.succeeded + i.failed for i in history]),
            ("failed", "bad", [i.failed for i in history]),
        ),
        _chart(
            "Audio hours a minute",
            number,
            ("transcribed or asked about", "main", [i.media_hours for i in history]),
        ),
        _chart(
            "Latency, queued to done",
            span,
            ("95th percentile", "faint", [i.p95_seconds for i in history]),
            ("median", "main", [i.median_seconds for i in history]),
        ),
    ]
