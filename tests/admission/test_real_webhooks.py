"""Reading what webhooks depend on, from a real API server."""

import pytest

from dashboard.demo import manifests as make
from dashboard.demo.plane import LIMITED, Context
from dashboard.demo.workloads import pod_webhook
from scheduling.kinds import ADMISSION_KINDS
from scheduling.kinds.endpoint_slice import ENDPOINT_SLICES
from scheduling.kube.cache import ClusterCache
from tests.admission.builders import verdict
from tests.admission.real import admitted, context_of, create_namespace, dry_run, state_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.real


def endpoints(service):
    metadata = {"namespace": "hooked", "labels": {"kubernetes.io/service-name": service}}
    return make.manifest("discovery.k8s.io/v1", "EndpointSlice", service, metadata=metadata, addressType="IPv4")


def test_only_the_endpoints_of_webhooks_are_read_and_none_is_a_refusal(plane, request):
    create_namespace(plane, "hooked", {"hooked": "yes"})
    for service in ("first", "second", "unrelated"):
        plane.api.create(endpoints(service))
    cache = ClusterCache(context_of(plane), poll_seconds=1)
    request.addfinalizer(cache.close)

    def cached_slices():
        snapshot = cache.observe().snapshot
        assert snapshot and snapshot.of(ENDPOINT_SLICES) is not None
        return sorted(snapshot.of(ENDPOINT_SLICES))

    eventually(lambda: cached_slices() == [])
    for services in (["first"], ["first", "second"]):
        target = {"service": {"namespace": "hooked", "name": services[-1]}}
        hook = pod_webhook(services[-1], clientConfig=target, namespaceSelector={"matchLabels": {"hooked": "yes"}})
        stored = plane.api.create(hook)
        request.addfinalizer(lambda stored=stored: plane.api.delete(stored))
        eventually(lambda services=services: cached_slices() == [f"hooked/{name}" for name in services])

    pod = make.pod("p", namespace="hooked")
    eventually(lambda: "failed calling webhook" in dry_run(plane, pod))
    assert "its Service hooked/first has no ready endpoint" in admitted(state_of(plane), pod).refusal.sentence


def test_a_role_without_the_rights_leaves_the_checks_out(plane):
    rules = [{"apiGroups": [""], "resources": ["nodes", "pods", "namespaces"], "verbs": ["get", "list"]}]
    rbac = "rbac.authorization.k8s.io"
    plane.api.create(make.manifest(f"{rbac}/v1", "ClusterRole", "old", rules=rules))
    grant = {"roleRef": {"kind": "ClusterRole", "name": "old"}, "subjects": [{"kind": "User", "name": LIMITED}]}
    plane.api.create(make.manifest(f"{rbac}/v1", "ClusterRoleBinding", "old", **grant))

    state = eventually(lambda: state_of(plane, Context(plane, user=LIMITED)))
    admission = admitted(state, make.pod("p", serviceAccountName="missing"))

    assert {kind.name for kind in ADMISSION_KINDS if not kind.discovered} <= state.snapshot.forbidden
    assert verdict(admission) is True
    assert any("may not read resourcequotas" in caveat.sentence for caveat in admission.caveats)
