"""An admission webhook that cannot be called, and what looks like one."""

import base64
import json
import socket
import ssl
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dashboard.demo import manifests as m
from dashboard.demo.api import ApiError
from dashboard.demo.plane import LIMITED, Context
from dashboard.demo.workloads import pod_webhook, workload
from scheduling.kinds.endpoint_slice import ENDPOINT_SLICES
from scheduling.kinds.event import CREATE_FAILURES
from scheduling.kinds.webhook_configuration import WEBHOOK_KINDS
from scheduling.kube.config.kubeconfig import Catalog
from scheduling.rules.not_created import refused_controllers
from tests.outages.deadlines import WAIT_SECONDS, assert_closes_in_time, next_probe
from tests.outages.reports import poll_fleet_in_two_minutes
from tests.support.rig import changes_sent, set_policy, status
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

CONTROLLERS = ("deployment", "replicaset", "statefulset", "daemonset", "job", "resourcequota")
PASSWORD = "hunter2-from-an-env-value"


@pytest.fixture
def plane(other_cluster):
    other_cluster.api.create(m.node("only"))
    yield other_cluster
    other_cluster.stop_controllers()
    for kind in WEBHOOK_KINDS:
        other_cluster.api.delete(kind.path())
    eventually(lambda: not refusal(other_cluster, "default"))


@pytest.fixture
def dead_url():
    """A port that is ours, on which nothing listens."""
    with closing(socket.socket()) as held:
        held.bind(("127.0.0.1", 0))
        yield f"https://127.0.0.1:{held.getsockname()[1]}/inject"


class Reviewer(BaseHTTPRequestHandler):
    """It denies the pods of one namespace and chokes on those of another, and quotes the pod both times."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        quote = json.dumps(request["object"]["spec"])
        response = {"uid": request["uid"], "allowed": request["namespace"] != "denied", "status": {"message": quote}}
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        choked = request["namespace"] == "choked"
        self.send_response(500 if choked else 200)
        self.send_header("Content-Type", "text/plain" if choked else "application/json")
        self.end_headers()
        self.wfile.write((quote if choked else json.dumps(review)).encode())

    def log_message(self, *_):
        pass


@contextmanager
def live_webhook(plane, handler=Reviewer):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(plane.identity.certificate, plane.identity.key)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            bundle = base64.b64encode(plane.authority.read_bytes()).decode()
            yield {"url": f"https://127.0.0.1:{server.server_port}/review", "caBundle": bundle}
        finally:
            server.shutdown()


def refusal(plane, namespace):
    """What the API server would answer to a new pod, which is how we know that it has taken up a webhook."""
    try:
        plane.api.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", m.pod("p", namespace=namespace))
    except ApiError as error:
        return str(error)
    return ""


def break_with(plane, webhook, *teams):
    for team in teams:
        plane.api.create(m.namespace(team))
    stored = plane.api.create(webhook)
    eventually(lambda: "failed calling webhook" in refusal(plane, teams[0]))
    plane.start_controllers(*CONTROLLERS)
    return stored


def creating_check():
    return next(each for each in status("other").checks if each["name"] == "Creating")


def snapshot_of(worker):
    return worker.watch("other").cache.observe().snapshot


def causes(worker):
    refused = refused_controllers(snapshot_of(worker)) or ()
    return {(each.controller.namespace, *each.controller.workload): each.failure for each in refused}


def is_refusal_cached(worker):
    """With all that is needed to judge it. One in the very second in which its webhook was made does not count."""
    snapshot, refusals = snapshot_of(worker), [each for each in causes(worker).values() if each.webhook]
    if not refusals or None in map(snapshot.of, (*WEBHOOK_KINDS, ENDPOINT_SLICES)):
        return False
    made = max(each.changed for each in snapshot.of(WEBHOOK_KINDS[0]).values())
    return all(each.last_seen > made for each in refusals)


def in_namespace(name):
    return {"matchLabels": {"kubernetes.io/metadata.name": name}}


def test_a_dead_webhook_closes_the_cluster_until_its_configuration_changes(rig, plane, dead_url):
    set_policy(stalled_after_seconds=WAIT_SECONDS)
    worker = rig(plane)
    webhook = break_with(plane, pod_webhook("inject", clientConfig={"url": dead_url}), "shop")
    plane.api.create(workload("Deployment", "web", namespace="shop", replicas=2))
    eventually(lambda: is_refusal_cached(worker))
    assert_closes_in_time(worker, "other")
    plane.stop_controllers()  # As good as backed off: no success will show the repair.
    check = creating_check()
    assert check["detail"] == "Pods cannot be created: calls to the webhook inject.example.com fail."
    assert dead_url in check["evidence"][0] and "connection refused" in check["evidence"][0]
    assert check["evidence"][1] == "It has refused the pods of shop/web."
    assert check["since"] and "kubectl edit mutatingwebhookconfiguration inject" in check["advice"]

    contexts = Catalog([str(worker.kubeconfig)]).read().contexts.values()
    [view] = poll_fleet_in_two_minutes(contexts)
    assert (view.accepting_work, view.reasons) == (False, [check["detail"]])

    worker.watch("other").reread(1)  # A restart of ours. No poll may reopen the cluster while the Events load.
    states = set()
    worker.poll_until(lambda: states.add(status("other").state) or (snapshot_of(worker) and causes(worker)))
    worker.poll(2)
    assert states | {status("other").state} == {"not_ready"}

    webhook["webhooks"][0]["clientConfig"]["url"] += "/v2"
    plane.api.patch(webhook, {"webhooks": webhook["webhooks"]})
    worker.await_state("other", "ready")
    assert causes(worker) and changes_sent(plane) == []


def test_the_cluster_reopens_when_the_webhooks_service_gains_a_ready_endpoint(rig, plane):
    set_policy(stalled_after_seconds=0)
    break_with(plane, pod_webhook("policy", kind="ValidatingWebhookConfiguration"), "shop")
    metadata = {"namespace": "policy", "labels": {"kubernetes.io/service-name": "policy"}}
    endpoint = {"addresses": ["192.0.2.1"], "conditions": {"ready": False}}  # Never called: there is no Service.
    fields = {"addressType": "IPv4", "endpoints": [endpoint]}
    endpoints = plane.api.create(m.manifest("discovery.k8s.io/v1", "EndpointSlice", "a", metadata=metadata, **fields))
    plane.api.create(workload("Deployment", "web", namespace="shop"))
    worker = rig(plane)
    worker.await_state("other", "not_ready")
    plane.stop_controllers()
    assert creating_check()["evidence"][-1] == "Its Service policy/policy has no ready endpoint."

    plane.api.patch(endpoints, {"endpoints": [endpoint | {"conditions": {"ready": True}}]})
    worker.await_state("other", "ready")
    assert plane.api.items("/api/v1/pods") == []


def test_refusals_that_do_not_hit_everyone_leave_the_cluster_open_and_get_their_causes(rig, plane, dead_url):
    api, dead = plane.api, {"clientConfig": {"url": dead_url}}
    env = {"containers": [m.container(env=[{"name": "PASSWORD", "value": PASSWORD}])]}
    expected = {
        ("quota", "Deployment", "app"): ("quota", "exceeded quota: none, requested: pods=1"),
        ("limits", "StatefulSet", "app"): ("limit_range", "maximum cpu usage per Container is 1"),
        ("priority", "Job", "app"): ("refused", "no PriorityClass with name absent was found"),
        ("own-webhook", "DaemonSet", "app"): ("webhook", 'failed calling webhook "own.example.com"'),
        ("opted-in", "ReplicaSet", "labelled"): ("webhook", 'failed calling webhook "opt-in.example.com"'),
        ("singled-out", "Deployment", "app"): ("webhook", 'failed calling webhook "conditional.example.com"'),
        ("denied", "Deployment", "app"): ("webhook", 'admission webhook "live.example.com" denied the request'),
        ("choked", "Deployment", "app"): ("webhook", 'failed calling webhook "live.example.com"'),
    }
    pod_specs = {
        "limits": {"containers": [m.container(requests={"cpu": "2"}) | {"resources": {"limits": {"cpu": "2"}}}]},
        "priority": {"priorityClassName": "absent"},
    }
    for namespace, _, _ in expected:
        api.create(m.namespace(namespace))
    used_up = {"spec": {"hard": {"pods": "0"}}, "status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}}
    api.create(m.manifest("v1", "ResourceQuota", "none", metadata={"namespace": "quota"}, **used_up))
    limits = {"limits": [{"type": "Container", "max": {"cpu": "1"}}]}
    api.create(m.manifest("v1", "LimitRange", "small", metadata={"namespace": "limits"}, spec=limits))
    condition = {"name": "one-team", "expression": "request.namespace == 'singled-out'"}
    set_policy(stalled_after_seconds=0)
    with live_webhook(plane) as live:
        api.create(pod_webhook("own", namespaceSelector=in_namespace("own-webhook"), **dead))
        api.create(pod_webhook("opt-in", objectSelector={"matchLabels": {"app": "labelled"}}, **dead))
        api.create(pod_webhook("conditional", matchConditions=[condition], **dead))
        api.create(pod_webhook("optional", failurePolicy="Ignore", **dead))
        api.create(pod_webhook("live", clientConfig=live))
        eventually(lambda: refusal(plane, "denied"))
        plane.start_controllers(*CONTROLLERS)
        for namespace, kind, name in expected:
            api.create(workload(kind, name, namespace=namespace, pod_spec=pod_specs.get(namespace, env)))
        worker = rig(plane)

        def all_known():
            assert status("other").state == "ready"
            assert causes(worker).keys() == expected.keys()
            return is_refusal_cached(worker)

        worker.poll_until(all_known)
        worker.poll(2)
        plane.stop_controllers()
    assert (status("other").state, status("other").accepting_work) == ("ready", True)
    assert creating_check()["detail"].startswith("The pods of 8 workloads are refused")
    for key, failure in causes(worker).items():
        assert failure.cause == expected[key][0] and expected[key][1] in failure.message
    assert api.items("/api/v1/pods") == []  # So no success has kept the cluster open.
    assert PASSWORD in json.dumps(api.items("/api/v1/events"))
    assert PASSWORD not in repr(vars(snapshot_of(worker)))


def test_events_are_read_by_reason_and_only_while_something_is_stuck(rig, plane):
    def selectors():
        reads = [each.uri for each in plane.requests() if each.path.endswith(("/events", "/endpointslices"))]
        return {uri.partition("fieldSelector=")[2].partition("&")[0] for uri in reads}

    plane.api.create(workload("ReplicaSet", "old", replicas=0))
    plane.api.create(workload("Job", "paused", suspend=True))
    worker = rig(plane)
    worker.poll(2)
    assert (selectors(), snapshot_of(worker).of(CREATE_FAILURES)) == (set(), {})
    assert creating_check()["detail"] == "No controller's pods are refused."

    lacking = plane.api.create(workload("ReplicaSet", "new"))
    eventually(lambda: snapshot_of(worker).of(CREATE_FAILURES) is None or selectors())
    for _ in range(2):  # Far less than the half of the default wait for which an Event's own time vouches.
        next_probe(worker, "other")
    assert CREATE_FAILURES.name in worker.watch("other").cache._reflectors
    assert eventually(selectors) == {"reason%3DFailedCreate"}
    plane.api.delete(lacking)
    eventually(lambda: CREATE_FAILURES.name not in worker.watch("other").cache._reflectors)
    assert snapshot_of(worker).of(CREATE_FAILURES) == {}


def test_without_the_rights_the_check_is_not_made_and_says_how_to_grant_them(rig, plane):
    rbac = "rbac.authorization.k8s.io"
    rules = [{"apiGroups": [""], "resources": ["nodes", "pods", "namespaces"], "verbs": ["get", "list", "watch"]}]
    plane.api.create(m.manifest(f"{rbac}/v1", "ClusterRole", "old", rules=rules))
    role, user = {"apiGroup": rbac, "kind": "ClusterRole", "name": "old"}, {"kind": "User", "name": LIMITED}
    plane.api.create(m.manifest(f"{rbac}/v1", "ClusterRoleBinding", "old", roleRef=role, subjects=[user]))
    worker = rig(Context(plane, user=LIMITED))
    worker.await_state("other", "ready")
    worker.poll_until(lambda: creating_check()["grant"])
    assert not creating_check()["checked"] and status("other").accepting_work
    assert "replicasets.apps" in creating_check()["grant"] and "--resource=events" in creating_check()["grant"]
