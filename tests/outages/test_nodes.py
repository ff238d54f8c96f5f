"""Nodes that stay Ready and run nothing, and the healthy clusters that look like that."""

from datetime import timedelta

import pytest

from dashboard.demo import manifests as m
from scheduling.kube.config.kubeconfig import Catalog
from scheduling.one_off_poll import poll_fleet
from scheduling.simulator.queries import waiting_for_nodes
from tests.outages.deadlines import WAIT_SECONDS, assert_closes_in_time
from tests.support import kubelet
from tests.support.rig import set_policy, status
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

NAMES = ("n1", "n2")
SHUTDOWN = "node.cloudprovider.kubernetes.io/shutdown"
CILIUM = "node.cilium.io/agent-not-ready"


def tainted(*keys):
    return [{"key": key, "effect": "NoSchedule"} for key in keys]


def set_taints(cluster, *keys, names=NAMES):
    for name in names:
        cluster.api.patch(m.node(name), {"spec": {"taints": tainted(*keys)}})


def nodes_check():
    return next(check for check in status("cluster").check_results if check.name == "Nodes")


def await_detail(worker, words):
    worker.poll_until(lambda: words in nodes_check().detail)
    return status("cluster")


def await_refusal(worker, cluster, pod):
    cluster.api.create(pod)
    worker.poll_until(lambda: pod["metadata"]["name"] in refused(worker))
    worker.poll()


def refused(worker):
    return [pod.name for pod in worker.watch("cluster").derived.cluster_usage.unbound if pod.unschedulable]


@pytest.fixture
def worker(rig, cluster):
    set_policy(stalled_after_seconds=0)
    for name in NAMES:
        cluster.api.create(m.node(name))
    started = rig(cluster)
    started.await_state("cluster", "ready")
    return started


def test_failure_taints_on_ready_nodes_close_the_cluster(worker, cluster):
    set_policy(stalled_after_seconds=WAIT_SECONDS)
    cache = worker.watch("cluster").cache
    for key in ("node.cloudprovider.kubernetes.io/uninitialized", CILIUM, "node.kubernetes.io/disk-pressure"):
        set_taints(cluster, key)
        eventually(lambda: all(node.taints for node in cache.observe().snapshot.nodes.values()))
        closed = assert_closes_in_time(worker, "cluster")
        assert (nodes_check().detail, closed.free["cpu"]) == ("2 of 2 nodes are not usable.", 0)
        assert nodes_check().evidence == (f"n1 and n2 are tainted {key}.",)
        set_taints(cluster)
        eventually(lambda: not any(node.taints for node in cache.observe().snapshot.nodes.values()))
        reopened = worker.await_state("cluster", "ready")
        assert (reopened.accepting_work, reopened.free["cpu"]) == (True, 16_000)


def test_one_look_sees_failure_taints_too(worker, cluster):
    set_taints(cluster, "node.kubernetes.io/disk-pressure")
    [view] = poll_fleet(Catalog([str(worker.kubeconfig)]).read().contexts.values())
    assert (view.state, view.accepting_work) == ("not_ready", False)


def test_a_network_agents_rollout_leaves_it_open(worker, cluster):
    set_policy(stalled_after_seconds=3600)
    set_taints(cluster, CILIUM)
    assert await_detail(worker, "2 just tainted").state == "ready"


def test_a_dedicated_pool_leaves_it_open(worker, cluster):
    set_taints(cluster, "dedicated", "nvidia.com/gpu")
    cluster.api.create(m.node("n3", taints=tainted("dedicated")))
    assert await_detail(worker, "3 of 3 nodes are Ready").free["cpu"] == 24_000


def test_a_scale_up_and_a_rolling_upgrade_leave_it_open(worker, cluster):
    cluster.api.patch(m.node("n1"), {"spec": {"unschedulable": True, "taints": tainted(CILIUM)}})
    for number in range(5):
        cluster.api.create(m.node(f"new-{number}", taints=tainted("karpenter.sh/unregistered")))
    during = await_detail(worker, "1 cordoned, 5 more starting")
    assert (during.state, during.accepting_work, during.free["cpu"]) == ("degraded", True, 8000)


def test_system_nodes_and_a_virtual_kubelet_hide_no_outage(worker, cluster):
    for number in range(3):
        cluster.api.create(m.node(f"server-{number}", taints=tainted("CriticalAddonsOnly")))
    cluster.api.create(m.node("virtual", cpu="10000", labels={"type": "virtual-kubelet"}))
    worker.poll_until(lambda: status("cluster").node_count == 6)
    assert (status("cluster").state, status("cluster").allocatable["cpu"]) == ("ready", 40_000)
    for name in NAMES:
        cluster.api.set_status(m.node(name), m.node_status("Unknown"))
    assert await_detail(worker, "2 of 2 nodes are not Ready").state == "not_ready"


def test_parked_nodes_count_only_once_a_pod_waits_for_one(worker, cluster, monkeypatch):
    monkeypatch.setattr(waiting_for_nodes, "UNPARKED_WITHIN", timedelta(0))
    for number in range(3):
        cluster.api.create(m.node(f"parked-{number}", cpu="32", ready="Unknown", taints=tainted(SHUTDOWN)))
    cluster.start_scheduler()
    await_refusal(worker, cluster, m.pod("too-large", requests={"cpu": "64"}))
    await_refusal(worker, cluster, m.pod("no-claim", requests={"cpu": "16"}, claims=["missing"]))
    await_refusal(worker, cluster, m.pod("no-pool", nodeSelector={"pool": "mistyped"}))
    assert await_detail(worker, "3 more shut down").state == "ready"

    pod = cluster.api.create(m.pod("needs-one", requests={"cpu": "16"}))
    worker.await_state("cluster", "not_ready")
    assert "default/needs-one" in nodes_check().evidence[-1]
    cluster.api.delete(pod)
    worker.await_state("cluster", "ready")


def test_with_no_node_it_takes_two_namespaces_to_close_it(rig, cluster, monkeypatch):
    monkeypatch.setattr(waiting_for_nodes, "WAITED_LONG_AFTER", timedelta(0))
    worker = rig(cluster)
    cluster.start_scheduler()
    for name in ("one", "two"):
        await_refusal(worker, cluster, m.pod(name, namespace="shop"))
    assert (status("cluster").state, status("cluster").accepting_work) == ("degraded", True)
    cluster.api.create(m.pod("three", namespace="search"))
    worker.await_state("cluster", "not_ready")
    cluster.api.create(m.node("new", ready=False, taints=tainted("node.kubernetes.io/not-ready")))
    assert await_detail(worker, "1 more starting").state == "degraded"


def test_a_dedicated_node_does_not_hide_that_every_worker_is_cordoned(worker, cluster, monkeypatch):
    monkeypatch.setattr(waiting_for_nodes, "WAITED_LONG_AFTER", timedelta())
    cluster.api.create(m.node("gpu", taints=tainted("nvidia.com/gpu")))
    for name in NAMES:
        cluster.api.patch(m.node(name), {"spec": {"unschedulable": True}})
    cluster.start_scheduler()
    await_refusal(worker, cluster, m.pod("first", namespace="shop"))
    assert status("cluster").state == "ready"

    await_refusal(worker, cluster, second := m.pod("second", namespace="search"))
    closed = status("cluster")
    assert (closed.state, closed.accepting_work) == ("not_ready", False)
    assert "Only tainted nodes are usable" in closed.reasons[0]

    cluster.api.patch(m.node("n1"), {"spec": {"unschedulable": False}})
    eventually(lambda: cluster.api.get(second)["spec"].get("nodeName"))
    cluster.api.set_status(second, kubelet.running())
    assert worker.await_state("cluster", "ready").accepting_work is True
