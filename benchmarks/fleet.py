"""The whole product on replayed fleets: what it costs to run, and how fast it answers meanwhile."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import yaml

from benchmarks.measuring import heading, judge, p95, show, so_far
from benchmarks.replay import POLL_SECONDS, Shape, replayed
from benchmarks.visiting import Visitor
from dashboard.demo import manifests as m
from dashboard.demo.processes import Child, free_port
from scheduling.kube.client import Client
from scheduling.kube.config.kubeconfig import Catalog
from tests.support.lab import Lab
from tests.support.product import SCHEDWATCH, environment, schedwatch
from tests.support.waiting import eventually

HUNDRED = Shape(clusters=100)
OTHERS = {
    "one cluster of 5,000 nodes and 150,000 pods, 5,000 of them pending, with 5,000 reservations": Shape(
        copies=100, pending_every=30, reservations=5000
    ),
}
STARTED = {"up": "Press Ctrl-C", "web": "Serving on", "worker": "has started", "beat": "has started"}


def under_ulimit(limit: str, *command: str | Path) -> list[str | Path]:
    return ["sh", "-c", f'ulimit {limit} && exec "$@"', "sh", *command]


@contextmanager
def started(env: dict[str, str], command: str, *arguments: str | Path, ulimit: str = "") -> Iterator[tuple[Child, str]]:
    port = free_port()
    listens = ["--port", str(port)] if command in ("up", "web") else []
    log = Path(env["SCHEDWATCH_DATA_DIR"], f"{command}.log")
    line = [SCHEDWATCH, command, *arguments, *listens]
    with Child(under_ulimit(ulimit, *line) if ulimit else line, log=log, env=env) as child:
        child.wait_until(lambda: STARTED[command] in child.output(), timeout=300)
        yield child, f"http://127.0.0.1:{port}"
        if "Traceback" in child.output():
            raise RuntimeError(child.output()[-4000:])


def running_cost(lab: Lab, folder: Path, minutes: float) -> None:
    heading(f"100 clusters, 5,000 nodes, 150,000 pods, replayed, under `up` for {minutes:g} minutes")
    env = environment(tempfile.mkdtemp(dir=folder))
    with (
        replayed(lab, folder, HUNDRED) as (kubeconfig, _),
        started(env, "up", "--kubeconfig", kubeconfig) as (up, at),
    ):
        began, visitor = time.perf_counter(), Visitor(at, env)
        await_fleet(visitor, HUNDRED)
        show("until every cluster is read and stored", f"{time.perf_counter() - began:.0f} s")
        time.sleep(2 * POLL_SECONDS)
        samples = [so_far(up.pid)]
        for _ in range(30):
            time.sleep(minutes * 2)
            samples.append(so_far(up.pid))
        share = (samples[-1].cpu - samples[0].cpu) / (samples[-1].wall - samples[0].wall)
        judge("share of one core", share, "", most=0.15)
        judge("memory at its highest", max(each.megabytes for each in samples), "MB", most=450)
        show("memory at each sixth of the run", " ".join(f"{each.megabytes:.0f}" for each in samples[::5]) + " MB")
        judge("growth over the second half", 100 * (samples[-1].megabytes / samples[15].megabytes - 1), "%", most=2)
        judge("until a change shows, worst of 20", _change_shows(visitor, kubeconfig), "s", most=POLL_SECONDS + 2)


def answers(lab: Lab, folder: Path, shared: dict[str, str]) -> None:
    """`shared` has the settings for PostgreSQL and Redis."""
    data = Path(tempfile.mkdtemp(dir=folder))
    with started(environment(data), "up", "--demo") as (_, at):
        visitor = Visitor(at, environment(data / "demo"))
        await_fleet(visitor, Shape(clusters=4))
        columns = {"demo": visitor.p95_milliseconds()}

    with replayed(lab, folder, HUNDRED) as (kubeconfig, _):
        for database, settings in (("SQLite", {}), ("PostgreSQL", shared)):
            heading(f"100 clusters with 30 days of history, replayed and being polled, on {database}")
            env = environment(tempfile.mkdtemp(dir=folder), **settings)
            schedwatch("migrate", env=env).check_returncode()
            with ExitStack() as stack:
                if settings:
                    stack.enter_context(started(env, "beat"))
                _, at = stack.enter_context(started(env, "worker" if settings else "up", "--kubeconfig", kubeconfig))
                server, web_at = stack.enter_context(started(env, "web"))
                web = Visitor(web_at, env)
                await_fleet(web, HUNDRED)
                add_history(env)
                columns[f"web, {database}"] = web.p95_milliseconds()
                if not settings:
                    columns["up"] = Visitor(at, env).p95_milliseconds()
                _bulk_answers(web if settings else Visitor(at, env))
                _load(web, server.pid)
    _print_table(columns)


def other_fleets(lab: Lab, folder: Path) -> None:
    for name, shape in OTHERS.items():
        heading(f"Replayed, under `up`: {name}")
        env = environment(tempfile.mkdtemp(dir=folder))
        with (
            replayed(lab, folder, shape) as (kubeconfig, _),
            started(env, "up", "--kubeconfig", kubeconfig) as (up, at),
        ):
            visitor = Visitor(at, env)
            await_fleet(visitor, shape)
            add_history(env)
            before = so_far(up.pid)
            time.sleep(3 * POLL_SECONDS)
            after = so_far(up.pid)
            show(
                "share of one core, and memory",
                f"{(after.cpu - before.cpu) / (after.wall - before.wall):.2f}, {after.megabytes:.0f} MB",
            )
            path, slowest = max(visitor.p95_milliseconds().items(), key=lambda item: item[1])
            judge(f"p95 of the slowest page or list, {path}", slowest, "ms", most=100)
            _bulk_answers(visitor)


def await_fleet(visitor: Visitor, shape: Shape) -> None:
    eventually(lambda: sum(each["state"] != "unknown" for each in visitor.list("clusters")) == shape.clusters, 300, 1)


def add_history(env: dict[str, str], days: int = 30) -> None:
    seconds = subprocess.run(
        [sys.executable, "-m", "benchmarks.history", str(days)], env=env, stdout=subprocess.PIPE, check=True
    )
    show("pruning", f"{float(seconds.stdout):.2f} s")


def _change_shows(visitor: Visitor, kubeconfig: Path) -> float:
    contexts = Catalog([str(kubeconfig)]).read().contexts
    began, waiting = time.perf_counter(), {f"cluster-{number}" for number in range(20)}
    for name in waiting:
        with closing(Client(contexts[name])) as client:
            client.request("POST", "/cordon", body={})
    eventually(lambda: {each["cluster"] for each in visitor.list("nodes", cordoned="true")} == waiting, 120, 0.25)
    return time.perf_counter() - began


def _bulk_answers(visitor: Visitor) -> None:
    show("CSV of every node", f"{visitor.seconds('nodes/?format=csv'):.2f} s")
    show("CSV of the whole history", f"{visitor.seconds('history/?format=csv'):.2f} s")
    manifest = yaml.safe_dump(m.statefulset("db", replicas=20, templates=(), requests={"cpu": "2"}))
    began = time.perf_counter()
    results = visitor.send("POST", "fit/", {"manifest": manifest})["results"]
    answered = sum(each["fit"] is not None for each in results)
    judge(
        f"fit through the API ({answered} of {len(results)} clusters answered)",
        time.perf_counter() - began,
        "s",
        most=1,
    )


def _load(web: Visitor, pid: int) -> None:
    ages = []

    def note_oldest_data() -> None:
        now = datetime.now(UTC)
        ages.append(
            max((now - datetime.fromisoformat(each["observed_at"])).total_seconds() for each in web.list("clusters"))
        )

    before = so_far(pid)
    errors, late = web.under_load(60, note_oldest_data)
    cpu = so_far(pid).cpu - before.cpu
    judge(f"20 people and 50 API requests a second: errors in {errors + len(late):,}", errors, "", most=0)
    show("p95 of those requests", f"{1000 * p95(late):.0f} ms")
    show("the CPU that `web` spent on each", f"{1000 * cpu / len(late):.1f} ms")
    judge("the oldest data meanwhile", max(ages), "s", most=POLL_SECONDS + 2)


def _print_table(columns: dict[str, dict[str, float]]) -> None:
    heading("p95 of each page and list, in ms")
    show("", " ".join(f"{name:>16}" for name in columns))
    demo = columns["demo"]
    for path in demo:
        show(path, " ".join(f"{column[path]:16.0f}" for column in columns.values()))
    for name, column in columns.items():
        if name != "demo":
            judge(f"{name}: the slowest", max(column.values()), "ms", most=100)
            ratios = sorted(((column[path] / demo[path], path) for path in demo), reverse=True)
            for ratio, path in [each for each in ratios if each[0] > 2] or ratios[:1]:
                judge(f"{name}: over the demo's, {path}", ratio, "x", most=2)
