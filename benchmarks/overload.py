"""Clients that keep asking the largest fit question, and whether polls and the deploy gate notice."""

import json
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import Any

import requests
import yaml

from benchmarks.fit import manifest
from benchmarks.fleet import await_fleet, started
from benchmarks.measuring import heading, judge, p95, show, so_far
from benchmarks.replay import Shape, replayed
from benchmarks.visiting import GATE, Visitor
from scheduling.manifests.sources import MAX_SERVER_BYTES
from scheduling.manifests.workloads import MAX_REPLICAS, MAX_WORKLOADS
from tests.support.lab import Lab
from tests.support.product import environment, schedwatch
from tests.support.waiting import eventually

FLEET = Shape(clusters=100, failing=1)  # The first cluster's taint timer runs.
CLIENTS, USERS = 24, 3


def manifests() -> dict[str, str]:
    """At the limits for workloads, replicas and rules. The time goes into placing one and reading the other."""
    replicas = MAX_REPLICAS // MAX_WORKLOADS
    text = yaml.safe_dump_all(manifest(app, replicas, "10m", apart=True, spread=True) for app in range(MAX_WORKLOADS))
    padded = f"{text}---\nkind: Padding\nvalues: [{'1,' * ((MAX_SERVER_BYTES - len(text)) // 2 - 20)}]\n"
    return {"100 workloads of 100 replicas": text, "The same, padded to 16 MiB": padded}


def measure(lab: Lab, folder: Path, seconds: float, shared: dict[str, str]) -> None:
    """`shared` has the settings for PostgreSQL and Redis."""
    for name, settings in (("`up`", {}), ("`web`, `worker` and `beat`", shared)):
        heading(f"{CLIENTS} clients send the largest manifest to 100 replayed clusters for {seconds:g} s, under {name}")
        env = environment(tempfile.mkdtemp(dir=folder), **settings)
        schedwatch("migrate", env=env).check_returncode()
        with replayed(lab, folder, FLEET) as (kubeconfig, _), ExitStack() as stack:
            commands: list[list[Any]] = [["beat"], ["worker", "--kubeconfig", kubeconfig], ["web"]]
            running = [
                stack.enter_context(started(env, *command))
                for command in (commands if settings else [["up", "--kubeconfig", kubeconfig]])
            ]
            visitor = Visitor(running[-1][1], env)
            visitor.set_policy(taint_after_seconds=3600)
            await_fleet(visitor, FLEET)
            eventually(lambda visitor=visitor: visitor.cluster("cluster-0")["taint_due_at"], 60, 1)
            tokens = [schedwatch("token", f"user-{n}", env=env).stdout.strip() for n in range(USERS)]
            for what, text in manifests().items():
                show(f"{what}:", "")
                _overload(visitor, text, tokens, [child.pid for child, _ in running], seconds)


def _overload(visitor: Visitor, text: str, tokens: list[str], pids: list[int], seconds: float) -> None:
    def megabytes() -> float:
        return sum(so_far(pid).megabytes for pid in pids)

    body, stop = json.dumps({"manifest": text}).encode(), threading.Event()
    timer, memory = visitor.cluster("cluster-0")["taint_due_at"], [megabytes()]
    gate, ages, unknown, timers = [], [], set(), {timer}
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(_keep_asking, visitor.url, tokens[n % USERS], body, stop) for n in range(CLIENTS)]
        try:
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                gate.append(visitor.seconds(GATE))
                clusters, now = visitor.list("clusters"), datetime.now(UTC)
                ages += [(now - datetime.fromisoformat(each["observed_at"])).total_seconds() for each in clusters]
                unknown |= {each["name"] for each in clusters if each["state"] == "unknown"}
                timers |= {each["taint_due_at"] for each in clusters if each["name"] == "cluster-0"}
                memory.append(megabytes())
                time.sleep(0.25)
        finally:
            stop.set()
    by_status = defaultdict(list)
    for status, took in (each for client in clients for each in client.result()):
        by_status[status].append(took)

    judge("clusters that turned unknown", len(unknown), "", most=0)
    judge("restarts of the taint timer", len(timers) - 1, "", most=0)
    judge(f"the deploy gate, slowest of {len(gate)}", max(gate), "s", most=1)
    show("its p95", f"{p95(gate):.2f} s")
    show("the oldest data meanwhile", f"{max(ages):.1f} s")
    peaks = f"{max(memory[: len(memory) // 2]):.0f}, {max(memory[len(memory) // 2 :]):.0f}"
    show("memory before, then at its highest in each half", f"{memory[0]:.0f}, {peaks} MB")
    judge("memory at its highest, over that before", max(memory) - memory[0], "MB", most=400)
    for status, times in sorted(by_status.items()):
        show(
            f"answers with status {status}", f"{len(times):,}: median {median(times):.2f} s, slowest {max(times):.2f} s"
        )
    failed = sum(len(times) for status, times in by_status.items() if status not in (200, 429, 503))
    judge("answers other than 200, 429 and 503", failed, "", most=0)
    results = visitor.send("POST", "fit/", {"cpu": "100m"})["results"]
    judge("clusters that answer a small question afterwards", sum(bool(each["fit"]) for each in results), "", least=100)


def _keep_asking(url: str, token: str, body: bytes, stop: threading.Event) -> list[tuple[int, float]]:
    """It ignores Retry-After. Returns each answer's status, or 0 for none, and how long it took."""
    answers = []
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    with requests.Session() as session:
        while not stop.is_set():
            began = time.perf_counter()
            try:
                status = session.post(f"{url}/api/v1/fit/", body, headers=headers, timeout=60).status_code
            except requests.RequestException:
                status = 0
            answers.append((status, time.perf_counter() - began))
    return answers
