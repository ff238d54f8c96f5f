"""`--server-dry-run`, against a real API server with a webhook and a policy that the model cannot evaluate."""

import base64
import json
from http.server import BaseHTTPRequestHandler

import pytest

from dashboard.demo import manifests as make
from dashboard.demo.plane import LIMITED, Context
from dashboard.demo.workloads import pod_webhook, workload
from scheduling.dry_run import with_dry_runs
from scheduling.kinds.common.permissions import Role
from scheduling.manifests.sources import Source
from scheduling.manifests.workloads import read_manifest
from scheduling.rbac.features import permissions_of
from scheduling.simulator.admission.steps import admit
from scheduling.simulator.state.cluster import ClusterState
from tests.admission.builders import POLICY_API, verdict
from tests.admission.random_pods import ENFORCE
from tests.admission.real import await_quotas, context_of, create_namespace, dry_run, usage_of
from tests.admission.test_webhooks import rules
from tests.outages.test_creating import live_webhook
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

TEAM = "asked"
SELECTOR = {"matchLabels": {"kubernetes.io/metadata.name": TEAM}}
PASSWORD = "hunter2-from-an-env-value"


class Injector(BaseHTTPRequestHandler):
    """It adds a sidecar, and denies a pod with an env by quoting it."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        env = request["object"]["spec"]["containers"][0].get("env")
        patch = [{"op": "add", "path": "/spec/containers/-", "value": make.container("proxy", {"cpu": "250m"})}]
        answer = {
            "allowed": True,
            "patchType": "JSONPatch",
            "patch": base64.b64encode(json.dumps(patch).encode()).decode(),
        }
        if env:
            answer = {"allowed": False, "status": {"message": f"use a Secret for {env}"}}
        review = {"apiVersion": POLICY_API.replace("registration", ""), "kind": "AdmissionReview"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review | {"response": answer | {"uid": request["uid"]}}).encode())

    def log_message(self, *_):
        pass


def web(kind="Deployment", cpu="1", pod_spec=None, container=None, namespace=TEAM, **spec):
    containers = [make.container(requests={"cpu": cpu}, **container or {})]
    return workload(kind, "web", namespace=namespace, pod_spec={"containers": containers} | (pod_spec or {}), **spec)


@pytest.fixture(scope="module")
def guarded(plane):
    if not plane.api.answers(f"/apis/{POLICY_API}/validatingadmissionpolicies"):
        pytest.skip("Admission policies need Kubernetes 1.30")
    create_namespace(plane, TEAM)
    plane.api.create(web(replicas=0))
    plane.api.create(
        make.manifest("v1", "ResourceQuota", "q", metadata={"namespace": TEAM}, spec={"hard": {"cpu": "4"}})
    )
    await_quotas(plane)
    policy = {
        "matchConstraints": {"resourceRules": rules("apps", "deployments"), "namespaceSelector": SELECTOR},
        "validations": [{"expression": "object.spec.replicas < 5", "message": "too many replicas"}],
    }
    binding = {"policyName": "few", "validationActions": ["Deny"]}
    with live_webhook(plane, Injector) as live:
        guards = [
            plane.api.create(make.manifest(POLICY_API, "ValidatingAdmissionPolicy", "few", spec=policy)),
            plane.api.create(make.manifest(POLICY_API, "ValidatingAdmissionPolicyBinding", "few", spec=binding)),
            plane.api.create(pod_webhook("inject", clientConfig=live, namespaceSelector=SELECTOR)),
        ]
        eventually(lambda: "too many replicas" in dry_run(plane, web(replicas=5)))
        eventually(lambda: "proxy" in str(dry_run(plane, make.pod("p", namespace=TEAM, requests={"cpu": "1"}))))
        yield plane
        for each in guards:
            plane.api.delete(each)


def asked(plane, *manifests, entry=None):
    usage = usage_of(plane)
    request = with_dry_runs(context_of(plane, entry), usage, read_manifest([Source(json.dumps(manifests).encode())]))
    return admit(ClusterState(request.applied_to(usage)), request.pod_sets[0])


def test_it_learns_what_the_model_cannot_and_stores_nothing(guarded):
    new = web() | {"metadata": {"name": "new", "namespace": TEAM}}

    admission = asked(guarded, new)

    assert (verdict(admission), admission.caveats, admission.pod_set.requests["cpu"]) == (True, [], 1250)
    assert guarded.api.find(new) is None
    assert guarded.api.items(f"/api/v1/namespaces/{TEAM}/pods") == []


CLAIM = {"metadata": {"name": "data"}, "spec": make.claim("")["spec"]}
MOUNT = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
ROBOT = make.manifest("v1", "ServiceAccount", "robot", metadata={"namespace": TEAM})
HIGH = make.manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=5)
VERDICTS = {
    "a policy denies the workload": ([web(replicas=5)], "refused", "too many replicas"),
    "a webhook denies the pod": (
        [web(container={"env": [{"name": "A", "value": PASSWORD}]})],
        "webhook",
        "use a Secret",
    ),
    "claim templates": ([web("StatefulSet", container=MOUNT, volumeClaimTemplates=[CLAIM])], True, ""),
    "a ServiceAccount that it brings": ([web(pod_spec={"serviceAccountName": "robot"}), ROBOT], True, ""),
    "a class that it brings": ([web("Job", pod_spec={"priorityClassName": "high"}), HIGH], True, "Before the manifest"),
    "a level that it brings": ([web("Job"), make.namespace(TEAM, {ENFORCE: "restricted"})], "pod_security", ""),
    "over quota only with the sidecar": ([web(cpu="4")], None, "over a quota"),
    "a missing namespace": ([web(namespace="new")], True, "needs the namespace new"),
}


@pytest.mark.parametrize(("manifests", "expected", "words"), VERDICTS.values(), ids=list(VERDICTS))
def test_verdict(guarded, manifests, expected, words):
    admission = asked(guarded, *manifests)

    said = f"{admission.refusal} {admission.caveats}"
    assert verdict(admission) == expected and words in said and PASSWORD not in said


def test_a_user_who_may_not_create_pods_gets_no_yes(guarded):
    admission = asked(guarded, web("Job"), entry=Context(guarded, user=LIMITED))

    assert verdict(admission) is None and "cannot create resource" in admission.caveats[-1].sentence


def test_no_role_may_create_anything():
    assert "create" not in {permission.verb for role in Role for permission in permissions_of(role)}
