"""Operators' workloads in fit: the pods that each makes, and what we cannot tell."""

import random
from contextlib import suppress
from copy import deepcopy

import msgspec
import pytest

from dashboard.demo.manifests import condition
from scheduling.kinds.pod import PODS, Owner
from scheduling.manifests.documents import ManifestError
from scheduling.manifests.operators import OPERATED_KINDS, OPERATORS
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.request import FitRequest
from tests.admission.builders import namespace, quota, usage_of
from tests.fit.builders import apart, ask, cpu, node, pod, request, term, workloads
from tests.manifests.operators import (
    OPERATOR_PODS,
    SAMPLES,
    job_set,
    leader_worker_set,
    mpi_job,
    own_pod,
    pytorch_job,
    ray_cluster,
    ray_job,
    ray_service,
    ray_spec,
    replicated,
    template,
    volcano_job,
)
from tests.rules.builders import read, stored

SERVED = frozenset(kind.name for kind in OPERATED_KINDS)
MI = 2**20
CRASHING = {"phase": "Running", "conditions": [condition("Ready", False)]}


def answer(manifest, cores=100, objects=(), operators=OPERATOR_PODS, **overrides):
    running = [read(PODS, stored(each)) for each in operators]
    return ask([node("n", cpu=str(cores)), *running, *objects], manifest, **{"served": SERVED} | overrides)


def existing(name, *, manifest=None, **status):
    """The sample's pods, and its object as a snapshot's argument."""
    sample, roles = SAMPLES[name]
    kind = OPERATORS[sample["apiVersion"], sample["kind"]].watched
    pods = [
        pod(f"{role}-{index}", "n", labels=labels, fields={"owner": Owner(kind="Any", name=owner)}, **cpu("1"))
        for role, (count, owner, labels) in roles.items()
        for index in range(count)
    ]
    return pods, {kind.name: {"default/train": read(kind, stored((manifest or sample) | {"status": status}))}}


@pytest.mark.parametrize("name", SAMPLES)
def test_crds_that_an_operator_left_behind_are_no_yes(name):
    pods, _ = existing(name)
    found = answer(SAMPLES[name][0] | {"metadata": {"name": "other"}}, objects=pods, operators=())

    assert found.fits is None
    assert "the cluster has no pod of that name" in found.reasons[0]
    assert answer(SAMPLES[name][0], 1, operators=()).fits is False


@pytest.mark.parametrize(
    ("operators", "fits"),
    [
        ([own_pod("ml-kuberay-operator-1")], True),
        ([own_pod("renamed-1", labels={"app": "kuberay-operator"})], True),
        ([own_pod("kuberay-operator-1", phase="Pending"), own_pod("kuberay-operator-2")], True),
        ([own_pod("kuberay-operator-1", phase="Pending")], None),
        ([own_pod("kuberay-operator-1") | {"status": CRASHING}], None),
        ([own_pod("kuberay-apiserver-1"), own_pod("mpi-operator-1")], None),
    ],
)
def test_a_yes_needs_a_ready_pod_of_its_own_operator(operators, fits):
    assert answer(ray_cluster(), operators=operators).fits is fits


def test_every_row_has_a_sample():
    assert {each.title for each in OPERATORS.values()} == SAMPLES.keys()


@pytest.mark.parametrize("name", SAMPLES)
def test_it_fits_exactly_where_all_its_pods_do(name):
    manifest, roles = SAMPLES[name]
    cores = sum(count for count, _, _ in roles.values()) - (name == "RayJob") / 2

    found = answer(manifest, cores)

    assert found.fits is True
    assert {line.workload: line.wanted for line in found.workloads} == {
        f"{name}/train ({role})": count for role, (count, _, _) in roles.items()
    }
    assert answer(manifest, cores - 0.5).fits is False


@pytest.mark.parametrize("name", SAMPLES)
def test_a_cluster_without_the_kind_is_a_no(name):
    found = answer(SAMPLES[name][0], served=frozenset())

    assert found.fits is False
    assert f"does not serve {name} ({SAMPLES[name][0]['apiVersion']})" in found.reasons[0]


def test_even_without_pods_it_needs_its_kind():
    assert answer(leader_worker_set(replicas=0), served=frozenset()).fits is False
    assert answer(job_set(), served=frozenset(), jobsets=None).fits is None


COUNTS = {
    "completions cap a Job": (
        job_set({"name": "a", "template": {"spec": {"parallelism": 5, "completions": 2, "template": template()}}}),
        [2],
    ),
    "a group of one": (leader_worker_set({"size": 1}), [2, 0]),
    "the minimum wins": (ray_cluster({"replicas": 1, "minReplicas": 3}), [1, 3]),
    "the maximum wins": (ray_cluster({"replicas": 9, "maxReplicas": 3}), [1, 3]),
    "no replicas are given": (ray_cluster({"replicas": None}), [1, 0]),
    "hosts for each replica": (ray_cluster({"numOfHosts": 4}), [1, 8]),
    "a suspended group": (ray_cluster({"suspend": True}), [1, 0]),
    "the operator submits": (ray_job(submissionMode="HTTPMode"), [1, 2]),
    "another cluster runs it": (ray_job(clusterSelector={"ray.io/cluster": "shared"}), [1]),
}


@pytest.mark.parametrize(("manifest", "counts"), COUNTS.values(), ids=list(COUNTS))
def test_counts(manifest, counts):
    assert [each.replicas for each in workloads(manifest)] == counts


def test_an_autoscaler_raises_the_number_of_groups():
    target = {"kind": "LeaderWorkerSet", "name": "train"}
    autoscaler = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "a"}}
    autoscaler["spec"] = {"scaleTargetRef": target, "minReplicas": 5}

    assert [each.replicas for each in workloads(leader_worker_set(), autoscaler)] == [5, 10]


OWN_RESOURCES = {"resources": {"requests": {"cpu": "2"}}}
REQUESTS = {
    "the leader has its own template": (leader_worker_set({"leaderTemplate": template("3")}), 0, (3000, 0)),
    "the autoscaler": (ray_cluster(enableInTreeAutoscaling=True), 0, (1500, 512 * MI)),
    "a larger autoscaler": (ray_cluster(enableInTreeAutoscaling=True, autoscalerOptions=OWN_RESOURCES), 0, (3000, 0)),
    "a worker waits for the head": (ray_cluster({"template": template("100m")}), 1, (200, 256 * MI)),
    "the submitter": (ray_job(), 2, (500, 200 * MI)),
    "its own submitter": (ray_job(submitterPodTemplate=template("2")), 2, (2000, 0)),
    "the submitter as a sidecar": (ray_job(submissionMode="SidecarMode"), 0, (1500, 200 * MI)),
    "a worker waits for the master": (pytorch_job(template("10m", "pytorch")), 1, (50, 10 * MI)),
}


@pytest.mark.parametrize(("manifest", "index", "expected"), REQUESTS.values(), ids=list(REQUESTS))
def test_requests_include_what_the_operator_adds(manifest, index, expected):
    requests = workloads(manifest)[index].requests

    assert (requests["cpu"], requests.get("memory", 0)) == expected


def test_a_container_may_mount_the_token_that_kuberay_adds():
    head = template()
    head["spec"]["containers"][0]["volumeMounts"] = [{"name": "ray-token", "mountPath": "/token"}]

    assert answer(ray_cluster(head=head, authOptions={"enableK8sTokenAuth": True})).fits is True


def test_an_added_port_is_a_host_port_on_the_hosts_network():
    found = answer(pytorch_job(template(name="pytorch", hostNetwork=True)))

    assert (found.fits, found.replicas) == (False, 1)


def test_an_added_container_must_pass_pod_security():
    secure = template(securityContext={"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}})
    secure["spec"]["containers"][0]["securityContext"] = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    }
    cluster = usage_of(namespace({"pod-security.kubernetes.io/enforce": "restricted"}), *OPERATOR_PODS, served=SERVED)

    def fits(**spec):
        return fit(cluster, request(ray_cluster({"template": secure}, head=secure, **spec))).fits

    assert (fits(), fits(enableInTreeAutoscaling=True)) == (True, False)


@pytest.mark.parametrize(
    ("manifest", "resource", "needed"),
    [
        (pytorch_job(), "services", 4),
        (job_set(), "count/jobs.batch", 2),
        (ray_job(), "count/rayjobs.ray.io", 1),
        (leader_worker_set(), "count/statefulsets.apps", 3),
    ],
)
def test_a_quota_counts_the_other_objects(manifest, resource, needed):
    def fits(hard):
        return fit(usage_of(quota({resource: str(hard)}, {}), *OPERATOR_PODS, served=SERVED), request(manifest)).fits

    assert (fits(needed), fits(needed - 1)) == (True, False)


BY_INDEX = apart(term(matchLabelKeys=["jobset.sigs.k8s.io/job-index"], app="x"))
NEVER_YES = {
    "a suspended JobSet": (job_set(suspend=True), "suspended"),
    "a suspended RayJob": (ray_job(suspend=True), "suspended"),
    "a service's suspended cluster": (ray_service(rayClusterConfig=ray_spec(suspend=True)), "suspended"),
    "a suspended MPIJob": (mpi_job(runPolicy={"suspend": True}), "suspended"),
    "another manager": (job_set(managedBy="kueue.x-k8s.io/multikueue"), "managed by"),
    "exclusive Jobs": (
        job_set(metadata={"annotations": {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}}),
        "topology domain",
    ),
    "exclusive groups": (
        leader_worker_set(metadata={"annotations": {"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}}),
        "topology domain",
    ),
    "a misspelt count": (ray_cluster({"replica": 500}), "spec.workerGroupSpecs[0].replica,"),
    "claims": (leader_worker_set({"volumeClaimTemplates": [{"metadata": {"name": "a"}}]}), "volumeClaimTemplates"),
    "a gang": (pytorch_job(runPolicy={"schedulingPolicy": {"minAvailable": 4}}), "gang scheduler"),
    "a batch scheduler": (ray_cluster(metadata={"labels": {"volcano.sh/queue-name": "a"}}), "batch scheduler"),
    "a label for each pod": (job_set(replicated(pods=template(**BY_INDEX))), "jobset.sigs.k8s.io/job-index"),
    "a cluster that must exist": (ray_job(clusterSelector={"ray.io/cluster": "shared"}), "must exist"),
}


@pytest.mark.parametrize(("manifest", "reason"), NEVER_YES.values(), ids=list(NEVER_YES))
def test_what_we_cannot_tell_is_named(manifest, reason):
    found = answer(manifest)

    assert found.fits is None
    assert reason in " ".join(found.reasons)


def test_affinity_sees_the_operators_labels():
    selector = {"matchLabels": {"jobset.sigs.k8s.io/jobset-name": "train"}}
    found = answer(job_set(replicated(pods=template(**apart(term(labelSelector=selector))))))

    assert (found.fits, found.replicas) == (False, 1)


def test_stages_that_do_not_fit_at_once_are_no_no():
    manifest = job_set(replicated("first"), replicated("then", dependsOn=[{"name": "first", "status": "Complete"}]))

    assert (answer(manifest, 12).fits, answer(manifest, 6).fits) == (True, None)


@pytest.mark.parametrize("name", SAMPLES)
def test_one_that_runs_is_not_counted_twice(name):
    pods, kinds = existing(name)
    manifest = SAMPLES[name][0]

    assert answer(manifest, len(pods), pods, **kinds).fits is (None if name == "RayService" else True)
    assert answer(manifest, 2 * len(pods), pods, **kinds).fits is True
    assert answer(manifest, len(pods), pods, on_top=True, **kinds).fits is False


UPDATES = {
    "one more worker": ("RayCluster", ray_cluster({"replicas": 3}), {3: False, 4: True}),
    "larger workers": ("RayCluster", ray_cluster({"template": template("2")}), {7: None, 8: True}),
    "one more group": ("LeaderWorkerSet", leader_worker_set(replicas=3), {8: False, 9: True}),
    "a count that is left to an autoscaler": (
        "LeaderWorkerSet",
        leader_worker_set({"workerTemplate": template("2")}, replicas=None),
        {100: None},
    ),
    "another template for a job": ("JobSet", job_set(replicated(pods=template("2"))), {6: None, 100: None}),
    "another count for a job": ("JobSet", job_set(replicated(replicas=3)), {6: None, 100: None}),
}


@pytest.mark.parametrize(("name", "manifest", "by_cores"), UPDATES.values(), ids=list(UPDATES))
def test_updates(name, manifest, by_cores):
    pods, kinds = existing(name)

    assert {cores: answer(manifest, cores, pods, **kinds).fits for cores in by_cores} == by_cores


def test_a_stored_object_keeps_no_env_value_and_may_have_the_webhooks_defaults():
    with_env = template(restartPolicy="OnFailure")
    pods, kinds = existing("JobSet", manifest=job_set(replicated(pods=with_env)))
    assert answer(job_set(), 6, pods, **kinds).fits is True

    with_env["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": "hunter2"}]
    manifest = job_set(replicated(pods=with_env))
    pods, kinds = existing("JobSet", manifest=manifest)
    assert answer(manifest, 6, pods, **kinds).fits is True
    with_env["spec"]["containers"][0]["env"][0]["value"] = "another"
    assert answer(job_set(replicated(pods=with_env)), 6, pods, **kinds).fits is None
    sent = msgspec.json.encode(request(manifest))
    assert "hunter2" not in f"{kinds} {sent}"
    assert msgspec.json.decode(sent, type=FitRequest) == request(manifest)


@pytest.mark.parametrize(("surge", "fits"), [(0, True), (1, None)])
def test_a_changed_env_value_needs_room_only_with_a_surge(surge, fits):
    def with_level(level):
        pods = template()
        pods["spec"]["containers"][0]["env"] = [{"name": "LEVEL", "value": level}]
        strategy = {"rollingUpdateConfiguration": {"maxSurge": surge}}
        return leader_worker_set({"workerTemplate": pods}, rolloutStrategy=strategy)

    pods, kinds = existing("LeaderWorkerSet", manifest=with_level("info"))

    assert answer(with_level("debug"), 6, pods, **kinds).fits is fits


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("JobSet", {"conditions": [{"type": "Completed", "status": "True"}]}),
        ("PyTorchJob", {"conditions": [{"type": "Failed", "status": "True"}]}),
        ("RayJob", {"jobDeploymentStatus": "Complete"}),
        ("VolcanoJob", {"state": {"phase": "Aborted"}}),
    ],
)
def test_one_that_has_ended_starts_no_pod(name, status):
    found = answer(SAMPLES[name][0], **existing(name, **status)[1])

    assert found.fits is False
    assert "applying it again starts no pod" in found.reasons[0]


def test_without_the_right_to_read_its_kind_only_its_pods_show_that_it_exists():
    unread = {"jobsets": None, "forbidden": frozenset(["jobsets"])}

    assert answer(job_set(), **unread).fits is True
    assert answer(job_set(), objects=existing("JobSet")[0], **unread).fits is None
    assert answer(job_set(), jobsets=None).fits is None


MISTAKES = {
    "no container": (ray_cluster(head={"spec": {}}), "headGroupSpec.template.spec.containers: a pod needs"),
    "a misspelt field": (job_set(replicated(pods=template(nodeSelecter={}))), "Did you mean nodeSelector"),
    "a negative count": (leader_worker_set(replicas=-1), "spec.replicas: this must not be negative"),
    "too many pods": (ray_cluster({"replicas": 200, "numOfHosts": 200}), "more replicas"),
    "one name twice": (job_set(replicated(), replicated()), "used twice"),
    "a long name": (ray_job() | {"metadata": {"name": "a" * 48}}, "47"),
    "long pod names": (job_set(replicated("a" * 50)), "63 characters"),
    "another container's name": (pytorch_job(template()), "the name pytorch"),
    "a gang larger than the job": (volcano_job(minAvailable=4), "spec.minAvailable"),
}


@pytest.mark.parametrize(("manifest", "message"), MISTAKES.values(), ids=list(MISTAKES))
def test_mistakes(manifest, message):
    with pytest.raises(ManifestError, match=message):
        request(manifest)


def _places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


@pytest.mark.parametrize("name", SAMPLES)
def test_any_value_in_any_place_is_read_or_refused(name):
    chance, was_read = random.Random(name), 0
    for _ in range(150):
        manifest = msgspec.json.decode(msgspec.json.encode(SAMPLES[name][0]))
        parent, key = chance.choice(list(_places(manifest)))
        parent[key] = deepcopy(chance.choice([None, True, -1, 0, 1.5, "", "x", [], [1], [{}], {}, {"a": []}]))
        with suppress(ManifestError):
            was_read += bool(request(manifest).pod_sets)
    assert 0 < was_read < 150
