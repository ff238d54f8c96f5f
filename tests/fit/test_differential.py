"""Filters, scores and preemption against the real kube-scheduler. For a longer run, set FIT_SEEDS to a number."""

import json
import os
import random
from collections import Counter
from functools import partial

import pytest

from dashboard.demo import manifests as make
from dashboard.demo.plane import write_kubeconfig
from scheduling.kube.config.kubeconfig import Catalog
from scheduling.rules.usage import compute_usage
from scheduling.simulator.admission.steps import admit
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.diagnosis import funnel
from scheduling.simulator.podset import pod_set_of
from scheduling.simulator.preemption import Preemption, may_preempt
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.queries.pending import explain_pending
from scheduling.simulator.request import FitRequest
from scheduling.simulator.results import Cause
from scheduling.simulator.scheduler import Scheduler
from scheduling.simulator.scoring import NodeResources, Scoring
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import members
from tests.fit.oracle import FRAGMENTS, asking_the_scheduler, removed_by_filter, scheduled
from tests.fit.random_clusters import HOST, REQUIRED, ZONE, ClusterWithPreferences, ClusterWithPriorities, RandomCluster
from tests.support.reading import read_once, read_request
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

USUAL_SEEDS = 6
SEEDS = int(os.environ.get("FIT_SEEDS", USUAL_SEEDS))
PODS_PER_CLUSTER = 150
REPLICAS = 5


def build(cluster, seed, kind=RandomCluster):
    scene = kind(seed)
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


def template_of(pod):
    return {"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]}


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
    with asking_the_scheduler(cluster, tmp_path, pick=partial(random.Random(seed).sample, k=1)) as oracle:
        for number in range(25):
            manifest = scene.pod("template", volumes=False)
            workload = workload_of(manifest)
            cycle = SchedulingCycle(state, admit(state, workload).pod_set)
            names = [f"pod-{number}-{replica}" for replica in range(REPLICAS)]
            stored = [cluster.api.create(manifest | {"metadata": manifest["metadata"] | {"name": n}}) for n in names]
            verdicts = oracle.verdicts(names)
            # In the order in which the scheduler took them. Once one is refused, the rest are too.
            for name in [*(name for name in oracle.picked if name in names), *(set(names) - oracle.picked.keys())]:
                assert list(state.nodes.names(cycle.passing)) == verdicts[name][0], json.dumps(manifest)
                if name in oracle.picked:
                    cycle.reserve(state.nodes.positions[oracle.picked[name][0]])
            cycle.bind()
            placed += cycle.placed
            for pod in stored:
                if pod["metadata"]["name"] not in oracle.picked:
                    cluster.api.delete(pod)
    assert placed >= 10


@pytest.mark.parametrize("seed", range(2000, 2000 + max(1, SEEDS // 4)))
def test_the_scheduler_picks_a_node_that_we_score_highest(cluster, tmp_path, seed):
    scene = build(cluster, seed, ClusterWithPreferences)
    state = ClusterState(usage_of(cluster, tmp_path))
    resources, workloads = NodeResources(state), []
    for number in range(25):
        manifest = pod = scene.pod("template")
        if scene.chance(0.6):  # The default spread is for pods with a controller.
            metadata = pod["metadata"]
            spec = {"selector": {"matchLabels": {"app": metadata["labels"]["app"]}}, "template": template_of(pod)}
            manifest = make.manifest(
                "apps/v1", "ReplicaSet", f"set-{number}", metadata={"namespace": metadata["namespace"]}, spec=spec
            )
            owner = make.reference(cluster.api.create(manifest)) | {"controller": True}
            pod = pod | {"metadata": metadata | {"ownerReferences": [owner]}}
        workloads.append((workload_of(manifest), pod))

    narrowed = 0
    with asking_the_scheduler(cluster, tmp_path, pick=list) as oracle:
        for number, (workload, pod) in enumerate(workloads):
            cycle = SchedulingCycle(state, admit(state, workload).pod_set)
            scoring = Scoring(cycle, resources)
            names = [f"pod-{number}-{replica}" for replica in range(REPLICAS)]
            stored = {n: cluster.api.create(pod | {"metadata": pod["metadata"] | {"name": n}}) for n in names}
            oracle.verdicts(names)
            for name in (name for name in oracle.picked if name in names):
                node, best = cluster.api.get(stored.pop(name))["spec"]["nodeName"], scoring.best(cycle.passing)
                assert node in state.nodes.names(best), json.dumps(pod)
                narrowed += best.bit_count() == 1 < cycle.passing.bit_count()
                cycle.reserve(state.nodes.positions[node])
                scoring.reserve(state.nodes.positions[node])
            cycle.bind()
            for refused in stored.values():
                cluster.api.delete(refused)
    assert narrowed >= 30, "agreement proves little if most nodes tie"


@pytest.mark.parametrize("seed", range(3000, 3000 + max(1, SEEDS // 3)))
def test_each_node_has_the_same_victims(cluster, tmp_path, seed):
    scene = build(cluster, seed, ClusterWithPriorities)
    manifests = {f"pod-{number}": scene.pod(f"pod-{number}") for number in range(PODS_PER_CLUSTER)}
    for manifest in manifests.values():
        cluster.api.create(manifest)
    with asking_the_scheduler(cluster, tmp_path) as oracle:
        oracle.verdicts(manifests)
    cluster_usage = usage_of(cluster, tmp_path)
    state = ClusterState(cluster_usage)
    for pod in cluster_usage.unbound:
        cycle, ours = SchedulingCycle(state, pod_set_of(pod)), {}
        for position in members(state.nodes.all & ~cycle.passing) if may_preempt(cycle) else ():
            cycle.among = 1 << position
            if plan := Preemption(cycle).choose():
                ours[state.nodes[position].name] = {victim.uid for victim in plan.victims}, plan.cost[0]
        assert ours == oracle.victims.get(pod.name, {}), json.dumps(manifests[pod.name])
    assert len(oracle.victims) >= 10


def end_terminating_pods(cluster):
    """As a kubelet would. Returns their names."""
    ending = [pod for pod in cluster.api.items("/api/v1/pods") if "deletionTimestamp" in pod["metadata"]]
    for pod in ending:
        cluster.api.delete(pod)
    return {pod["metadata"]["name"] for pod in ending}


@pytest.mark.parametrize("seed", range(4000, 4000 + max(1, SEEDS // 6)))
def test_an_untouched_scheduler_evicts_the_same_pods(cluster, tmp_path, seed):
    """Victims stay until the nomination is read. Once they go, a retry may find room on another node as well."""
    scene = build(cluster, seed, ClusterWithPriorities)
    end_terminating_pods(cluster)
    # It then nominates a node only once it has evicted every victim.
    cluster.start_scheduler(*["--feature-gates=SchedulerAsyncPreemption=false"] if cluster.minor >= 32 else [])
    before, preempted = usage_of(cluster, tmp_path), 0
    for number in range(400):
        manifest = scene.pod(f"pod-{number}", volumes=False)
        state = ClusterState(before)
        ours = Scheduler(state).schedule(admit(state, workload_of(manifest)).pod_set, 1)
        if not ours.victims:
            continue
        stored = cluster.api.create(manifest)
        node = eventually(lambda: cluster.api.get(stored)["status"].get("nominatedNodeName"))  # noqa: B023
        evicted = end_terminating_pods(cluster)
        assert (node, evicted) == (state.nodes[ours.positions[0]].name, {each.pod.name for each in ours.victims})
        eventually(lambda: cluster.api.get(stored)["spec"].get("nodeName"))  # noqa: B023
        cluster.api.delete(stored)
        before, preempted = usage_of(cluster, tmp_path), preempted + 1
        if preempted == 6:
            return
    assert preempted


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
        make.manifest(
            "apps/v1",
            "ReplicaSet",
            name,
            spec={"replicas": 10, "selector": {"matchLabels": {"app": name}}, "template": template_of(pod)},
        )
        for name, pod in templates.items()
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
