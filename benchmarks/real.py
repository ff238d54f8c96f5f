"""Schedwatch and its peers, in turns, on one real API server with 500 nodes and 15,000 pods."""

import itertools
import json
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import peers
from benchmarks.driven import Figures, driven_worker
from benchmarks.measuring import Cost, heading, judge, median, run, show
from dashboard.demo import manifests as m
from dashboard.demo.plane import ControlPlane
from tests.support.fill import fill, typical_pod
from tests.support.lab import Lab
from tests.support.product import SCHEDWATCH, environment

NODES, PODS = 500, 15_000


def measure(lab: Lab, folder: Path, repeats: int) -> None:
    heading(f"First read of {NODES} nodes and {PODS:,} pods on a real API server (median of {repeats})")
    plane = lab.plane("large")
    empty_scheduler = peers.kube_scheduler(plane)
    fill(plane, nodes=NODES, pods=PODS)
    kubeconfig = lab.kubeconfig(folder / "large.kubeconfig", [plane])
    (folder / "pod.json").write_text(json.dumps(m.pod("new", requests={"cpu": "1"})))
    reads: list[Figures] = []

    def command(*arguments: str | Path) -> Callable[[], Cost]:
        return lambda: run([SCHEDWATCH, *arguments, "--kubeconfig", kubeconfig], environment(folder))

    def in_worker() -> Cost:
        with driven_worker(kubeconfig, environment(tempfile.mkdtemp(dir=folder))) as ask:
            reads.append(ask("read"))
        return Cost(*(reads[-1][name] for name in ("wall", "cpu", "megabytes")))

    readers = {
        "curl, the floor": lambda: peers.curl(plane),
        "Schedwatch, in a running worker": in_worker,
        "schedwatch report": command("report"),
        "schedwatch report --json": command("report", "--json"),
        "schedwatch fit": command("fit", folder / "pod.json"),
        "kube-scheduler, until synced": lambda: peers.kube_scheduler(plane),
        "kubectl get pods -A": lambda: peers.kubectl(kubeconfig),
        "kubernetes client with models": lambda: peers.python_client(kubeconfig),
        "kube-resource-report": lambda: peers.kube_resource_report(kubeconfig),
    }
    rounds = [[reader() for reader in readers.values()] for _ in range(repeats)]
    costs = [median(each) for each in zip(*rounds, strict=True)]
    for name, cost in zip(readers, costs, strict=True):
        show(name, cost)
    floor, worker, report, _, fit, scheduler, kubectl, _, resource_report = costs
    judge("report: as fast as kubectl", kubectl.wall / report.wall, "x", least=4)
    judge("report: as fast as kube-resource-report", resource_report.wall / report.wall, "x", least=8)
    judge("report: kubectl's memory over ours", kubectl.megabytes / report.megabytes, "x", least=8)
    judge("fit: time over the floor's", fit.wall / floor.wall, "x", most=1.3)
    judge("worker: time over the floor's", worker.wall / floor.wall, "x", most=1.1)
    judge("worker: CPU over kube-scheduler's", worker.cpu / scheduler.cpu, "x", most=0.5)
    pods = reads[0]["pods"]
    ours = statistics.median(read["grown"] for read in reads) * 1000 / pods
    theirs = (scheduler.megabytes - empty_scheduler.megabytes) * 1000 / pods
    show("growth of the process for each pod", f"{ours:.2f} KB; kube-scheduler {theirs:.1f} KB")
    judge("memory for each pod: kube-scheduler's over ours", theirs / ours, "x", least=10)


def later_polls(lab: Lab, folder: Path, repeats: int, new_database: Callable[[], str]) -> None:
    plane = lab.plane("large")
    fill(plane, nodes=NODES, pods=PODS)
    kubeconfig = lab.kubeconfig(folder / "large.kubeconfig", [plane])
    numbers = itertools.count(PODS)
    for database, settings in (("SQLite", {}), ("PostgreSQL", {"DATABASE_URL": new_database()})):
        heading(f"Later polls of {NODES} nodes and {PODS:,} pods on a real API server, on {database}")
        with driven_worker(kubeconfig, environment(tempfile.mkdtemp(dir=folder), **settings)) as ask:
            _later_polls(plane, ask, numbers, repeats)


def _later_polls(
    plane: ControlPlane, ask: Callable[..., Figures], numbers: "itertools.count[int]", repeats: int
) -> None:
    read, stored = ask("read"), ask("poll")
    first = read["cpu"] + stored["cpu"]
    show("first read, then storing it", f"{read['cpu']:.2f} + {stored['cpu']:.2f} s CPU")
    running = plane.api.items("/api/v1/pods?fieldSelector=status.phase=Running")[::10]
    plane.audit.forget()
    polls, surplus = [], 0
    for _ in range(repeats):
        # Half leave and half arrive. An arrival is two changes, since its status is written apart.
        leaving = [running.pop() for _ in range(PODS // 200)]
        arriving = [typical_pod(next(numbers), nodes=NODES) for _ in leaving]
        for old, new in zip(leaving, arriving, strict=True):
            plane.api.delete(old)
            plane.api.create(new | {"status": new["status"] | {"phase": "Running"}})
        polls.append(ask("poll", 3 * len(leaving)))
        surplus += abs(polls[-1]["node_rows"] - len({pod["spec"]["nodeName"] for pod in leaving + arriving}))
    cpu = statistics.median(poll["cpu"] for poll in polls)
    show("a poll with 1% of pods changed, events and writes included", f"{cpu * 1000:.0f} ms CPU")
    judge("the first read's CPU, with storing it, over that", first / cpu, "x", least=20)
    judge("node rows written, less the nodes that changed", surplus, "", most=0)

    for number in range(NODES):
        plane.api.set_status(m.node(f"node-{number}"), m.node_status(True))
    judge(f"node rows written after {NODES} heartbeats", ask("poll", NODES)["node_rows"], "", most=0)
    lists = [each for each in plane.requests() if each.verb == "list" and each.path.endswith(("/pods", "/nodes"))]
    judge("lists of pods or nodes after the first", len(lists), "", most=0)
