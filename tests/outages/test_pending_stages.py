"""Workloads that stop at each stage, under a real API server, controller manager and scheduler."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from django.utils import timezone

from dashboard.accounts.models import User
from dashboard.demo import crds, plane
from dashboard.demo import manifests as m
from scheduling.kinds.event import START_FAILURES
from scheduling.kinds.image_pull import IMAGE_PULLS
from scheduling.kinds.member import TAINT_KEY, TAINT_VALUE
from scheduling.models import PendingGroup
from scheduling.polling import stages
from scheduling.simulator.queries.stages import SLOW_START
from tests.outages.test_creating import refusal
from tests.support import kubelet
from tests.support.rig import changes_sent, status
from tests.support.waiting import eventually

pytestmark = pytest.mark.real


@pytest.fixture
def viewer(client, db):
    client.force_login(User.objects.create_user("ana", role="viewer"), "django.contrib.auth.backends.ModelBackend")
    return client


def waiting():
    return set(PendingGroup.objects.values_list("name", "stage", "cause", "count"))


def await_waiting(worker, *expected):
    def reached():
        assert waiting() == set(expected)
        return True

    worker.poll_until(reached)


def page_of(client, group):
    response = client.get(f"/pending/{group.pk}/")
    assert response.status_code == 200
    return response.content.decode()


def workload(kind, name, namespace, replicas=1, cpu="1", **pod):
    labels = {"app": name}
    pod.setdefault("containers", [m.container(requests={"cpu": cpu})])
    spec = {"template": {"metadata": {"labels": labels}, "spec": pod}}
    if kind == "Job":
        pod["restartPolicy"] = "Never"
    else:
        spec |= {"selector": {"matchLabels": labels}} | ({} if kind == "DaemonSet" else {"replicas": replicas})
    version = "batch/v1" if kind == "Job" else "apps/v1"
    return m.manifest(version, kind, name, metadata={"namespace": namespace}, spec=spec)


def add_namespace(api, name, labels=None):
    api.create(m.namespace(name, labels))
    account = m.manifest("v1", "ServiceAccount", "default", metadata={"namespace": name})
    return api.find(account) or api.create(account)


def add_quota(api, namespace, pods):
    hard = {"pods": str(pods)}
    quota = api.create(m.manifest("v1", "ResourceQuota", "cap", metadata={"namespace": namespace}, spec={"hard": hard}))
    return api.set_status(quota, {"hard": hard, "used": {"pods": "0"}})


def test_one_page_follows_a_deployment_from_cause_to_cause_until_it_runs(rig, other_cluster, viewer):
    api = other_cluster.api
    add_namespace(api, "shop")
    api.create(m.node("small", cpu="1"))
    quota = add_quota(api, "shop", 0)
    other_cluster.start_scheduler()
    other_cluster.start_controllers("deployment", "replicaset")
    worker = rig(other_cluster)
    deployment = api.create(workload("Deployment", "web", "shop", replicas=2, cpu="2"))
    await_waiting(worker, ("Deployment/web", "not_created", "quota", 2))
    first = PendingGroup.objects.get()
    assert "exceeded quota: cap" in page_of(viewer, first)

    api.delete(quota)
    api.patch(deployment, {"spec": {"replicas": 7}})  # It also ends the controller's back-off.
    await_waiting(worker, ("Deployment/web", "not_scheduled", "resources", 7))
    page = page_of(viewer, first)
    assert "Insufficient cpu" in page
    assert "A ResourceQuota refuses its pods" in page.partition("What it waited for before")[2]
    pods = api.items("/api/v1/namespaces/shop/pods")
    names = [pod["metadata"]["name"] for pod in pods]
    for text in ("web", "shop/web", "shop/Deployment/web", *names, f"shop/{names[0]}"):
        assert "Deployment/web</a>" in viewer.get("/pending/", {"q": text}).content.decode(), text
    assert "Deployment/web</a>" not in viewer.get("/pending/", {"q": "other/web"}).content.decode()

    api.create(m.node("large", cpu="16"))
    await_waiting(worker, ("Deployment/web", "not_started", "sandbox", 7))

    def report(state):
        container = {"name": "app", "image": "web:2", "imageID": "", "ready": False, "restartCount": 0}
        for pod in pods:
            api.set_status(pod, {"startTime": m.timestamp(), "containerStatuses": [container | {"state": state}]})

    report({"waiting": {"reason": "ImagePullBackOff"}})
    await_waiting(worker, ("Deployment/web", "not_started", "image", 7))
    assert "cannot get the image web:2 on large" in page_of(viewer, first)

    report({"waiting": {"reason": "ContainerCreating"}})
    await_waiting(worker)
    assert "It does not run yet." in page_of(viewer, first)

    worker.watch("other").writer = None  # As after a takeover.
    for pod in pods:
        api.set_status(pod, m.pod_status("Running"))
    worker.poll_until(lambda: "It runs." in page_of(viewer, first))
    assert status("other").state == "ready"
    assert changes_sent(other_cluster) == []


@pytest.fixture
def guarded(lab, monkeypatch):
    """A plane with Pod Security, which the shared ones leave off."""
    monkeypatch.setattr(plane, "DISABLED_ADMISSION", set(plane.DISABLED_ADMISSION) - {"PodSecurity"})
    with closing(lab.plane("guarded")) as started:
        yield started


def test_each_controller_is_listed_with_what_refuses_its_pods(guarded, rig, viewer):
    api = guarded.api
    api.create(m.node("node"))
    for name in ("capped", "ranged", "plain"):
        add_namespace(api, name)
    add_namespace(api, "strict", {"pod-security.kubernetes.io/enforce": "restricted"})
    add_quota(api, "capped", 0)
    limits = {"limits": [{"type": "Container", "max": {"cpu": "2"}}]}
    api.create(m.manifest("v1", "LimitRange", "range", metadata={"namespace": "ranged"}, spec=limits))
    guarded.start_controllers("deployment", "replicaset", "statefulset", "daemonset", "job")
    worker = rig(guarded)
    large = [m.container() | {"resources": {"limits": {"cpu": "4"}}}]
    job = api.create(workload("Job", "report", "capped"))
    api.create(workload("StatefulSet", "db", "ranged", containers=large))
    api.create(workload("DaemonSet", "agent", "strict"))
    api.create(workload("Deployment", "web", "plain", replicas=3, priorityClassName="gold"))
    others = (
        ("StatefulSet/db", "not_created", "limit_range", 1),
        ("DaemonSet/agent", "not_created", "pod_security", 1),
        ("Deployment/web", "not_created", "refused", 3),
    )
    await_waiting(worker, ("Job/report", "not_created", "quota", 1), *others)
    messages = {group.name: group.why.message for group in PendingGroup.objects.all()}
    assert "maximum cpu usage per Container is 2" in messages["StatefulSet/db"]
    assert 'violates PodSecurity "restricted' in messages["DaemonSet/agent"]
    assert "no PriorityClass with name gold" in messages["Deployment/web"]
    assert (status("guarded").state, status("guarded").pending_pods) == ("ready", 0)

    group = PendingGroup.objects.get(name="Job/report")
    api.delete(job)
    await_waiting(worker, *others)
    assert "It no longer waits." in page_of(viewer, group)


def test_a_daemon_set_whose_surge_is_refused_is_listed(rig, other_cluster):
    api = other_cluster.api
    add_namespace(api, "system")
    for name in ("a", "b"):
        api.create(m.node(name))
    other_cluster.start_scheduler()
    other_cluster.start_controllers("daemonset")
    agent = workload("DaemonSet", "agent", "system")
    agent["spec"]["updateStrategy"] = {"rollingUpdate": {"maxSurge": "10%", "maxUnavailable": 0}}
    api.create(agent)
    eventually(lambda: sum("nodeName" in pod["spec"] for pod in api.items("/api/v1/pods")) == 2)
    for pod in api.items("/api/v1/pods"):
        api.set_status(pod, m.pod_status())
    eventually(lambda: api.get(agent)["status"].get("numberAvailable") == 2)
    worker = rig(other_cluster)
    quota = add_quota(api, "system", 0)
    eventually(lambda: refusal(other_cluster, "system"))
    api.patch(agent, {"spec": {"template": {"metadata": {"annotations": {"version": "2"}}}}})
    await_waiting(worker, ("DaemonSet/agent", "not_created", "quota", 1))

    # The rollout then waits for the new pod, and the old refusals are no longer the cause.
    other_cluster.stop_controllers()
    last = max(each["lastTimestamp"] or "" for each in api.items("/api/v1/namespaces/system/events"))
    eventually(lambda: m.timestamp() > last)
    api.delete(quota)
    other_cluster.start_controllers("daemonset")
    await_waiting(worker, ("DaemonSet/agent", "not_started", "sandbox", 1))


def test_the_runs_of_a_cron_job_are_one_workload(rig, other_cluster, viewer):
    api = other_cluster.api
    add_namespace(api, "shop")
    api.create(m.node("small", cpu="1"))
    quota = add_quota(api, "shop", 0)
    template = workload("Job", "run", "shop", cpu="2")
    spec = {"schedule": "@yearly", "jobTemplate": {"spec": template["spec"]}}
    cron_job = api.create(m.manifest("batch/v1", "CronJob", "report", metadata={"namespace": "shop"}, spec=spec))

    def run(name):
        owners = [m.reference(cron_job) | {"controller": True}]
        return api.create(template | {"metadata": {"name": name, "namespace": "shop", "ownerReferences": owners}})

    other_cluster.start_scheduler()
    other_cluster.start_controllers("job")
    worker = rig(other_cluster)
    refused = run("report-29980000")
    await_waiting(worker, ("CronJob/report", "not_created", "quota", 1))
    first = PendingGroup.objects.get()

    api.delete(refused)
    api.delete(quota)
    eventually(lambda: not refusal(other_cluster, "shop"))
    for name in ("report-29980060", "by-hand"):
        run(name)
    await_waiting(worker, ("CronJob/report", "not_scheduled", "resources", 2))
    assert "Insufficient cpu" in page_of(viewer, first)
    assert "CronJob/report</a>" in viewer.get("/pending/", {"q": "by-hand"}).content.decode()

    api.create(m.node("large"))
    await_waiting(worker, ("CronJob/report", "not_started", "sandbox", 2))
    for pod in api.items("/api/v1/pods"):
        api.set_status(pod, m.pod_status())
    worker.poll_until(lambda: "It runs." in page_of(viewer, first))


def test_a_pod_that_stays_in_container_creating_is_listed_and_counted(rig, other_cluster, viewer, monkeypatch):
    api = other_cluster.api
    api.create(m.node("only"))
    api.create(m.pod("silent", node="only") | {"status": kubelet.waiting()})
    worker = rig(other_cluster)
    cache = worker.watch("other").cache
    eventually(lambda: None not in map(cache.observe().of, (START_FAILURES, IMAGE_PULLS)))
    worker.poll()
    assert waiting() == set()

    # Nothing changes in the cluster, so only the time can put it on the list.
    later = timezone.now() + SLOW_START
    monkeypatch.setattr(stages, "timezone", SimpleNamespace(now=lambda: later))
    await_waiting(worker, ("Pod/silent", "not_started", "unknown", 1))
    assert "no Event that we can read says why" in PendingGroup.objects.get().sentence

    fleet = viewer.get("/").context
    badges = {section.label: section.badge for section in fleet["console"].sections}
    assert (badges["Pending"], fleet["totals"].waiting_pods, fleet["rows"][0].waiting_pods) == (1, 1, 1)
    assert fleet["totals"].pending_pods == 0


def test_what_a_hub_cannot_place_is_listed_and_our_taint_is_named(rig, hub, viewer):
    api = hub.api
    hub.install_crds(crds.RESOURCE_BINDINGS, crds.CLUSTER_RESOURCE_BINDINGS, crds.PLACEMENTS)
    for flavor, effect in (("karmada", "NoSchedule"), ("ocm", "NoSelectIfNew")):
        member = api.create(m.member(flavor, f"{flavor}-east"))
        taint = {"key": TAINT_KEY, "value": TAINT_VALUE, "effect": effect, "timeAdded": m.timestamp()}
        api.patch(member, {"metadata": {"labels": {"env": "prod"}}, "spec": {"taints": [taint]}})

    def create(version, kind, name, spec, condition, namespace="default"):
        created = api.create(m.manifest(version, kind, name, metadata={"namespace": namespace}, spec=spec))
        return api.set_status(created, {"conditions": [condition]})

    resource = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    said = f"0/1 clusters are available: 1 cluster(s) had untolerated taint {{{TAINT_KEY}={TAINT_VALUE}:NoSchedule}}."
    binding = create(
        *("work.karmada.io/v1alpha2", "ResourceBinding", "web-deployment"),
        {"resource": resource, "replicas": 4},
        m.condition("Scheduled", False, "NoClusterFit", said),
    )
    cluster_binding = create(
        *("work.karmada.io/v1alpha2", "ClusterResourceBinding", "gold-priorityclass"),
        {"resource": {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "name": "gold"}},
        m.condition("Scheduled", False, "NoClusterFit", said),
        namespace="",
    )
    for env in ("prod", "test"):
        create(
            *("cluster.open-cluster-management.io/v1beta1", "Placement", env),
            {"predicates": [{"requiredClusterSelector": {"labelSelector": {"matchLabels": {"env": env}}}}]},
            m.condition("PlacementSatisfied", False, "NoManagedClusterMatched", "No ManagedCluster matches"),
        )
    worker = rig(hub)
    placements = [(f"Placement/{env}", "not_placed", "placement", 1) for env in ("prod", "test")]
    bindings = ("Deployment/web", "not_placed", "placement", 4), ("PriorityClass/gold", "not_placed", "placement", 1)
    await_waiting(worker, *bindings, *placements)
    groups = {group.name: group for group in PendingGroup.objects.all()}
    assert "our taint, which is on karmada-east" in groups["Deployment/web"].sentence
    assert "Our taint keeps it off ocm-east" in groups["Placement/prod"].sentence
    assert "taint" not in groups["Placement/test"].sentence

    assert groups["PriorityClass/gold"].why.command == "kubectl describe clusterresourcebindings gold-priorityclass"
    assert "several namespaces" not in page_of(viewer, groups["PriorityClass/gold"])

    for each in (binding, cluster_binding):
        api.set_status(each, {"conditions": [m.condition("Scheduled", True, "Success")]})
    await_waiting(worker, *placements)
    for name in ("Deployment/web", "PriorityClass/gold"):
        assert "It is placed." in page_of(viewer, groups[name])
