"""A scheduler that holds its Lease and binds nothing, and what looks like one."""

import json

import pytest

from dashboard.demo import manifests as m
from scheduling.kube.config.kubeconfig import Catalog
from scheduling.one_off_poll import poll_fleet
from tests.outages.reports import poll_fleet_in_two_minutes
from tests.support.rig import changes_sent, set_policy, status
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

TEAMS = ("shop", "search")
GATE = [{"name": "example.com/quota"}]


@pytest.fixture
def plane(other_cluster):
    other_cluster.api.create(m.node("only"))
    return other_cluster


def start_idle_scheduler(plane):
    """It has no profile for default-scheduler."""
    config = plane.folder / "idle-scheduler.json"
    settings = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.folder / "admin.kubeconfig")},
        "profiles": [{"schedulerName": "binpack"}],
    }
    config.write_text(json.dumps(settings))
    plane.start_scheduler(config=config)


def await_cached(worker, pods):
    """Returns once the next poll would see these pods as they are stored."""

    def cached():
        held = worker.watch("other").cache.observe().snapshot.pods
        gates = {each.uid: bool(each.spec.scheduling_gates) for each in held.values()}
        return all(gates.get(pod["metadata"]["uid"]) == ("schedulingGates" in pod["spec"]) for pod in pods)

    eventually(cached)


def scheduling_check():
    return next(each for each in status("other").checks if each["name"] == "Scheduling")


def test_a_scheduler_that_binds_nothing_closes_the_cluster_until_it_is_fixed(rig, plane):
    start_idle_scheduler(plane)
    eventually(lambda: plane.api.find(m.lease()))
    set_policy(stalled_after_seconds=3600)
    worker = rig(plane)
    pods = [plane.api.create(m.pod("web", namespace=team)) for team in TEAMS]
    # Another scheduler's success says nothing about the default one.
    packed = plane.api.create(m.pod("packed", schedulerName="binpack"))
    eventually(lambda: plane.api.get(packed)["spec"].get("nodeName"))
    await_cached(worker, pods)
    worker.poll(2)
    assert status("other").state == "ready"

    set_policy(stalled_after_seconds=0)
    worker.poll(2)
    assert (status("other").state, status("other").accepting_work) == ("not_ready", False)
    assert scheduling_check()["evidence"] == ["No answer in search: web.", "No answer in shop: web."]

    contexts = Catalog([str(worker.kubeconfig)]).read().contexts.values()
    assert [view.state for view in poll_fleet(contexts)] == ["ready"]
    assert "The scheduler answers no pod" in " ".join(poll_fleet_in_two_minutes(contexts)[0].reasons)

    set_policy(stalled_after_seconds=3600)  # There is no kubelet to start them.
    plane.start_scheduler(leader_elect=False)
    eventually(lambda: all(plane.api.get(pod)["spec"].get("nodeName") for pod in pods))
    worker.await_state("other", "ready")
    assert changes_sent(plane) == []


def test_pods_that_a_healthy_scheduler_leaves_waiting_keep_the_cluster_open(rig, plane):
    api = plane.api
    lookalikes = {
        "gated": {"schedulingGates": GATE},
        "misspelt-scheduler": {"schedulerName": "defualt-scheduler"},
        "device": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "absent"}]},
        "missing-claim": {"claims": ["absent"]},
        "unbound-claim": {"claims": ["unbound"]},
        "too-large": {"requests": {"cpu": "64"}},
        "pool-at-zero": {"nodeSelector": {"pool": "gpu"}},
    }
    plane.start_scheduler()
    pods = []
    for team in TEAMS:
        api.create(m.claim("unbound", namespace=team))
        pods += [api.create(m.pod(name, namespace=team, **fields)) for name, fields in lookalikes.items()]
    refused = [pod for pod in pods if pod["metadata"]["name"] in ("too-large", "pool-at-zero")]
    eventually(lambda: all(api.get(pod)["status"].get("conditions") for pod in refused))
    set_policy(stalled_after_seconds=0)
    worker = rig(plane)
    worker.poll(2)
    assert status("other").state == "ready"

    # They are all still there when the scheduler stops answering, and one team's pods prove nothing either.
    plane.stop_scheduler()
    await_cached(worker, [api.create(m.pod(name, namespace=TEAMS[0])) for name in ("a", "b")])
    worker.poll(2)
    assert status("other").state == "ready"

    ungated = api.patch(m.pod("gated", namespace=TEAMS[1]), {"spec": {"schedulingGates": None}})
    await_cached(worker, [ungated])
    worker.poll()
    assert scheduling_check()["evidence"] == ["No answer in search: gated.", "No answer in shop: a and b."]
    api.delete(ungated)
    worker.await_state("other", "ready")
