"""What a poll costs while 10,000 of Kueue's Workloads wait."""

import sqlite3
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks.driven import driven_worker
from benchmarks.measuring import heading, judge, show
from dashboard.demo import crds, kueue
from dashboard.demo import manifests as m
from dashboard.demo.api import Json
from tests.support.lab import Lab
from tests.support.product import environment
from tests.support.waiting import eventually

WORKLOADS = 10_000
QUEUES = 20


def _waiting(index: int) -> Json:
    """No two ask for the same, which is the costliest case."""
    requests = {"cpu": "4", "memory": f"{8000 + index}Mi", m.GPU: str(1 + index % 8)}
    container = m.container("train", requests, env=[{"name": f"VAR_{n}", "value": "x" * 40} for n in range(20)])
    job = kueue.job(f"train-{index}", f"team-{index % QUEUES}", 1 + index % 5, {}, containers=[container])
    job["metadata"]["uid"] = f"uid-{index}"
    return kueue.workload_of(job, {})


def measure(lab: Lab, folder: Path, repeats: int) -> None:
    heading(f"{WORKLOADS:,} Workloads wait in {QUEUES} ClusterQueues of one cohort")
    plane = lab.plane("queues")
    api = plane.api
    plane.install_crds(*crds.KUEUE)
    api.create(m.node("only"))
    flavors = ("a100", "h100")
    for name in flavors:
        api.create(kueue.flavor(name, nodeLabels={"model": name}))
    for index in range(QUEUES):
        quotas = {name: {"cpu": 64, "memory": "512Gi", m.GPU: 1} for name in flavors}
        api.create(kueue.cluster_queue(f"team-{index}", quotas, cohortName="all"))
        api.create(kueue.local_queue(f"team-{index}"))
    for name in flavors:
        holder = kueue.job(name, "team-0", QUEUES, {m.GPU: "1"})
        holder["metadata"]["uid"] = name
        api.create(kueue.workload_of(holder, kueue.admitted("team-0", name, {m.GPU: str(QUEUES)})))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda index: api.create(_waiting(index))["kind"], range(WORKLOADS)))

    kubeconfig = lab.kubeconfig(folder / "kubeconfig", [plane])
    data = Path(tempfile.mkdtemp(dir=folder))
    with driven_worker(kubeconfig, environment(data)) as ask:
        ask("read")

        def waiting() -> int:
            ask("poll")
            with closing(sqlite3.connect(next(data.glob("*.sqlite3")))) as database:
                return database.execute("SELECT SUM(waiting) FROM scheduling_queue").fetchone()[0] or 0

        eventually(lambda: waiting() == WORKLOADS, 600)  # The first poll does not wait long for optional kinds.
        show("the worker's memory has grown by", f"{ask('poll')['grown']:7.0f} MB")
        judge("a poll after no change", statistics.median(ask("poll")["cpu"] for _ in range(repeats)), "s", most=0.3)
        costs = []
        for turn in range(repeats):
            for index in range(turn * QUEUES, (turn + 1) * QUEUES):
                api.delete(_waiting(index))
            costs.append(ask("poll", QUEUES)["cpu"])
        assert waiting() == WORKLOADS - repeats * QUEUES
        judge("a poll after every line has moved up", statistics.median(costs), "s", most=0.3)
