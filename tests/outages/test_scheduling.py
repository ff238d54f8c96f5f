"""A scheduler that holds its Lease and binds nothing, and what looks like one."""

import json

import pytest

from dashboard.demo import manifests as m
from dashboard.demo.plane import ADMIN, LIMITED, Context, write_kubeconfig
from dashboard.demo.processes import free_port
from scheduling.kube.config.kubeconfig import Catalog
from scheduling.one_off_poll import poll_fleet
from tests.outages.deadlines import WAIT_SECONDS, assert_closes_in_time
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


def start_scheduler(plane, user=ADMIN, **settings):
    config = plane.folder / "scheduler.json"
    kubeconfig = write_kubeconfig(plane.folder / "scheduler.kubeconfig", [Context(plane, user=user)])
    settings |= {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(kubeconfig)},
    }
    config.write_text(json.dumps(settings))
    plane.start_scheduler(config=config)


def grant(plane, name, resources, verbs):
    group = "rbac.authorization.k8s.io"
    rules = [{"apiGroups": ["*"], "resources": resources, "verbs": verbs}]
    plane.api.create(m.manifest(f"{group}/v1", "ClusterRole", name, rules=rules))
    role, user = {"apiGroup": group, "kind": "ClusterRole", "name": name}, {"kind": "User", "name": LIMITED}
    plane.api.create(m.manifest(f"{group}/v1", "ClusterRoleBinding", name, roleRef=role, subjects=[user]))


def await_refusals(worker, pods, reason):
    def cached():
        held = worker.watch("other").cache.observe().snapshot.pods.values()
        refused = {each.uid for each in held if each.refusal and each.refusal.reason == reason}
        return refused >= {pod["metadata"]["uid"] for pod in pods}

    eventually(cached)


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
    start_scheduler(plane, profiles=[{"schedulerName": "binpack"}])  # It has none for default-scheduler.
    eventually(lambda: plane.api.find(m.lease()))
    set_policy(stalled_after_seconds=WAIT_SECONDS)
    worker = rig(plane)
    pods = [plane.api.create(m.pod("web", namespace=team)) for team in TEAMS]
    # Another scheduler's success says nothing about the default one.
    packed = plane.api.create(m.pod("packed", schedulerName="binpack"))
    eventually(lambda: plane.api.get(packed)["spec"].get("nodeName"))
    await_cached(worker, pods)
    assert_closes_in_time(worker, "other")
    assert scheduling_check()["evidence"] == ["No answer in search: web.", "No answer in shop: web."]

    contexts = Catalog([str(worker.kubeconfig)]).read().contexts.values()
    assert [view.state for view in poll_fleet(contexts)] == ["ready"]
    assert "The scheduler answers no pod" in " ".join(poll_fleet_in_two_minutes(contexts)[0].reasons)

    set_policy(stalled_after_seconds=3600)  # There is no kubelet to start them.
    plane.start_scheduler(leader_elect=False)
    eventually(lambda: all(plane.api.get(pod)["spec"].get("nodeName") for pod in pods))
    worker.await_state("other", "ready")
    assert changes_sent(plane) == []


def test_a_scheduler_that_may_not_bind_closes_the_cluster_until_it_may(rig, plane):
    grant(plane, "read", ["*"], ["get", "list", "watch"])
    grant(plane, "report", ["pods/status", "events", "leases"], ["create", "update", "patch"])
    start_scheduler(plane, LIMITED)
    set_policy(stalled_after_seconds=0)
    worker = rig(plane)
    await_refusals(worker, [plane.api.create(m.pod("web", namespace=TEAMS[0]))], "SchedulerError")
    worker.poll(2)
    assert status("other").state == "ready"

    set_policy(stalled_after_seconds=WAIT_SECONDS)
    await_refusals(worker, [plane.api.create(m.pod("web", namespace=TEAMS[1]))], "SchedulerError")
    assert_closes_in_time(worker, "other")
    assert status("other").reasons == ["The scheduler binds no pod: it fails with an error for 2 pods in 2 namespaces."]
    assert 'cannot create resource "pods/binding"' in scheduling_check()["evidence"][0]

    # It can still say no, which shows nothing.
    await_refusals(worker, [plane.api.create(m.pod("too-large", requests={"cpu": "64"}))], "Unschedulable")
    worker.poll()
    assert status("other").state == "not_ready"

    set_policy(stalled_after_seconds=3600)  # There is no kubelet to start them.
    grant(plane, "bind", ["pods/binding"], ["create"])
    eventually(lambda: all(plane.api.get(m.pod("web", namespace=team))["spec"].get("nodeName") for team in TEAMS))
    worker.await_state("other", "ready")


def test_errors_that_pods_bring_on_themselves_keep_the_cluster_open(rig, plane):
    plane.api.create(m.node("second", gpus=4))  # With one node, the scheduler would skip scoring.
    extender = {"urlPrefix": f"http://127.0.0.1:{free_port()}", "filterVerb": "filter"}
    start_scheduler(plane, extenders=[extender | {"managedResources": [{"name": m.GPU}]}])
    no_number = {"matchExpressions": [{"key": "generation", "operator": "Gt", "values": ["five"]}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": no_number}]}
    mistakes = {"affinity": {"affinity": {"nodeAffinity": preferred}}, "gpu": {"requests": {m.GPU: "1"}}}
    set_policy(stalled_after_seconds=0)
    worker = rig(plane)
    pods = [plane.api.create(m.pod(name, namespace=team, **mistakes[name])) for name in mistakes for team in TEAMS]
    await_refusals(worker, pods, "SchedulerError")
    worker.poll(2)
    assert status("other").state == "ready"


def test_pods_that_a_healthy_scheduler_leaves_waiting_keep_the_cluster_open(rig, plane):
    api = plane.api
    lookalikes = {
        "gated": {"schedulingGates": GATE},
        "misspelt-scheduler": {"schedulerName": "defualt-scheduler"},
        # Before 1.34 the API server drops the claim, and with no kubelet the pod must not be bound.
        "device": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "absent"}], "nodeSelector": {"pool": "gpu"}},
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
