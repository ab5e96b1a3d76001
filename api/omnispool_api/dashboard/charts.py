"""Bar charts for the overview page, as SVG geometry with both axes running from 0 to 100."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from omnispool.store.minutes import Interval
from omnispool_api.dashboard.rendering import number, span


@dataclass(frozen=True)
class Series:
    label: str
    style: str
    path: str


@dataclass(frozen=True)
class Chart:
    title: str
    top: str
    peak: str | None  # None if there is nothing to show
    this_minute: str
    last_minute: str
    series: list[Series]


def _round_up(value: float) -> float:
    power = 10.0 ** math.floor(math.log10(value))
    return next(factor * power for factor in (1, 2, 3, 5, 10) if factor * power >= value)


def _bars(values: Sequence[float | None], top: float) -> str:
    width = 100 / len(values)
    return "".join(
        f"M{index * width:.2f} 100V{100 - max(1.5, 100 * value / top):.2f}h{0.8 * width:.2f}V100z"
        for index, value in enumerate(values)
        if value
    )


def _chart(
    title: str,
    show: Callable[[float], str],
    history: list[Interval],
    latest: list[Interval],
    *series: tuple[str, str, str],
) -> Chart:
    """Builds a chart from `series`, drawing each in front of the one before.

    Each series is a label, a CSS class and the name of the `Interval` field to plot.
    """
    values = {name: [getattr(interval, name) for interval in history] for _, _, name in series}
    peak = max(value or 0 for each in values.values() for value in each)
    top = _round_up(peak) if peak else 1
    drawn = [Series(label, style, _bars(values[name], top)) for label, style, name in series]
    last_minute, this_minute = (show(getattr(minute, series[0][2])) for minute in latest)
    return Chart(title, show(top), show(peak) if peak else None, this_minute, last_minute, drawn)


def charts(history: list[Interval], latest: list[Interval]) -> list[Chart]:
    """Returns the overview's charts. `latest` holds the previous minute and the current one."""
    jobs = (("succeeded", "main", "ended"), ("failed", "bad", "failed"))
    hours = ("transcribed or asked about", "main", "media_hours")
    latency = (("95th percentile", "faint", "p95_seconds"), ("median", "main", "median_seconds"))
    return [
        _chart("Jobs a minute", number, history, latest, *jobs),
        _chart("Audio a minute", lambda value: span(3600 * value), history, latest, hours),
        _chart("Latency, queued to done", span, history, latest, *latency),
    ]
