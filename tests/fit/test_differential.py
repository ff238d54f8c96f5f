"""Our filters against the real kube-scheduler. For a longer run, set FIT_SEEDS to a number of clusters."""

import json
import os
import random
from collections import Counter

import pytest

from dashboard.demo import manifests as make
from dashboard.demo.plane import write_kubeconfig
from scheduling.kube.config.kubeconfig import Catalog
from scheduling.kube.reading import read_once
from scheduling.manifests.workloads import read_request
from scheduling.rules.usage import compute_usage
from scheduling.simulator.admission import admit
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.diagnosis import funnel
from scheduling.simulator.podset import pod_set_of
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.queries.pending import explain_pending
from scheduling.simulator.request import FitRequest
from scheduling.simulator.results import Cause
from scheduling.simulator.state.cluster import ClusterState
from tests.fit.oracle import FRAGMENTS, asking_the_scheduler, removed_by_filter, scheduled
from tests.fit.random_clusters import HOST, REQUIRED, ZONE, RandomCluster
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

USUAL_SEEDS = 6
SEEDS = int(os.environ.get("FIT_SEEDS", USUAL_SEEDS))
PODS_PER_CLUSTER = 150
REPLICAS = 5


def build(cluster, seed):
    scene = RandomCluster(seed)
    for manifest in scene.objects():
        stored = cluster.api.create(manifest)
        if manifest["kind"] == "Pod" and scene.chance(0.12):
            cluster.api.delete(stored, grace_seconds=3600)
    return scene


def usage_of(cluster, folder):
    """Through the product's own read path."""
    kubeconfig = write_kubeconfig(folder / "kubeconfig", [cluster])
    sight = read_once(Catalog([str(kubeconfig)]).read().contexts[cluster.name])
    assert (sight.problem, sight.unread, sight.snapshot.unreadable) == ("", {}, ())
    return compute_usage(sight.snapshot)


def workload_of(manifest):
    return read_request(json.dumps(manifest).encode()).pod_sets[0]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_same_nodes_pass(cluster, tmp_path, seed):
    scene = build(cluster, seed)
    manifests = {f"pod-{number}": scene.pod(f"pod-{number}") for number in range(PODS_PER_CLUSTER)}
    for manifest in manifests.values():
        cluster.api.create(manifest)
    with asking_the_scheduler(cluster, tmp_path) as oracle:
        verdicts = oracle.verdicts(manifests)
    cluster_usage = usage_of(cluster, tmp_path)
    causes = {name: group.cause for group in explain_pending(cluster_usage) for name in group.pods}

    decisive = set()
    for pod in cluster_usage.unbound:
        passing, message = verdicts[pod.name]
        about = f"{message}\n{json.dumps(manifests[pod.name])}"
        cycle = SchedulingCycle(ClusterState(cluster_usage), pod_set_of(pod))
        assert list(cycle.state.nodes.names(cycle.passing)) == passing, about
        usable = [name for name in passing if not cluster_usage.nodes[name].failure]
        assert list(fit(cluster_usage, FitRequest((workload_of(manifests[pod.name]),))).nodes) == usable, about
        # The oracle refuses every pod. Only where it was the one to do so may we fail to find a cause.
        assert (causes[pod.name] is Cause.UNKNOWN) == bool(passing), about

        # The scheduler skips its filters for a pod with a bad claim, and for nodes that a pod's pin rules out.
        if not cycle.rejection and "node(s)" in message and "plugin(s)" not in message:
            ours = {step.filter: step.removed for step in funnel(cycle) if step.filter in FRAGMENTS.values()}
            assert ours == removed_by_filter(message), about
        decisive |= {each.cause for each in cycle.filters if cycle.passing_all_but([each]) & each.blocked}

    assert len(cluster_usage.unbound) == PODS_PER_CLUSTER
    if seed < USUAL_SEEDS:
        assert len(decisive) == 8, "each filter must be some node's only obstacle, or agreement proves little"


@pytest.mark.parametrize("seed", range(1000, 1000 + max(1, SEEDS // 4)))
def test_the_same_nodes_pass_after_each_replica(cluster, tmp_path, seed):
    scene = build(cluster, seed)
    state = ClusterState(usage_of(cluster, tmp_path))
    placed = 0
    with asking_the_scheduler(cluster, tmp_path, pick=random.Random(seed).choice) as oracle:
        for number in range(25):
            manifest = scene.pod("template", volumes=False)
            workload = workload_of(manifest)
            cycle = SchedulingCycle(state, admit(state, workload))
            names = [f"pod-{number}-{replica}" for replica in range(REPLICAS)]
            stored = [cluster.api.create(manifest | {"metadata": manifest["metadata"] | {"name": n}}) for n in names]
            verdicts = oracle.verdicts(names)
            # In the order in which the scheduler took them. Once one is refused, the rest are too.
            for name in [*(name for name in oracle.picked if name in names), *(set(names) - oracle.picked.keys())]:
                assert list(state.nodes.names(cycle.passing)) == verdicts[name][0], json.dumps(manifest)
                if name in oracle.picked:
                    cycle.reserve(state.nodes.positions[oracle.picked[name]])
            cycle.bind()
            placed += cycle.placed
            for pod in stored:
                if pod["metadata"]["name"] not in oracle.picked:
                    cluster.api.delete(pod)
    assert placed >= 10


def test_as_many_replicas_fit_as_an_untouched_scheduler_binds(cluster, tmp_path):
    for number, zone in enumerate("aaabbc"):
        cluster.api.create(make.node(f"node-{number}", cpu="4", gpus=3 if zone == "c" else 0, labels={ZONE: zone}))

    def own(name, key):
        return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": name}}}

    specs = {
        "apart": {"affinity": {"podAntiAffinity": {REQUIRED: [own("apart", ZONE)]}}},
        "hosts": {"affinity": {"podAntiAffinity": {REQUIRED: [own("hosts", HOST)]}}},
        "ports": {"hostNetwork": True, "containers": [make.container(ports=[{"containerPort": 80}])]},
        "gpus": {"requests": {make.GPU: "1"}},
        "spread": {
            "requests": {"cpu": "2"},
            "topologySpreadConstraints": [own("spread", ZONE) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
        },
    }
    templates = {name: make.pod(name, labels={"app": name}, **spec) for name, spec in specs.items()}
    replica_sets = [
        make.manifest("apps/v1", "ReplicaSet", name, spec={"replicas": 10, "template": template})
        for name, template in templates.items()
    ]
    answer = fit(usage_of(cluster, tmp_path), read_request(json.dumps(replica_sets).encode()))

    cluster.start_scheduler()
    for name, spec in specs.items():
        for replica in range(10):
            cluster.api.create(make.pod(f"{name}-{replica}", labels={"app": name}, **spec))
    pods = eventually(lambda: all(map(scheduled, pods := cluster.api.items("/api/v1/pods"))) and pods)

    bound = Counter(f"ReplicaSet/{pod['metadata']['labels']['app']}" for pod in pods if pod["spec"].get("nodeName"))
    assert {line.workload: line.replicas for line in answer.workloads} == bound
    assert [bound[line.workload] for line in answer.workloads] == [3, 6, 6, 3, 8]
