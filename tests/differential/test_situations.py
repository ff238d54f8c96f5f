"""Ordinary situations, end to end: ask with `schedwatch fit`, apply the same file, and count."""

import json
import subprocess
import sys
from dataclasses import dataclass, field

import pytest

from dashboard.demo import manifests as m
from dashboard.demo.processes import free_port
from dashboard.demo.workloads import pod_webhook, workload
from tests.differential import injector
from tests.differential.clusters import shared_objects
from tests.differential.outcomes import apply_and_count
from tests.differential.plane import TIMEOUT, working_plane
from tests.differential.standins import DISK, ZONE
from tests.differential.workloads import CLUSTER_LABEL
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

GUARDED = {"example.com/policy": "enforced"}
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
NEVER_SHORT = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
DISK_EACH = [{"metadata": {"name": "data"}, "spec": m.claim("data")["spec"]}]


def app(replicas, cpu=None, *, name="app", kind="Deployment", image="1", limit=None, pod=None, **spec):
    resources = {"requests": {"cpu": cpu} if cpu else {}, "limits": {"cpu": limit} if limit else {}}
    container = m.container(image=f"registry.example/app:{image}", resources=resources)
    return workload(kind, name, replicas=replicas, pod_spec={"containers": [container], **(pod or {})}, **spec)


def quota(hard):
    return m.manifest("v1", "ResourceQuota", "team", spec={"hard": hard})


def limit_range(**limits):
    return m.manifest("v1", "LimitRange", "team", spec={"limits": [{"type": "Container", **limits}]})


@dataclass
class Situation:
    """Each has a namespace, and one node with 4 cpu that can attach two disks."""

    applied: dict
    pods_run: int
    before: list = field(default_factory=list)
    labels: dict = field(default_factory=dict)
    later_labels: dict = field(default_factory=dict)  # The namespace gets these once its pods run.


def confined(*, whole_pod):
    """It meets the restricted level. A sidecar does too only if the settings are those of the whole pod."""
    settings = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    own = injector.SIDECAR["securityContext"] | ({} if whole_pod else settings)
    container = m.container(image="registry.example/app:1", securityContext=own)
    return app(1, pod={"containers": [container], "securityContext": settings if whole_pod else {}})


MESHED = [app(1, "100m", name="meshed")]
SITUATIONS = {
    "quota-on-requests": Situation(app(4, "1"), 3, [quota({"requests.cpu": "3"})]),
    "quota-on-limits": Situation(app(4, "1", limit="2"), 2, [quota({"limits.cpu": "4"})]),
    "default-request": Situation(app(5), 2, [limit_range(default={"cpu": "2"})]),
    "above-the-maximum": Situation(app(1, "3", limit="3"), 0, [limit_range(max={"cpu": "2"})]),
    "restricted": Situation(app(1), 0, labels=RESTRICTED),
    "missing-priority-class": Situation(app(1, pod={"priorityClassName": "absent"}), 0),
    "dead-webhook": Situation(app(1), 0, [app(1, name="refused")], GUARDED),
    "sidecar": Situation(app(7, "500m"), 6, MESHED, injector.LABEL),
    "sidecar-meets-level": Situation(confined(whole_pod=True), 1, MESHED, injector.LABEL, RESTRICTED),
    "sidecar-breaks-level": Situation(confined(whole_pod=False), 0, MESHED, injector.LABEL, RESTRICTED),
    "volume-limit": Situation(app(4, kind="StatefulSet", volumeClaimTemplates=DISK_EACH), 2),
    "absent-scheduler": Situation(app(1, pod={"schedulerName": "koord-scheduler"}), 0),
    "new-image": Situation(app(4, "1", image="2"), 4, [app(4, "1")]),
    "new-image-stateful": Situation(app(4, "1", kind="StatefulSet", image="2"), 4, [app(4, "1", kind="StatefulSet")]),
    "rollout-hangs": Situation(app(4, "1", image="2", strategy=NEVER_SHORT), 0, [app(4, "1", strategy=NEVER_SHORT)]),
    "high-priority": Situation(app(2, "2", pod={"priorityClassName": "high"}), 2, [app(4, "1", name="batch")]),
    "over-placeholders": Situation(
        app(2, "2"), 2, [app(2, "2", name="spare", pod={"priorityClassName": "placeholder"})]
    ),
    "claim-in-namespace": Situation(
        app(1, pod={"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}),
        1,
        [m.claim("data")],
    ),
}


def placed_in(name, item):
    item = json.loads(json.dumps(item))
    item["metadata"]["namespace"] = name
    if template := item["spec"].get("template"):
        template["spec"]["nodeSelector"] = {CLUSTER_LABEL: name}
    return item


def set_up(plane):
    dead = {"url": f"https://127.0.0.1:{free_port()}"}
    webhook = pod_webhook("policy", clientConfig=dead, namespaceSelector={"matchLabels": GUARDED})
    for item in (*shared_objects(default_priority=False), webhook):
        plane.api.create(item)
    for name, situation in SITUATIONS.items():
        driver = {"name": DISK, "nodeID": name, "topologyKeys": [ZONE], "allocatable": {"count": 2}}
        plane.api.create(m.namespace(name, situation.labels))
        plane.api.create(m.node(name, cpu="4", labels={CLUSTER_LABEL: name, ZONE: "a"}))
        plane.api.create(m.manifest("storage.k8s.io/v1", "CSINode", name, spec={"drivers": [driver]}))
    plane.await_namespaces()

    def trial(namespace):
        command = plane.kubectl("run", "trial", "--image=app", "--dry-run=server", "-o=json", f"-n={namespace}")
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout

    eventually(lambda: "failed calling webhook" in trial("dead-webhook") and "mesh-proxy" in trial("sidecar"), TIMEOUT)
    plane.apply([placed_in(name, item) for name, each in SITUATIONS.items() for item in each.before])
    plane.settle()
    for name, situation in SITUATIONS.items():
        plane.api.patch(m.namespace(name), {"metadata": {"labels": situation.later_labels}})
    eventually(lambda: plane.api.items("/api/v1/namespaces/dead-webhook/events?fieldSelector=reason=FailedCreate"))


def ask(plane, name):
    """The namespace is given with -n alone."""
    item = placed_in(name, SITUATIONS[name].applied)
    del item["metadata"]["namespace"]
    options = ["-n", name, "--json", "--timeout", str(TIMEOUT), "--kubeconfig", plane.kubeconfig()]
    command = [sys.executable, "-c", "from dashboard.cli import main; main()", "fit", "-", *options]
    return subprocess.run(command, input=json.dumps(item), capture_output=True, text=True)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with working_plane(tmp_path_factory.mktemp("situations")) as plane, injector.Injector(plane):
        set_up(plane)
        answers = [ask(plane, name) for name in SITUATIONS]
        outcomes = apply_and_count(plane, [[placed_in(name, each.applied)] for name, each in SITUATIONS.items()])
    return dict(zip(SITUATIONS, zip(answers, outcomes, strict=True), strict=True))


@pytest.mark.parametrize("name", SITUATIONS)
def test_the_command_says_what_then_happens(results, name):
    done, real = results[name]

    assert real["replicas"] == SITUATIONS[name].pods_run, real
    assert done.stdout, done.stderr
    (answer,) = json.loads(done.stdout)["results"]
    assert (answer["takes_it"], answer["replicas"]) == (real["verdict"], real["replicas"]), answer
    assert done.returncode == (0 if real["verdict"] else 1)
