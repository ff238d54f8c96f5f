"""Charts of a cluster's figures. A series is a band from its least to its most, broken where we saw nothing."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from html import escape
from math import ceil, log10
from typing import NamedTuple

from django.utils import timezone
from django.utils.safestring import SafeString

from dashboard.pages.formatting import RESOURCES, format_rounded, format_time
from dashboard.services.time_range import TimeRange
from dashboard.services.timeline import Span, spans
from scheduling.models import Cluster
from scheduling.models.samples import STEPS, read_points, step_for
from scheduling.rules.series import Point
from scheduling.simulator.results import Stage

_SIZE = 1000  # Of the square that lines are drawn in. The browser stretches it.
_LEAST_WIDTH = 3  # Of a span, so that the shortest still shows.
_FINE_STEP, _FINE_UP_TO = 5, timedelta(minutes=25)
_HOUR, _DAY = 3600, 24 * 3600
_TICKS = (10, 30, 60, 120, 300, 600, 900, 1800, _HOUR, 2 * _HOUR, 3 * _HOUR, 6 * _HOUR, 12 * _HOUR, _DAY, 2 * _DAY)
_MAX_TICKS = 4
# Each kind of span, with its name in the legend and its top and height. Those above the chart have a lane each.
_LANES = {
    "not_ready": ("Not ready", 0, _SIZE),
    "unknown": ("Unknown", 0, _SIZE),
    "degraded": ("Degraded", 0, _SIZE),
    "closed": ("Took no work", -55, 35),
    "taint": ("Our taint", -105, 35),
    "override": ("Override", -155, 35),
}

_rounded = lru_cache(maxsize=8192)(format_rounded)


class Series(NamedTuple):
    figure: str
    label: str
    css: str
    always: bool = True  # If not, it is left out while it is zero throughout.


class Plot(NamedTuple):
    title: str
    unit: str
    series: Sequence[Series]


def _resource_plot(resource: str, title: str) -> Plot:
    series = (
        Series(f"allocatable.{resource}", "Allocatable", "limit"),
        Series(f"used.{resource}", "Used", "first"),
        Series(f"reserved.{resource}", "Of that, reserved", "faint", always=False),
        Series(f"free.{resource}", "Free", "room"),
    )
    return Plot(title, resource, series)


def _latency_plot(name: str, title: str) -> Plot:
    series = Series(f"{name}.p95_seconds", "p95", "limit"), Series(f"{name}.median_seconds", "Median", "first")
    return Plot(f"{title}, over the hour before", "seconds", series)


PLOTS = (
    Plot("Usable nodes", "nodes", (Series("nodes.all", "All", "limit"), Series("nodes.usable", "Usable", "first"))),
    Plot(
        "Waiting pods",
        "pods",
        (
            Series("pending_pods", "Without a node", "limit"),
            *(Series(f"waiting.{each}", each.label, f"stage{at}", always=False) for at, each in enumerate(Stage)),
        ),
    ),
    *(_resource_plot(resource, title) for resource, title in RESOURCES.items()),
    _latency_plot("time_to_schedule", "Time to schedule"),
    _latency_plot("time_to_start", "Time to start"),
)


class Chart(NamedTuple):
    title: str
    series: list[Series]
    svg: SafeString


class Charts(NamedTuple):
    drawn: list[Chart]  # Empty if the window has no sample and no span.
    lanes: list[tuple[str, str]]  # The class and the name of each kind of span that is drawn.
    step: int
    data: str  # JSON for charts.js: the window, the times of the points, and the spans.


def points_of(cluster: Cluster, shown: TimeRange) -> tuple[list[Point], int]:
    """The points of the charts, and their step."""
    step = step_for(shown.start, shown.end, timezone.now())
    step = _FINE_STEP if step == min(STEPS) and shown.length <= _FINE_UP_TO else step
    return read_points(cluster, shown.start, shown.end, step), step


def charts(cluster: Cluster, shown: TimeRange, poll_seconds: int) -> Charts:
    """The cluster needs `with_status`."""
    points, step = points_of(cluster, shown)
    frame = _Frame(shown, points, max(poll_seconds, step, min(STEPS)), spans(cluster, shown))
    drawn = []
    for plot in PLOTS:
        peaks = {each: max((point.high.get(each.figure, -1) for point in points), default=-1) for each in plot.series}
        series = [each for each, peak in peaks.items() if peak > 0 or (peak == 0 and each.always)]
        wanted = plot.unit == "pods" or (plot.unit == "gpus" and cluster.missing_gpus) or plot.unit == "seconds"
        # States and taints show even where we could read no figure.
        if (series and (wanted or max(peaks.values()) > 0)) or (plot is PLOTS[0] and frame.spans and not points):
            drawn.append(Chart(plot.title, series, frame.draw(plot, series, max(0, *peaks.values()))))
    data = {
        "start": frame.start,
        "end": frame.end,
        "points": [[point.at, round(end)] for point, end in zip(points, frame.ends, strict=True)],
        "spans": frame.spans,
    }
    kinds = {kind for kind, *_ in frame.spans}
    return Charts(drawn, [(kind, lane[0]) for kind, lane in _LANES.items() if kind in kinds], step, _json(data))


def axis_top(resource: str, highest: int) -> int:
    """A round amount, with a round half, that is no less than the highest."""
    unit = {"cpu": 1000, "memory": 1024 ** (max(0, highest.bit_length() - 2) // 10)}.get(resource, 1)
    if resource == "seconds" and highest > 200:
        unit = 60
    half = max(1.0, highest / unit / 2)
    grain = 10 ** int(log10(half)) if half < 10 else 10 ** int(log10(half)) // 2
    return 2 * ceil(half / grain) * grain * unit


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


class _Frame:
    """What the charts of one window share."""

    def __init__(self, shown: TimeRange, points: list[Point], usual_gap: int, held: list[Span]) -> None:
        self.start, self.end = shown.start.timestamp(), shown.end.timestamp()
        self.points, self.length = points, self.end - self.start
        self.spans = self._joined(held)
        # A point holds until the next. Polls fall anywhere in a step, so neighbours are up to two steps apart.
        starts, now = [point.at for point in points], timezone.now().timestamp()
        self.ends = [
            following if following - at < 2 * usual_gap else min(at + usual_gap, max(now, at + 1))
            for at, following in zip(starts, [*starts[1:], float("inf")], strict=False)
        ]
        self._edges = [(self._x(at), self._x(end)) for at, end in zip(starts, self.ends, strict=True)]
        self._behind = self._lanes() + self._ticks()

    def _x(self, at: float) -> float:
        return round(max(0, min(_SIZE, _SIZE * (at - self.start) / self.length)), 1)

    def _joined(self, held: list[Span]) -> list[tuple[str, float, float, str]]:
        """Spans that are too close to tell apart become one, so that a year has no more of them than a day."""
        runs: dict[tuple[str, str], list[list[float]]] = {}
        for span in sorted(held):
            those = runs.setdefault((span.kind, span.label), [])
            start, end = round(span.start.timestamp(), 1), round(span.end.timestamp(), 1)
            if those and start - those[-1][1] < _LEAST_WIDTH * self.length / _SIZE:
                those[-1][1:] = max(end, those[-1][1]), True
            else:
                those.append([start, end, False])
        return [
            (kind, start, end, f"{label} (at times)" if several else label)
            for (kind, label), those in runs.items()
            for start, end, several in those
        ]

    def _lanes(self) -> str:
        paths = dict.fromkeys(reversed(_LANES), "")  # The worst state is drawn last.
        for kind, start, end, _ in self.spans:
            _, top, height = _LANES[kind]
            width = max(_LEAST_WIDTH, round(self._x(end) - self._x(start)))
            paths[kind] += f"M{min(self._x(start), _SIZE - width):.0f} {top}h{width}v{height}h-{width}z"
        shapes = "".join(f'<path class="lane {kind}" d="{path}"/>' for kind, path in paths.items() if path)
        return f'<svg viewBox="0 0 {_SIZE} {_SIZE}" preserveAspectRatio="none">{shapes}</svg>'

    def _ticks(self) -> str:
        least = self.length / _MAX_TICKS
        tick = next((each for each in _TICKS if each >= least), ceil(least / (7 * _DAY)) * 7 * _DAY)
        style = "day" if tick >= _DAY else "clock" if tick >= 60 else "tick"
        parts = []
        for at in range(ceil(self.start / tick) * tick, int(self.end), tick):
            x = f"{100 * self._x(at) / _SIZE:.1f}%"
            label = format_time(datetime.fromtimestamp(at, UTC), style)
            parts.append(
                f'<line x1="{x}" x2="{x}" y2="100%"/>'
                f'<text class="x" x="{x}" y="100%" dy="16" data-at="{at}" data-as="{style}">{label}</text>'
            )
        return "".join(parts)

    def draw(self, plot: Plot, series: list[Series], highest: int) -> SafeString:
        top = axis_top(plot.unit, highest)
        grid = "".join(
            f'<line x2="100%" y1="{y}%" y2="{y}%"/><text class="y" x="-6" y="{y}%">{_rounded(plot.unit, value)}</text>'
            for y, value in ((0, top), (50, top // 2), (100, 0))
            if series
        )
        shapes = "".join(shape for each in series for shape in self._shapes(each, top))
        values = _json([[each.label, each.css, self._values(plot.unit, each.figure)] for each in series])
        label = "; ".join(f"{each.label} {self._extent(plot.unit, each.figure)}" for each in series) or "no figures"
        return SafeString(
            f'<svg class="chart" role="img" tabindex="0" aria-label="{plot.title}: {label}" '
            f"aria-describedby=\"chart-keys\" data-values='{escape(values, quote=False)}'>{self._behind}{grid}"
            f'<svg viewBox="0 0 {_SIZE} {_SIZE}" preserveAspectRatio="none">{shapes}</svg></svg>'
        )

    def _runs(self, figure: str) -> Iterator[list[list[float]]]:
        """Each unbroken run, as the left, right, low and high of its pieces. Equal neighbours are one piece."""
        run: list[list[float]] = []
        for point, (left, right) in zip(self.points, self._edges, strict=True):
            if figure not in point.low:
                continue
            extremes = [point.low[figure], point.high[figure]]
            if run and run[-1][1] != left:
                yield run
                run = []
            if run and run[-1][2:] == extremes:
                run[-1][1] = right
            else:
                run.append([left, right, *extremes])
        if run:
            yield run

    def _shapes(self, series: Series, top: int) -> Iterator[str]:
        for run in self._runs(series.figure):
            highs = "".join(f"V{_SIZE - _SIZE * high // top}H{right}" for _, right, _, high in run)
            start = f"M{run[0][0]} {_SIZE - _SIZE * run[0][3] // top}"
            if all(low == high for *_, low, high in run):
                yield f'<path class="series {series.css}" d="{start}{highs}"/>'
            else:
                lows = "".join(f"V{_SIZE - _SIZE * low // top}H{left}" for left, _, low, _ in reversed(run))
                yield f'<path class="series band {series.css}" d="{start}{highs}{lows}z"/>'

    def _values(self, unit: str, figure: str) -> list[str]:
        return [
            _between(unit, point.low[figure], point.high[figure]) if figure in point.low else ""
            for point in self.points
        ]

    def _extent(self, unit: str, figure: str) -> str:
        having = [point for point in self.points if figure in point.low]
        return _between(unit, min(each.low[figure] for each in having), max(each.high[figure] for each in having))


def _between(unit: str, low: int, high: int) -> str:
    least, most = _rounded(unit, low), _rounded(unit, high)
    return most if least == most else f"{least} to {most}"
