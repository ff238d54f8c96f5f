"""A cluster's figures over time. A point keeps the least and the most of each figure, so thinning loses no peak."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

Figures = Mapping[str, int]  # By names such as "used.cpu". One that we could not read is left out.


class Point(Struct, array_like=True, gc=False):
    at: int  # Its start, in seconds since 1970.
    low: Figures
    high: Figures


def flatten(fields: Mapping[str, int | Mapping[str, int] | None]) -> Figures:
    """`{"used": {"cpu": 5}}` becomes `{"used.cpu": 5}`."""
    figures = {}
    for name, value in fields.items():
        if isinstance(value, int):
            figures[name] = value
        elif value:
            figures.update({f"{name}.{part}": amount for part, amount in value.items()})
    return figures


def thin(points: Iterable[Point], step: int) -> list[Point]:
    """One point for each step that has any, oldest first. Giving a point twice changes nothing."""
    by_start: dict[int, Point] = {}
    for point in points:
        start = point.at - point.at % step
        if (kept := by_start.get(start)) is None:
            by_start[start] = Point(start, point.low, point.high)
            continue
        # Most figures stand still, and comparing sets of items skips those quickly.
        if lower := {k: v for k, v in point.low.items() - kept.low.items() if v <= kept.low.get(k, v)}:
            kept.low = {**kept.low, **lower}
        if higher := {k: v for k, v in point.high.items() - kept.high.items() if v >= kept.high.get(k, v)}:
            kept.high = {**kept.high, **higher}
    return [by_start[start] for start in sorted(by_start)]
