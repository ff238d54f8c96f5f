"""Admission against the real API server. For a longer run, set ADMISSION_NAMESPACES to a number of namespaces."""

import os
from collections import Counter

import msgspec
import pytest

from dashboard.demo import manifests as make
from dashboard.demo.api import ApiError
from scheduling.kinds.common.podspec import PodSpec
from scheduling.kinds.common.quantities import exact
from scheduling.kinds.common.requests import pod_requests
from scheduling.simulator.admission.quota_ledger import QuotaLedger
from scheduling.simulator.admission.resources import all_containers, limits_of, requests_of
from scheduling.simulator.admission.steps import admit
from scheduling.simulator.results import Cause
from tests.admission.random_pods import CLASSES, RandomAdmission
from tests.admission.real import admitted, await_quotas, create_namespace, dry_run, state_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

NAMESPACES = int(os.environ.get("ADMISSION_NAMESPACES", 12))
PODS_PER_NAMESPACE = 25
WANTED = 8


@pytest.fixture(scope="module")
def scene(plane):
    for each in CLASSES:
        plane.api.create(each)
    yield RandomAdmission(NAMESPACES, plane.minor)
    for each in CLASSES:
        plane.api.delete(each)


def essence(spec):
    sizes = [(each.name, exact(requests_of(each)), exact(limits_of(each))) for each in all_containers(spec)]
    classes = spec.priority_class_name, spec.priority, spec.preemption_policy, exact(spec.overhead or {})
    return sizes, classes, spec.node_selector, set(spec.tolerations)


def outcome(state, plane, manifest):
    """Asserts that the model refuses the pod if the API server does, and otherwise stores the same."""
    ours = admitted(state, manifest)
    over_quota = state.extension(QuotaLedger).shortfalls(ours.pod_set)
    cause = ours.refusal.cause if ours.refusal else Cause.QUOTA if over_quota else None

    def agrees():  # The API server's plugins hear of new objects a little late.
        real = dry_run(plane, manifest)
        assert isinstance(real, str) == bool(cause), (manifest, real, ours.refusal, over_quota)
        if not cause:
            stored = msgspec.convert(real["spec"], PodSpec)
            assert essence(ours.pod_set.spec) == essence(stored), manifest
            assert ours.pod_set.requests == pod_requests(stored), manifest
        return True

    eventually(agrees)
    if not ours.refusal:
        again = admit(state, ours.pod_set)
        assert (again.refusal, essence(again.spec)) == (None, essence(ours.spec))
    return cause


def create_sized_namespaces(plane, scene, prefix, *, quotas):
    names = [f"{prefix}-{index}" for index in range(NAMESPACES)]
    for name in names:
        selector = {"scheduler.alpha.kubernetes.io/node-selector": "disk=ssd, pool=metal"}
        create_namespace(plane, name, annotations=selector if scene.chance(0.15) else None)
        plane.api.create(make.manifest("v1", "ServiceAccount", "robot", metadata={"namespace": name}))
        if scene.chance(0.6) and isinstance(dry_run(plane, limit_range := scene.limit_range(name)), dict):
            plane.api.create(limit_range)
        for index in range(scene.choice(quotas)):
            plane.api.create(scene.quota(f"quota-{index}", name))
    await_quotas(plane)
    return names


def test_pods_get_the_same_defaults_and_refusals(plane, scene):
    names = create_sized_namespaces(plane, scene, "sized", quotas=[0, 0, 1, 2])
    state = state_of(plane)

    pods = [scene.sized_pod("p", name) for name in names for _ in range(PODS_PER_NAMESPACE)]
    seen = Counter(outcome(state, plane, pod) for pod in pods)

    print(seen)
    assert seen.keys() == {None, Cause.QUOTA, Cause.LIMIT_RANGE, Cause.REFUSED}


def test_pod_security_refuses_the_same_pods(plane, scene):
    create_namespace(plane, "privileged")
    names = [f"secured-{index}" for index in range(NAMESPACES)]
    for name in names:
        create_namespace(plane, name, scene.security_labels())
    state = state_of(plane)

    pods = [scene.secured_pod("p", name) for name in names for _ in range(PODS_PER_NAMESPACE)]
    anywhere = {"name": "p", "namespace": "privileged"}
    valid = [pod for pod in pods if isinstance(dry_run(plane, pod | {"metadata": pod["metadata"] | anywhere}), dict)]
    seen = Counter(outcome(state, plane, pod) for pod in valid)

    print(seen)
    assert min(seen[None], seen[Cause.POD_SECURITY]) > len(pods) / 5


def create_until_refused(plane, pod, prefix):
    for index in range(WANTED):
        try:
            plane.api.create(pod | {"metadata": pod["metadata"] | {"name": f"{prefix}-{index}"}})
        except ApiError as error:
            assert "exceeded quota" in str(error)
            return index
    return WANTED


def test_the_ledger_counts_as_the_api_server_does(plane, scene):
    names = create_sized_namespaces(plane, scene, "counted", quotas=[1, 2, 3])
    state = state_of(plane)
    ledger, counts = state.extension(QuotaLedger), []
    for name in names:
        pods = (scene.sized_pod("p", name) for _ in range(12))
        for index, pod in enumerate([each for each in pods if outcome(state.fork(), plane, each) is None][:3]):
            pod_set = admitted(state, pod).pod_set
            counts.append(ledger.allowed(pod_set, WANTED))
            assert create_until_refused(plane, pod, f"set-{index}") == counts[-1], pod
            ledger.charge(pod_set, counts[-1])
    assert len(set(counts)) > 3

    # Once every pod is credited, a quota that is full has as much room as an empty one.
    full = state_of(plane)
    for pod in full.snapshot.pods.values():
        full.extension(QuotaLedger).credit(pod)
    for name in names:
        pod_set = admitted(full, scene.sized_pod("p", name)).pod_set
        assert full.extension(QuotaLedger).shortfalls(pod_set, 99) == QuotaLedger(state).shortfalls(pod_set, 99)
