"""Windows and searches in a year of history for 100 clusters, asked of `web`."""

import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.fleet import add_history, started
from benchmarks.measuring import heading, judge, p95, show
from benchmarks.visiting import Visitor
from tests.support.product import environment, schedwatch

# Each is the days since its end, and its length in days.
_WINDOWS = {
    "an hour": (0, 1 / 24),
    "a night": (0.3, 0.6),
    "two days": (3, 2),
    "an old day": (300, 1),
    "a month": (100, 30),
    "the year": (0, 365),
}
_TIMED = (
    *("clusters/{cluster}/?", "incidents/?", "incidents/availability/?", "history/?", "history/?cluster=cluster-7&"),
    *("api/v1/clusters/{cluster}/usage/?", "api/v1/incidents/?", "api/v1/availability/?", "api/v1/history/?"),
)
# Nowhere, a few times, now and then, everywhere, in one cluster's name, in all, and not in the chosen category.
_SEARCHES = ("no-such-thing", "db-2000.", "OPS-", "ready", "cluster-42", "cluster", "ready&category=action")


def measure(folder: Path, databases: dict[str, dict[str, str]], rounds: int = 20) -> None:
    for name, settings in databases.items():
        heading(f"A year of history for 100 clusters, on {name}")
        env = environment(tempfile.mkdtemp(dir=folder), **settings)
        schedwatch("migrate", env=env).check_returncode()
        add_history(env, days=365)
        with started(env, "web") as (_, url):
            judge_paths(Visitor(url, env), rounds)


def judge_paths(visitor: Visitor, rounds: int) -> None:
    cluster = visitor.list("clusters")[0]["id"]
    incident = visitor.send("GET", "incidents/?state=not_ready&limit=1")["results"][0]["id"]
    windows = {name: _window(*days) for name, days in _WINDOWS.items()}
    asked = {path: {name: path.format(cluster=cluster) + window for name, window in windows.items()} for path in _TIMED}
    asked["incidents/{incident}/"] = {"its own window": f"incidents/{incident}/"}
    for path in ("history/?q=", "api/v1/history/?q=", "incidents/?q="):
        searches = _SEARCHES if "history" in path else _SEARCHES[:-1]
        asked[path] = {text: path + text for text in searches}
        asked[path] |= {f"{text} in a month": f"{path}{text}&{windows['a month']}" for text in searches}
    slowest = []
    for what, paths in asked.items():
        times = {name: p95([visitor.seconds(path) for _ in range(rounds + 1)][1:]) for name, path in paths.items()}
        name = max(times, key=times.__getitem__)
        show(f"p95 of /{what}, at its slowest", f"{1000 * times[name]:4.0f} ms  {name}")
        slowest.append(times[name])
    judge("the slowest", 1000 * max(slowest), "ms", most=150)


def _window(days_ago: float, days: float) -> str:
    end = datetime.now(UTC) - timedelta(days=days_ago)
    return f"from={end - timedelta(days=days):%Y-%m-%dT%H:%M:%SZ}&to={end:%Y-%m-%dT%H:%M:%SZ}"
