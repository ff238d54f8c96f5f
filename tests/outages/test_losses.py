"""Lost zones and lost GPUs, from a real API server to the alert's recovery message."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.demo import manifests as m
from dashboard.services.losses import dismiss_loss
from scheduling.alerts import evaluate_alerts
from scheduling.models import Alert, AlertMemory, Cluster, Finding, Node
from scheduling.one_off_poll import poll_fleet
from scheduling.rules import alerts, losses
from tests.support.rig import set_policy, status

pytestmark = pytest.mark.both_databases

ZONE = "topology.kubernetes.io/zone"
PAGED = ("loss", "A zone or all GPU nodes lost: other")


@pytest.fixture
def api(other_cluster, monkeypatch):
    at_once = replace(alerts.RULES[alerts.AlertKind.LOSS], over_after=timedelta(0))
    monkeypatch.setitem(alerts.RULES, alerts.AlertKind.LOSS, at_once)
    for name in ("a-1", "a-2"):
        other_cluster.api.create(m.node(name, labels={ZONE: "a"}))
    return other_cluster.api


def told():
    """Runs the alert rules, with neither the verdict nor their last round too old on a slow machine."""
    Cluster.objects.update(judged_at=timezone.now())
    for row in AlertMemory.objects.all():
        row.memory["at"] = None
        row.save()
    evaluate_alerts()
    return list(Alert.objects.order_by("pk").values_list("kind", "title"))


@pytest.mark.parametrize(
    ("outcome", "title", "reason"),
    [
        ("returned", "Lost nodes are back: other", "Zone b has a working node again."),
        ("dismissed", "Loss dismissed: other", "ana dismissed the loss of zone b, which had not come back. Retired."),
        ("expired", "Still lost, but nothing has needed it for a day: other", "No pod has waited for zone b"),
    ],
)
def test_a_zone_stays_lost_when_its_nodes_are_deleted(rig, other_cluster, api, monkeypatch, outcome, title, reason):
    node = api.create(m.node("b-1", labels={ZONE: "b"}))
    worker = rig(other_cluster)
    worker.await_state("other", "ready")
    api.set_status(node, m.node_status("Unknown"))
    worker.poll_until(lambda: status("other").losses)
    assert told() == [PAGED]

    api.delete(node)
    worker.poll_until(lambda: status("other").node_count == 2)
    worker.leases.stop()
    worker = rig(other_cluster, name="successor")
    worker.poll(2)
    cluster = status("other")
    assert (cluster.state, cluster.accepting_work, told()) == ("degraded", True, [PAGED])
    assert [check.evidence for check in cluster.check_results if check.subject == "b"] == [("Nodes that failed: b-1.",)]

    if outcome == "returned":
        api.create(m.node("b-2", labels={ZONE: "b"}))
    elif outcome == "dismissed":
        dismiss_loss(cluster, loss="zone/b", actor="ana", reason="Retired.")
    else:
        monkeypatch.setattr(losses, "EXPIRES_AFTER", timedelta(0))
    worker.await_state("other", "ready")
    assert told() == [PAGED, ("recovered", title)]
    recovery = Alert.objects.get(kind="recovered")
    assert (recovery.code, reason in recovery.reason) == (outcome, True)


def test_gpus_that_vanish_from_a_ready_node_stay_visible_until_they_return(rig, other_cluster, api):
    node = api.create(m.node("gpu", gpus=8))
    worker = rig(other_cluster)
    set_policy(stalled_after_seconds=3600)
    worker.await_state("other", "ready")

    api.set_status(node, {"allocatable": {m.GPU: "0"}})  # What the kubelet does when the device plugin stops.
    worker.poll_until(lambda: status("other").missing_gpus == 8)
    assert (status("other").state, Finding.objects.count()) == ("ready", 0)
    [view] = poll_fleet([worker.watch("other").context])
    assert (view.state, [each.kind for each in view.findings]) == ("degraded", ["devices_missing"])

    api.set_status(node, {"allocatable": {m.GPU: None}, "capacity": {m.GPU: None}})
    worker.poll_until(lambda: m.GPU not in status("other").allocatable)
    set_policy(stalled_after_seconds=0)
    cluster = worker.await_state("other", "degraded")
    assert (cluster.reasons, cluster.accepting_work) == (["Every GPU is missing from its node (8 in all)."], True)
    assert list(Finding.objects.values_list("kind", "name")) == [("devices_missing", "gpu")]
    assert (cluster.missing_gpus, Node.objects.get(name="gpu").missing_gpus, told()) == (8, 8, [PAGED])

    api.set_status(node, {"allocatable": {m.GPU: "8"}, "capacity": {m.GPU: "8"}})
    cluster = worker.await_state("other", "ready")
    assert (cluster.missing_gpus, Node.objects.get(name="gpu").missing_gpus, Finding.objects.count()) == (0, 0, 0)
    assert told() == [PAGED, ("recovered", "Lost nodes are back: other")]


@pytest.mark.parametrize(
    "removal",
    [{"unschedulable": True}, {"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]}],
    ids=["drained", "scaled down"],
)
def test_a_pool_that_is_taken_away_is_no_loss(rig, other_cluster, api, removal):
    node = api.create(m.node("gpu", gpus=8, labels={ZONE: "b"}))
    worker = rig(other_cluster)
    set_policy(stalled_after_seconds=0)
    worker.await_state("other", "ready")
    api.patch(node, {"spec": removal})
    api.set_status(node, m.node_status("Unknown"))
    worker.poll_until(lambda: status("other").ready_node_count == 2)
    api.delete(node)
    worker.poll_until(lambda: status("other").node_count == 2)
    assert (status("other").state, status("other").missing_gpus, told()) == ("ready", 0, [])
