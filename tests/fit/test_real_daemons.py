"""DaemonSets against the real controller and scheduler. For a longer run, set FIT_SEEDS to a number of clusters."""

import json
import os
from collections import Counter, defaultdict

import pytest

from dashboard.demo import manifests as make
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.results import Cause
from tests.fit.builders import ZONE, apart, cpu, daemon_set, port, request, spread, term
from tests.fit.oracle import asking_the_scheduler, scheduled
from tests.fit.random_clusters import REQUIRED, RandomCluster
from tests.fit.test_differential import usage_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

USUAL_SEEDS = 1
SEEDS = int(os.environ.get("FIT_SEEDS", USUAL_SEEDS))
DAEMON_SETS = 20
EVERY_DAEMON_SET = "/apis/apps/v1/daemonsets"
CONDITIONS = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable", "network-unavailable"]
CONDITION_TAINTS = [
    *((name, "NoSchedule") for name in (*CONDITIONS, "not-ready", "unreachable")),
    *((name, "NoExecute") for name in ("not-ready", "unreachable", "disk-pressure")),
]


def node_of(pod):
    (pin,) = pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    return pin["matchFields"][0]["values"][0]


def pods_made(cluster):
    """Run the controller until it has made all that it wants. Gives each DaemonSet's pods by their nodes."""

    def all_made():
        statuses = {each["metadata"]["name"]: each["status"] for each in cluster.api.items(EVERY_DAEMON_SET)}
        assert all(status.get("observedGeneration") for status in statuses.values())
        made = {name: {} for name in statuses}
        for pod in cluster.api.items("/api/v1/pods?labelSelector=daemon"):
            made[pod["metadata"]["labels"]["daemon"]][node_of(pod)] = pod
        assert all(len(made[name]) == status["desiredNumberScheduled"] for name, status in statuses.items())
        return made

    cluster.start_controllers("daemonset")
    made = eventually(all_made, timeout=120, interval=0.3)
    cluster.stop_controllers()
    return made


def selected(line):
    groups = line.stopped_by.refusing if line.stopped_by else ()
    return sorted([*line.placements, *(name for group in groups for name in group.nodes)])


def random_daemon_set(scene, name):
    pod = scene.pod(name)
    pinned = {"nodeName": scene.one(*scene.nodes)} if scene.chance(0.2) else {}
    labels = pod["metadata"].get("labels")
    return daemon_set(name, labels, pod["metadata"]["namespace"], **pod["spec"] | pinned)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_same_nodes_are_selected_and_the_same_take_their_pod(cluster, tmp_path, seed):
    scene = RandomCluster(seed)
    for manifest in scene.objects():
        cluster.api.create(manifest)
    for name, effect in CONDITION_TAINTS:
        node = scene.node(f"{name}-{effect.lower()}")
        node["spec"]["taints"] = [{"key": f"node.kubernetes.io/{name}", "effect": effect}]
        cluster.api.create(node)
    manifests = {f"d{number}": random_daemon_set(scene, f"d{number}") for number in range(DAEMON_SETS)}
    manifests["plain"], manifests["host"] = daemon_set("plain"), daemon_set("host", hostNetwork=True)
    manifests["pinned-to-a-taint"] = daemon_set("pinned-to-a-taint", nodeName=scene.nodes[1])
    manifests["spread"] = daemon_set("spread", {"app": "web"}, "red", **spread())
    manifests["few-domains"] = daemon_set("few-domains", {"app": "web"}, "red", **spread(minDomains=2))
    for manifest in manifests.values():
        cluster.api.create(manifest)

    made = pods_made(cluster)
    unbound = [pod for pods in made.values() for pod in pods.values() if "nodeName" not in pod["spec"]]
    with asking_the_scheduler(cluster, tmp_path) as oracle:
        verdicts = oracle.verdicts([pod["metadata"]["name"] for pod in unbound])
    passing = defaultdict(list)
    for pod in unbound:
        passing[pod["metadata"]["labels"]["daemon"]] += verdicts[pod["metadata"]["name"]][0]

    cluster_usage, causes = usage_of(cluster, tmp_path), Counter()
    for name, manifest in manifests.items():
        answer = fit(cluster_usage, request(manifest))
        (line,) = answer.workloads
        assert (selected(line), line.wanted) == (sorted(made[name]), len(made[name])), json.dumps(manifest)
        if "nodeName" not in manifest["spec"]["template"]["spec"]:
            assert list(answer.nodes) == sorted(passing[name]), json.dumps(manifest)
        causes.update(group.cause for group in (line.stopped_by.refusing if line.stopped_by else ()))
    if seed < USUAL_SEEDS:
        filters = {Cause.PORTS, Cause.RESOURCES, Cause.VOLUMES, Cause.SPREAD, Cause.AFFINITY}
        assert causes.keys() >= filters, "each filter must refuse some pod, or agreement proves little"


def test_an_untouched_scheduler_binds_the_same_pods(cluster, tmp_path):
    for number, zone in enumerate("aaabbc"):
        node = make.node(f"n{number}", cpu="4" if number else "1", labels={ZONE: zone}, unschedulable=number == 5)
        cluster.api.create(node)
    cluster.api.create(make.pod("holder", node="n1", **port(9100)))
    specs = {"large": cpu("3"), "port": port(9100), "spread": spread(), "apart": apart(term(ZONE, "apart"))}
    manifests = [daemon_set(name, {"app": "web" if name == "spread" else name}, **spec) for name, spec in specs.items()]
    before = fit(usage_of(cluster, tmp_path), request(*manifests))

    for manifest in manifests:
        cluster.api.create(manifest)
    pods_made(cluster)
    cluster.start_scheduler()
    daemons = "/api/v1/pods?labelSelector=daemon"
    pods = eventually(lambda: all(map(scheduled, pods := cluster.api.items(daemons))) and pods, timeout=120)

    bound = defaultdict(set)
    for pod in (pod for pod in pods if "nodeName" in pod["spec"]):
        bound[pod["metadata"]["labels"]["daemon"]].add(pod["spec"]["nodeName"])
    ours = dict(zip(specs, (set(line.placements) for line in before.workloads), strict=True))
    assert [len(bound[name]) for name in specs] == [len(ours[name]) for name in specs] == [5, 5, 6, 3]
    assert ours | {"apart": bound["apart"]} == bound  # Which node of a zone gets its pod is a matter of order.
    again = fit(usage_of(cluster, tmp_path), request(*manifests)).workloads
    assert again[:3] == before.workloads[:3]
    assert (set(again[3].placements), again[3].wanted) == (bound["apart"], before.workloads[3].wanted)
