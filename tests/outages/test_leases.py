"""Controllers that stop renewing their Leases, on a cluster and on a hub."""

from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.demo import manifests as m
from dashboard.demo.plane import LIMITED, Context
from scheduling.kube.config.kubeconfig import Catalog
from scheduling.models import Cluster
from scheduling.one_off_poll import poll_fleet
from scheduling.rules import timers
from tests.outages.deadlines import WAIT_SECONDS, assert_closes_in_time, next_probe
from tests.support.rig import set_policy, status
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

MANAGER = "kube-controller-manager"


def stand_still(worker, cluster_name, lease, seconds):
    """Moves our timer back, in place of the wait."""
    worker.poll_until(lambda: lease in status(cluster_name).timers.get("leases", {}))
    stored = status(cluster_name).timers
    stored["leases"][lease]["since"] = (timezone.now() - timedelta(seconds=seconds)).isoformat()
    Cluster.objects.filter(name=cluster_name).update(timers=stored)
    worker.poll()
    return status(cluster_name)


@pytest.fixture
def _one_node(cluster):
    cluster.api.create(m.node("n1"))


@pytest.mark.usefixtures("_one_node")
def test_a_dead_controller_manager_closes_the_cluster_until_it_is_back(rig, cluster, monkeypatch):
    cluster.start_controllers(leader_elect=True)
    worker = rig(cluster)
    worker.poll_until(lambda: any(check.name == MANAGER for check in status("cluster").check_results))
    assert status("cluster").state == "ready"

    cluster.stop_controllers()
    with monkeypatch.context() as patch:
        patch.setattr(timers, "LEASE_STOPPED_AFTER", timedelta(seconds=WAIT_SECONDS))
        patch.setattr(timers, "_LEASE_MARGIN", -timedelta(minutes=1))
        for _ in range(2):  # The first may have read the Lease before its last renewal.
            next_probe(worker, "cluster")
        closed = assert_closes_in_time(worker, "cluster", timed_by_probe=True)
    assert closed.reasons == [f"{MANAGER} has not renewed its Lease for over {WAIT_SECONDS} seconds."]

    # Otherwise the next one waits for the Lease to run out.
    cluster.api.patch(m.lease(MANAGER), {"spec": {"holderIdentity": ""}})
    cluster.start_controllers(leader_elect=True)
    worker.poll_until(lambda: cluster.api.get(m.lease(MANAGER))["spec"]["holderIdentity"])
    assert worker.await_state("cluster", "ready").accepting_work is True


@pytest.mark.usefixtures("_one_node")
def test_openshifts_lease_is_found_and_given_its_own_time(rig, cluster):
    lease = m.lease(namespace="openshift-kube-scheduler")
    lease["spec"]["leaseDurationSeconds"] = 1370
    cluster.api.create(lease)
    worker = rig(cluster)
    assert stand_still(worker, "cluster", "kube-scheduler", 600).state == "ready"
    assert stand_still(worker, "cluster", "kube-scheduler", 1500).state == "not_ready"


@pytest.mark.usefixtures("_one_node")
def test_one_look_goes_by_the_last_renewal_and_a_worker_by_its_own_clock(rig, cluster):
    lease = m.lease(MANAGER, renewed=timezone.now() - timedelta(hours=1))
    lease["spec"]["leaseDurationSeconds"] = 1800
    cluster.api.create(lease)
    worker = rig(cluster)
    [view] = poll_fleet(Catalog([str(worker.kubeconfig)]).read().contexts.values())
    assert view.accepting_work is False
    assert stand_still(worker, "cluster", MANAGER, 0).state == "ready"


@pytest.mark.parametrize(
    ("namespace", "name"),
    [
        ("karmada-system", "karmada-scheduler"),
        ("clusternet-system", "clusternet-scheduler"),
        ("clusternet-system", "clusternet-controller-manager"),
        ("open-cluster-management-hub", "placement-lock"),
        ("open-cluster-management-hub", "registration-controller-lock"),
    ],
)
def test_a_hub_is_judged_by_its_own_controllers(rig, hub, namespace, name):
    hub.api.create(m.lease())
    lease = hub.api.create(m.lease(name, namespace=namespace))
    worker = rig(hub)
    stand_still(worker, "hub", "kube-scheduler", 120)  # With no nodes, it has no use for that one.
    assert stand_still(worker, "hub", name, 120).state == "not_ready"
    hub.api.delete(lease)
    worker.await_state("hub", "ready")


def test_a_hub_whose_aggregated_server_stays_down_is_not_ready(rig, hub, make_proxy):
    proxy = make_proxy(hub)
    set_policy(stalled_after_seconds=WAIT_SECONDS)
    worker = rig(Context(hub, server=proxy.url))
    down = proxy.answer("GET", "cluster.karmada.io/v1alpha1", status=503)
    proxy.drop_connections()
    eventually(lambda: "answered 503" in worker.watch("hub").cache.observe().members_problem)
    assert_closes_in_time(worker, "hub")
    down.remove()
    worker.await_state("hub", "ready")


@pytest.mark.usefixtures("_one_node")
def test_a_lease_that_we_may_not_read_is_not_checked_and_says_how_to_grant_it(rig, cluster):
    rules = [
        {"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list", "watch"]},
        {"nonResourceURLs": ["*"], "verbs": ["get"]},
    ]
    group = "rbac.authorization.k8s.io"
    cluster.api.create(m.manifest(f"{group}/v1", "ClusterRole", "old", rules=rules))
    role, user = {"apiGroup": group, "kind": "ClusterRole", "name": "old"}, {"kind": "User", "name": LIMITED}
    cluster.api.create(m.manifest(f"{group}/v1", "ClusterRoleBinding", "old", roleRef=role, subjects=[user]))
    worker = rig(Context(cluster, user=LIMITED))
    worker.await_state("cluster", "ready")
    check = worker.poll_until(
        lambda: next((each for each in status("cluster").check_results if each.name == MANAGER and each.grant), None)
    )
    assert not check.checked
    assert f"--resource-name={MANAGER}" in check.grant
    assert status("cluster").reasons == ["1 of 1 node is Ready."]
