"""Charts of a cluster's samples. A line breaks where we did not observe."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from math import ceil, log10
from typing import NamedTuple

from django.utils import timezone
from django.utils.safestring import SafeString

from dashboard.pages.formatting import RESOURCES, format_rounded, format_time, svg_tooltip
from scheduling.models import Cluster, UsageSample


class Range(NamedTuple):
    length: timedelta
    tick: timedelta
    tick_style: str


RANGES = {
    "hour": Range(timedelta(hours=1), timedelta(minutes=15), "clock"),
    "day": Range(timedelta(days=1), timedelta(hours=6), "clock"),
    "week": Range(timedelta(days=7), timedelta(days=2), "day"),
    "month": Range(timedelta(days=30), timedelta(days=7), "day"),
}
_LATENCIES = {"time_to_schedule": "Time to schedule", "time_to_start": "Time to start"}
_SIZE = 1000  # Of the square that lines are drawn in. The browser stretches it.


class Point(NamedTuple):
    at: float
    used: int
    reserved: int = 0
    allocatable: int = 0


class Chart(NamedTuple):
    title: str
    svg: SafeString


def charts(cluster: Cluster, shown: Range, poll_seconds: int) -> list[Chart]:
    """Draw the usage charts. There are none if the range has no sample."""
    now = timezone.now()
    samples = UsageSample.objects.filter(cluster=cluster).spanning(shown.length, now)
    rows = list(samples.values_list("at", "used", "reserved", "allocatable", "pending_pods", *_LATENCIES))
    if not rows:
        return []
    frame = _Frame(now.timestamp(), shown, max(poll_seconds, UsageSample.step_for(shown.length)))
    drawn = []
    for resource, title in RESOURCES.items():
        points = [Point(row[0].timestamp(), row[1][resource], row[2][resource], row[3][resource]) for row in rows]
        if any(point.allocatable for point in points) or (resource == "gpus" and cluster.missing_gpus):
            drawn.append(Chart(title, frame.draw(title, resource, points)))
    pending = [Point(row[0].timestamp(), row[4]) for row in rows]
    drawn.append(Chart("Pods without a node", frame.draw("Pods without a node", "pending", pending)))
    for column, title in enumerate(_LATENCIES.values(), 5):
        times = [(row[0].timestamp(), row[column]) for row in rows if row[column]]
        if points := [Point(at, each["median_seconds"], 0, each["p95_seconds"]) for at, each in times]:
            drawn.append(Chart(f"{title}: median, and p95 dashed", frame.draw(title, "seconds", points)))
    return drawn


def unbroken_runs(points: Sequence[Point], step: float) -> list[list[Point]]:
    runs: list[list[Point]] = []
    for point in points:
        # A sample falls anywhere in its step, so neighbours are up to two steps apart.
        if not runs or point.at - runs[-1][-1].at >= 2 * step:
            runs.append([])
        runs[-1].append(point)
    return runs


def axis_top(resource: str, highest: int) -> int:
    """A round amount, with a round half, that is no less than the highest."""
    unit = {"cpu": 1000, "memory": 1024 ** (max(0, highest.bit_length() - 2) // 10)}.get(resource, 1)
    if resource == "seconds" and highest > 200:
        unit = 60
    half = max(1.0, highest / unit / 2)
    grain = 10 ** int(log10(half)) if half < 10 else 10 ** int(log10(half)) // 2
    return 2 * ceil(half / grain) * grain * unit


class _Frame:
    def __init__(self, now: float, shown: Range, step: int) -> None:
        self.length = shown.length.total_seconds()
        self.start, self.shown, self.step = now - self.length, shown, step

    def x(self, at: float) -> float:
        return min(_SIZE, _SIZE * (at - self.start) / self.length)

    def draw(self, title: str, resource: str, points: list[Point]) -> SafeString:
        top = axis_top(resource, max(max(point.used, point.allocatable) for point in points))
        shapes = "".join(self._shapes(run, top) for run in unbroken_runs(points, self.step))
        hovers = "".join(self._hover(resource, point) for point in points)
        latest = format_rounded(resource, points[-1].used)
        return SafeString(
            f'<svg class="chart {resource}" role="img" aria-label="{title}, lately {latest}">'
            f"{self._axes(resource, top)}"
            f'<svg viewBox="0 0 {_SIZE} {_SIZE}" preserveAspectRatio="none">{shapes}{hovers}</svg></svg>'
        )

    def _shapes(self, run: list[Point], top: int) -> str:
        # The last sample holds for its step, so that a lone one still shows.
        run = [*run, run[-1]._replace(at=run[-1].at + self.step)]
        xs = [f"{self.x(point.at):.1f}" for point in run]

        def line(values: list[int]) -> str:
            return " ".join(f"{x},{_SIZE - _SIZE * value // top}" for x, value in zip(xs, values, strict=True))

        floor = f"{xs[-1]},{_SIZE} {xs[0]},{_SIZE}"
        by_pods = line([point.used - point.reserved for point in run])
        shapes = f'<polygon class="used" points="{by_pods} {floor}"/><polyline class="used" points="{by_pods}"/>'
        if any(point.reserved for point in run):
            back = " ".join(reversed(by_pods.split()))
            shapes += f'<polygon class="reserved" points="{line([point.used for point in run])} {back}"/>'
        if any(point.allocatable for point in run):
            shapes += f'<polyline class="limit" points="{line([point.allocatable for point in run])}"/>'
        return shapes

    def _hover(self, resource: str, point: Point) -> str:
        text = f": {format_rounded(resource, point.used - point.reserved)}"
        if resource == "seconds":
            text += f" median, {format_rounded(resource, point.allocatable)} p95"
        elif point.allocatable:
            text += f" used, {format_rounded(resource, point.reserved)} reserved"
            text += f", of {format_rounded(resource, point.allocatable)}"
        width = _SIZE * self.step / self.length
        tooltip = svg_tooltip(point.at, text)
        return f'<rect x="{self.x(point.at):.1f}" width="{width:.1f}" height="{_SIZE}">{tooltip}</rect>'

    def _axes(self, resource: str, top: int) -> str:
        parts = [
            f'<line x2="100%" y1="{y}%" y2="{y}%"/>'
            f'<text class="y" x="-6" y="{y}%">{format_rounded(resource, value)}</text>'
            for y, value in ((0, top), (50, top // 2), (100, 0))
        ]
        tick, style = int(self.shown.tick.total_seconds()), self.shown.tick_style
        for at in range(ceil(self.start / tick) * tick, int(self.start + self.length), tick):
            x = f"{100 * self.x(at) / _SIZE:.1f}%"
            label = format_time(datetime.fromtimestamp(at, UTC), style)
            parts.append(
                f'<line x1="{x}" x2="{x}" y2="100%"/>'
                f'<text class="x" x="{x}" y="100%" dy="16" data-at="{at}" data-as="{style}">{label}</text>'
            )
        return "".join(parts)
