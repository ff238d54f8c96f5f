"""Manifests that have room, and of which a real API server would start no pod all the same."""

import itertools

import pytest

from dashboard.demo import crds
from dashboard.demo import manifests as make
from dashboard.demo.api import ApiError
from dashboard.demo.workloads import pod_webhook
from scheduling.kube.cache import ClusterCache
from scheduling.rules.usage import compute_usage
from scheduling.simulator.queries.fit import fit
from tests.admission.real import context_of, dry_run, usage_of
from tests.fit.builders import deployment, request
from tests.fit.deployed import workload
from tests.fit.test_provisioning import annotated, named, nfs
from tests.support.lab import Lab
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

ARGO = "argoproj.io/v1alpha1"


@pytest.fixture
def plane(tmp_path):
    """Of its own, since it gains CRDs and a webhook."""
    with Lab(tmp_path) as lab:
        (plane,) = lab.start("own")
        plane.api.create(make.node("n"))
        yield plane


def test_a_rollout_needs_argo_rollouts_and_its_webhook(plane):
    rollout = deployment(kind="Rollout") | {"apiVersion": ARGO}
    rollout["metadata"]["namespace"] = "default"
    path = f"/apis/{ARGO}/namespaces/default"

    plane.api.create(crds._definition(ARGO, "Application", "Namespaced", {}))  # Argo CD has the same group.
    eventually(lambda: plane.api.answers(f"{path}/applications"))
    with pytest.raises(ApiError):
        plane.api.request("POST", f"{path}/rollouts?dryRun=All", rollout)
    answer = fit(usage_of(plane), request(rollout))
    assert answer.fits is False
    assert f"does not serve Rollout ({ARGO})" in answer.reasons[0]

    plane.api.create(crds._definition(ARGO, "Rollout", "Namespaced", {}))
    plane.api.create(make.pod("argo-rollouts-dashboard-0", node="n"))
    eventually(lambda: "Nothing shows that argo-rollouts runs" in fit(usage_of(plane), request(rollout)).reasons[0])
    plane.api.create(make.pod("argo-rollouts-0", node="n"))
    assert fit(usage_of(plane), request(rollout)).fits is True

    rule = {"apiGroups": ["argoproj.io"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["rollouts"]}
    plane.api.create(pod_webhook("hook", rules=[rule]))
    eventually(lambda: "failed calling webhook" in dry_run(plane, rollout))
    answer = fit(usage_of(plane), request(rollout))
    assert answer.fits is False
    assert "has no ready endpoint" in answer.reasons[0]


def test_a_workload_that_is_being_deleted_starts_nothing(plane):
    pod = make.manifest("v1", "Pod", "once", spec={"containers": [make.container()]})
    for manifest in (pod, *map(workload, ("Deployment", "StatefulSet", "DaemonSet", "Job"))):
        metadata = manifest["metadata"] | {"namespace": "default", "finalizers": ["example.com/slow"]}
        stored = plane.api.create(manifest | {"metadata": metadata})
        assert fit(usage_of(plane), request(manifest)).fits is True, manifest["kind"]

        plane.api.delete(stored)
        usage = usage_of(plane)
        answer = fit(usage, request(manifest))
        assert (answer.fits, answer.replicas) == (False, 0), manifest["kind"]
        assert "It is being deleted" in answer.reasons[0]
        assert fit(usage, request(manifest, on_top=True)).fits is True


def test_a_finished_pod_keeps_its_name_until_it_is_deleted(plane):
    pod = make.manifest("v1", "Pod", "once", spec={"containers": [make.container()], "restartPolicy": "Never"})
    stored = plane.api.create(make.pod("once", node="n"))
    cache = ClusterCache(context_of(plane), poll_seconds=1)

    def watched():
        return fit(compute_usage(cache.observe().snapshot), request(pod))

    try:
        eventually(lambda: (snapshot := cache.observe().snapshot) and snapshot.pods)
        plane.api.set_status(stored, {"phase": "Succeeded"})
        eventually(lambda: not cache.observe().snapshot.pods)
        eventually(lambda: watched().fits is False)
        for answer in (watched(), fit(usage_of(plane), request(pod))):
            assert (answer.fits, answer.replicas) == (False, 0)
            assert "It has completed already" in answer.reasons[0]
        assert fit(usage_of(plane), request(pod, deployment())).fits is True

        plane.api.delete(stored)
        eventually(lambda: watched().fits is True)
    finally:
        cache.close()


@pytest.mark.parametrize(
    ("name", "phase", "owned", "fits"),
    [
        ("web-1", "Running", False, None),
        ("web-2", "Succeeded", False, None),
        ("web-2", "Succeeded", True, None),
        ("web-3", "Running", False, True),
    ],
)
def test_a_stateful_set_needs_the_names_of_its_pods(plane, name, phase, owned, fits):
    owner = plane.api.create(make.manifest("v1", "ConfigMap", "other", metadata={"namespace": "default"}))
    plane.api.set_status(plane.api.create(make.pod(name, node="n", owner=owner if owned else None)), {"phase": phase})
    manifest = workload("StatefulSet", replicas=3, spec={"podManagementPolicy": "Parallel"})
    answer = fit(usage_of(plane), request(manifest))
    assert answer.fits is fits
    assert fits or f"names that it needs: {name}." in answer.reasons[0]

    plane.api.create(manifest | {"metadata": manifest["metadata"] | {"namespace": "default"}})
    plane.start_controllers("statefulset")

    def made():
        pods = plane.api.items("/api/v1/pods?labelSelector=controller-revision-hash")
        return {pod["metadata"]["name"] for pod in pods}

    eventually(lambda: made() == {"web-0", "web-1", "web-2"} - {name})
    if name == "web-1":
        refused = manifest | {"spec": manifest["spec"] | {"serviceName": "another"}}
        assert fit(usage_of(plane), request(refused)).fits is False


@pytest.mark.parametrize(("uid", "fits", "phase"), [("", True, "Bound"), ("of-another-cluster", False, "Released")])
def test_a_volume_that_was_saved_with_its_claims_uid_is_never_bound(plane, uid, fits, phase):
    volume = nfs(claimRef={"namespace": "default", "name": "data", "uid": uid})
    assert fit(usage_of(plane), request(volume, named("data"), deployment(claims=["data"]))).fits is fits

    stored = plane.api.create(volume)
    plane.api.create(named("data"))
    plane.start_controllers("persistentvolume-binder")
    eventually(lambda: plane.api.get(stored)["status"]["phase"] == phase)


@pytest.mark.parametrize(
    ("volume", "claim", "phase"),
    [
        (nfs(), named("data"), "Bound"),
        (nfs(claimRef={"namespace": "default", "name": "data"}), named("data"), "Lost"),
        (nfs(), make.claim("data", storageClassName=""), "Lost"),
    ],
)
def test_a_claim_that_was_saved_as_bound_gets_only_a_volume_that_names_no_claim(plane, volume, claim, phase):
    claim = annotated(claim, "pv.kubernetes.io/bind-completed", "yes")
    assert fit(usage_of(plane), request(volume, claim, deployment(claims=["data"]))).fits is (phase == "Bound")

    plane.api.create(volume)
    stored, changes = plane.api.create(claim), map(str, itertools.count())
    plane.start_controllers("persistentvolume-binder")
    # Without a change, the controller looks at the claim again only after 15 s.
    eventually(
        lambda: plane.api.patch(stored, {"metadata": {"labels": {"n": next(changes)}}})["status"]["phase"] == phase
    )


def test_the_old_annotation_for_a_class_still_counts(plane):
    volume = plane.api.create(annotated(nfs(), "volume.beta.kubernetes.io/storage-class", "old"))
    plane.start_controllers("persistentvolume-binder")
    eventually(lambda: plane.api.get(volume)["status"]["phase"] == "Available")
    claim = annotated(make.claim("data", storageClassName="other"), "volume.beta.kubernetes.io/storage-class", "old")
    assert fit(usage_of(plane), request(claim, deployment(claims=["data"]))).fits is True

    stored = plane.api.create(claim)
    eventually(lambda: plane.api.get(stored)["status"]["phase"] == "Bound")


def test_a_claim_that_waits_for_its_consumer_does_not_notice_a_pod_that_names_its_node(plane):
    waiting = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    plane.api.create(make.manifest("storage.k8s.io/v1", "StorageClass", "late", **waiting))
    plane.start_controllers("persistentvolume-binder")
    volume = plane.api.create(nfs(storageClassName="late"))
    eventually(lambda: plane.api.get(volume)["status"]["phase"] == "Available")
    claim, pod = make.claim("data", storageClassName="late"), make.pod("copy", node="n", claims=["data"])
    answer = fit(usage_of(plane), request(claim, {key: pod[key] for key in pod.keys() - {"status"}}))
    assert answer.fits is None
    assert "Use a nodeSelector in place of nodeName" in answer.reasons[0]

    plane.api.create(pod)
    stored = plane.api.create(claim)
    eventually(lambda: plane.api.items("/api/v1/events?fieldSelector=reason=WaitForFirstConsumer"))
    assert plane.api.get(stored)["status"]["phase"] == "Pending"
