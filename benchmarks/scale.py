"""Many small clusters in one process, with few open files or little CPU."""

import json
import os
import signal
import sqlite3
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import psutil

from benchmarks.fleet import started, under_ulimit
from benchmarks.measuring import Cost, heading, judge, p95, show, so_far
from benchmarks.replay import POLL_SECONDS, Shape, replayed
from benchmarks.visiting import GATE, Visitor
from scheduling.rules.timers import stale_after
from tests.support.lab import Lab
from tests.support.product import SCHEDWATCH, environment, schedwatch
from tests.support.waiting import eventually

STALE_SECONDS = stale_after(POLL_SECONDS).total_seconds()
_PATIENCE_SECONDS = 180
_QUOTA_PERIOD_SECONDS = 0.1  # As for a container's CPU limit.


@dataclass(frozen=True)
class _Started:
    """`up`, once it has judged every cluster."""

    process: psutil.Process
    env: dict[str, str]
    url: str
    server_port: int
    cost: Cost
    threads: int


def thousand(lab: Lab, folder: Path, clusters: int, nodes: int) -> None:
    few = clusters // 10
    with _up(lab, folder, Shape(clusters=few, nodes=nodes)) as tenth:
        pass
    with _up(lab, folder, Shape(clusters=clusters, nodes=nodes)) as whole:
        _running(whole, clusters)
    heading(f"From {few:,} to {clusters:,} clusters, once all are judged")
    judge("threads for each further cluster", (whole.threads - tenth.threads) / (clusters - few), "", most=0.01)
    grown = whole.cost.megabytes - tenth.cost.megabytes
    judge("memory for each further cluster", grown / (clusters - few), "MB", most=0.6)
    judge("CPU to start", whole.cost.cpu / tenth.cost.cpu, "x", most=11)
    judge("memory", whole.cost.megabytes / tenth.cost.megabytes, "x", most=11)


@contextmanager
def _up(lab: Lab, folder: Path, shape: Shape) -> Iterator[_Started]:
    heading(f"`up` with {shape.clusters:,} replayed clusters of {shape.nodes} nodes, under `ulimit -Sn 1024`")
    env = _migrated(folder)
    with replayed(lab, folder, shape) as (kubeconfig, server):
        began = time.perf_counter()
        with started(env, "up", "--kubeconfig", kubeconfig, ulimit="-Sn 1024") as (up, url):
            eventually(lambda: _judged(env) == shape.clusters, 300, 0.25)
            cost, process = so_far(up.pid), psutil.Process(up.pid)
            judge("until all are judged, from the command's start", cost.wall - began, "s", most=60)
            threads = process.num_threads()
            show("CPU until then, memory and threads", f"{cost.cpu:.1f} s, {cost.megabytes:.0f} MB, {threads}")
            yield _Started(process, env, url, int(server.rpartition(":")[2]), cost, threads)


def _running(up: _Started, count: int) -> None:
    visitor = Visitor(up.url, up.env)
    before = so_far(up.process.pid)
    time.sleep(4 * POLL_SECONDS)  # Each cluster's discovery and its watches on nodes and pods are renewed in that time.
    after = so_far(up.process.pid)
    judge("share of one core", (after.cpu - before.cpu) / (after.wall - before.wall), "", most=0.5)
    paths = {"Fleet": "", "the deploy gate": GATE, "the gate for one cluster": "api/v1/clusters/?cluster=cluster-1"}
    for what, taken in zip(paths, visitor.milliseconds_for(POLL_SECONDS, list(paths.values())), strict=True):
        judge(f"p95 of {what} (median {median(taken):.0f})", p95(taken), "ms", most=150)
    clusters = visitor.list("clusters", limit=1000)
    judge("clusters that are not ready", count - sum(each["state"] == "ready" for each in clusters), "", most=0)
    show("the oldest data", f"{max(_age(each['observed_at']) for each in clusters):.1f} s")
    highest = max(each.megabytes for each in (up.cost, after, so_far(up.process.pid)))
    judge("memory at its highest", highest, "MB", most=700)
    connections = sum(each.raddr[1:] == (up.server_port,) for each in up.process.net_connections())
    judge("connections for each cluster", connections / count, "", most=2)


def report(lab: Lab, folder: Path, clusters: int, nodes: int) -> None:
    heading(f"`report` on {clusters:,} replayed contexts of {nodes} nodes, under `ulimit -n 256`")
    shape = Shape(clusters=clusters, nodes=nodes, failing=clusters // 100)
    with replayed(lab, folder, shape) as (kubeconfig, _):
        command = under_ulimit("-n 256", SCHEDWATCH, "report", "--json", "--kubeconfig", kubeconfig)
        began = time.perf_counter()
        printed = subprocess.run(command, env=environment(folder), stdout=subprocess.PIPE, check=True, timeout=300)
        show("time", f"{time.perf_counter() - began:.1f} s")
    found = {each["name"]: (each["state"], each.get("node_count")) for each in json.loads(printed.stdout)["clusters"]}
    expected = {f"cluster-{n}": ("not_ready" if n < shape.failing else "ready", nodes) for n in range(clusters)}
    show("states", dict(Counter(state for state, _ in found.values())))
    judge("clusters with a wrong state or count of nodes", len(expected.items() - found.items()), "", most=0)


def starved(lab: Lab, folder: Path, share: float, seconds: float) -> None:
    shape, env = Shape(clusters=100), _migrated(folder)
    heading(f"`up` with 100 replayed clusters of {shape.nodes} nodes, given {share:.2f} of a core from its start")
    with (
        replayed(lab, folder, shape) as (kubeconfig, _),
        started(env, "up", "--kubeconfig", kubeconfig) as (up, at),
        _cpu_limit(up.pid, share),
    ):
        before, visitor = so_far(up.pid), Visitor(at, env)
        pages, behind, old_and_green, unknown, ages = [], 0, 0, [], []
        all_judged_at = None
        while all_judged_at is None or time.perf_counter() < all_judged_at + seconds:
            began = time.perf_counter()
            if all_judged_at is None and began - before.wall > _PATIENCE_SECONDS:
                break
            page = visitor.session.get(at, timeout=60)
            page.raise_for_status()
            pages.append(time.perf_counter() - began)
            behind += "Schedwatch is behind" in page.text
            asked_at = datetime.now(UTC)
            clusters = visitor.list("clusters")
            green = [each for each in clusters if each["state"] == "ready"]
            old_and_green += sum(_age(each["observed_at"], asked_at) > STALE_SECONDS for each in green)
            if all_judged_at is None and _judged(env) == shape.clusters:
                all_judged_at = time.perf_counter()
            elif all_judged_at:
                unknown.append(shape.clusters - len(green))
                ages.append(max(_age(each["observed_at"], asked_at) for each in clusters))
            time.sleep(5)  # As a page refreshes.
        after = so_far(up.pid)
        show("share of one core that it used", f"{(after.cpu - before.cpu) / (after.wall - before.wall):.2f}")
        judge(f"clusters that were not read within {_PATIENCE_SECONDS} s", shape.clusters - _judged(env), "", most=0)
        if all_judged_at and ages:
            show("until all are judged", f"{all_judged_at - before.wall:.0f} s")
            show(f"clusters that were unknown in the next {seconds:g} s, at most", max(unknown))
            show("the oldest data meanwhile", f"{max(ages):.0f} s")
        show("Fleet, median and slowest", f"{median(pages):.2f} and {max(pages):.2f} s")
        show("pages that said that we are behind", f"{behind} of {len(pages)}")
        judge("stale verdicts shown as ready", old_and_green, "", most=0)
        judge('"database is locked" in the log', up.output().count("database is locked"), "", most=0)


@contextmanager
def _cpu_limit(pid: int, share: float) -> Iterator[None]:
    """Stops the process whenever it has used its quota for the period, as a cgroup would, and needs no privilege."""
    done, process = threading.Event(), psutil.Process(pid)

    def throttle() -> None:
        began, used = time.perf_counter(), sum(process.cpu_times()[:2])
        while not done.wait(0.005):
            now, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
            if (debt := (cpu - used) / share - (now - began)) > 0:
                os.kill(pid, signal.SIGSTOP)
                time.sleep(debt + _QUOTA_PERIOD_SECONDS)
                os.kill(pid, signal.SIGCONT)
            elif debt < -_QUOTA_PERIOD_SECONDS:  # Quota that is not used is lost.
                began, used = now - _QUOTA_PERIOD_SECONDS, cpu

    thread = threading.Thread(target=throttle)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _migrated(folder: Path) -> dict[str, str]:
    env = environment(tempfile.mkdtemp(dir=folder))
    schedwatch("migrate", env=env).check_returncode()
    return env


def _judged(env: dict[str, str]) -> int:
    """From the database, since asking `up` would add to the CPU that is being measured."""
    with closing(sqlite3.connect(Path(env["SCHEDWATCH_DATA_DIR"], "schedwatch.sqlite3"))) as database:
        return database.execute("SELECT count(*) FROM scheduling_cluster WHERE observed_at IS NOT NULL").fetchone()[0]


def _age(moment: str, now: datetime | None = None) -> float:
    return ((now or datetime.now(UTC)) - datetime.fromisoformat(moment)).total_seconds()
