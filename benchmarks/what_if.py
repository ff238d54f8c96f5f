"""How long what-if takes on the cluster of the `fit` part. Adding up its usage is not timed, as a worker has that."""

import gc
import time
from collections import Counter
from functools import partial

from msgspec.structs import replace

from benchmarks.fit import NODES, ZONE, cluster, seconds
from benchmarks.measuring import heading, judge, show
from dashboard.cli import GC_THRESHOLD
from scheduling.kinds.common.podspec import LabelSelector
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.pod_disruption_budget import DisruptionBudget
from scheduling.rules.usage import ClusterUsage, compute_usage
from scheduling.simulator.queries.standing import standing
from scheduling.simulator.queries.what_if import what_if
from scheduling.simulator.what_if.question import Question

POOL, POOL_SIZE = "node.kubernetes.io/pool", 50
CLUSTERS, REFRESH_SECONDS = 100, 60


def with_budgets(snapshot: Snapshot, growth: float = 1) -> ClusterUsage:
    """In pools of 50. As it comes it is too full to lose a zone, and with half as much cpu again it is not."""
    nodes = {
        name: replace(
            node,
            labels=node.labels | {POOL: f"pool-{number // POOL_SIZE}"},
            allocatable=node.allocatable | {"cpu": int(node.allocatable["cpu"] * growth)},
        )
        for number, (name, node) in enumerate(snapshot.nodes.items())
    }
    budgets = {
        f"{namespace}/{app}": DisruptionBudget(
            namespace=namespace, name=app, selector=LabelSelector({"app": app}), max_unavailable=1, expected_pods=count
        )
        for (namespace, app), count in Counter((p.namespace, p.labels["app"]) for p in snapshot.pods.values()).items()
    }
    return compute_usage(Snapshot(nodes, snapshot.pods, disruption_budgets=budgets))


def measure(size: int = NODES, clusters: int = CLUSTERS) -> None:
    heading(f"What-if on {size:,} nodes, in CPU time")
    gc.set_threshold(GC_THRESHOLD)  # As in every process of the product.
    snapshot = cluster(size)
    for load, growth in (("roomy", 1.5), ("full", 1)):
        cluster_usage = with_budgets(snapshot, growth)
        for what, question, most in (
            ("lose a zone", Question(selector=f"{ZONE}=zone-0", lose=True), 3),
            ("drain a zone", Question(selector=f"{ZONE}=zone-0"), 3),
            ("drain a pool", Question(selector=f"{POOL}=pool-0"), 0.3),
        ):
            judge(f"{load}: {what}", seconds(partial(what_if, cluster_usage, question)), "s", most=most)
            show("  answer", what_if(cluster_usage, question).summary)
        show(f"{load}: both standing answers", f"{seconds(partial(standing, cluster_usage)):.2f} s")
    # Too full to prove a yes and too empty to prove a no, so that the trials need the scores.
    tight, question = with_budgets(snapshot, 1.2), Question(selector=f"{ZONE}=zone-0", lose=True)
    began = time.process_time()
    summary = what_if(tight, question).summary
    judge("tight: lose a zone, once", time.process_time() - began, "s", most=3)
    show("  answer", summary)
    # Every second one would not survive a zone.
    fleet = [with_budgets(cluster(POOL_SIZE, seed), 1 + seed % 2 / 2) for seed in range(clusters)]
    cpu = seconds(lambda: [standing(each) for each in fleet])
    what = f"standing answers of {clusters} clusters of {POOL_SIZE} nodes, every {REFRESH_SECONDS} s"
    judge(what, 100 * cpu / REFRESH_SECONDS, "% of a core", most=5)
