import pytest
from msgspec.structs import replace

from dashboard.demo import devices as d
from dashboard.demo import manifests as m
from scheduling.kinds.pod import Refusal
from scheduling.manifests.documents import ManifestError
from scheduling.simulator.queries.pending import explain_pending
from scheduling.simulator.results import Cause, Room
from tests.dra.builders import GPU, ask, cluster_usage, held, machine
from tests.fit.builders import deployment, node, pod
from tests.fit.deployed import apply_over, deployed, quota, rolling, workload

TWO = [*machine("a"), *machine("b")]
CLAIMING, SHARING = d.claiming("gpu"), d.claiming(shared=["shared"])
SHARED = d.resource_claim("shared", d.claim_spec(d.wanted()))
SERVING = d.device_class(extendedResourceName=m.GPU)
ONE = {"requests": {m.GPU: "1"}}
URGENT = m.manifest("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=10)
DEVICES = f"{d.NVIDIA}.deviceclass.resource.k8s.io/devices"


def template(*requests, **fields):
    return d.claim_template("own", d.claim_spec(*requests, **fields))


def own(replicas=1):
    return deployment(replicas=replicas, **d.claiming("own"))


def with_devices(**fields):
    return [node("a"), d.resource_slice("a", [each | fields for each in d.gpus(2)])]


def two_slices():
    pool = {"name": "a", "generation": 1, "resourceSliceCount": 2}
    return [node("a"), *(d.resource_slice("a", [each], name=each["name"], pool=pool) for each in d.gpus(2))]


COUNTS = {
    "each pod gets a device": (TWO, [deployment(replicas=4, **CLAIMING)], True, 4),
    "one pod too many": (TWO, [deployment(replicas=5, **CLAIMING)], False, 4),
    "a held device is not free": ([*TWO, held("x", "a", 0)], [deployment(replicas=4, **CLAIMING)], False, 3),
    "workloads compete": (TWO, [deployment(n, 3, **CLAIMING) for n in ("one", "two")], False, 4),
    "the manifest brings its template": (TWO, [template(d.wanted(2)), own(3)], False, 2),
    "all means none may be held": ([*TWO, held("x", "a", 0)], [template(d.wanted(None)), own(2)], False, 1),
    "pods share a claim's node": (TWO, [SHARED, deployment(replicas=9, requests={"cpu": "1"}, **SHARING)], False, 8),
    "a shared claim takes one device": (
        TWO,
        [SHARED, deployment("many", 5, **SHARING), deployment(replicas=3, **CLAIMING)],
        True,
        8,
    ),
    "a claim has 256 users at most": (
        [node("a", pods=300), d.resource_slice("a", d.gpus(1)), SHARED],
        [deployment(replicas=257, **SHARING)],
        False,
        256,
    ),
    "DRA and a device plugin serve one resource": (
        [*TWO, node("c", gpus=1), SERVING],
        [deployment(replicas=6, **ONE)],
        False,
        5,
    ),
    "a zero that a plugin left counts in 1.34": (
        [replace(node("a"), allocatable=node("a").allocatable | {m.GPU: 0}), *machine("a")[1:], SERVING],
        [deployment(**ONE)],
        False,
        0,
    ),
    "no class serves it": (TWO, [deployment(**ONE)], False, 0),
    "an older generation does not count": (
        [*machine("a"), d.resource_slice("a", d.gpus(8), name="old", pool={"name": "a", "resourceSliceCount": 1})],
        [deployment(replicas=3, **CLAIMING)],
        False,
        2,
    ),
    "like devices in several slices": (two_slices(), [deployment(replicas=2, **CLAIMING)], True, 2),
    "a quota with room": (
        [*TWO, quota(**{DEVICES: "2"}) | {"status": {"used": {DEVICES: "0"}}}],
        [deployment(replicas=2, **CLAIMING)],
        True,
        2,
    ),
    "a waiting pod goes first": (
        [*machine("a"), pod("first", fields={"refusal": None}, **CLAIMING)],
        [deployment(replicas=2, **CLAIMING)],
        False,
        1,
    ),
    "no pod is preempted for its devices": (
        [*machine("a", 1), pod("x", "a", **CLAIMING), held("x", "a", 0)],
        [URGENT, deployment(priorityClassName="urgent", **CLAIMING)],
        False,
        0,
    ),
    "a pod preempted for cpu gives its device back": (
        [*machine("a"), pod("x", "a", requests={"cpu": "8"}, **CLAIMING), held("x", "a", 0)],
        [URGENT, deployment(replicas=2, requests={"cpu": "1"}, priorityClassName="urgent", **CLAIMING)],
        True,
        2,
    ),
    "what we do not model cannot add cpu": (
        TWO,
        [template(d.wanted(adminAccess=True)), deployment(requests={"cpu": "9"}, **d.claiming("own"))],
        False,
        0,
    ),
    "devices that no request selects do not matter": (
        [*TWO, d.resource_slice("", [d.device("far")], "fabric.example.com", allNodes=True)],
        [deployment(**CLAIMING)],
        True,
        1,
    ),
}


@pytest.mark.parametrize(("objects", "manifests", "fits", "replicas"), COUNTS.values(), ids=list(COUNTS))
def test_how_many_run(objects, manifests, fits, replicas):
    answer = ask(objects, *manifests)
    assert (answer.fits, answer.replicas) == (fits, replicas), answer.reasons


FLAT = template() | {"spec": {"spec": {"devices": {"requests": [{"name": "gpu", "deviceClassName": d.NVIDIA}]}}}}
UNDECODABLE = {"spec": {"devices": 5}}
NAMED = {
    "adminAccess": (TWO, [template(d.wanted(adminAccess=True)), own()]),
    "the field capacity": (TWO, [template(d.wanted(capacity={"requests": {"memory": "1Gi"}})), own()]),
    "distinctAttribute": (TWO, [template(d.wanted(), constraints=[{"distinctAttribute": "a/b"}]), own()]),
    "the field cuont": (TWO, [template(d.wanted(cuont=3)), own()]),
    "a constraint on a request": (TWO, [template(d.wanted(), constraints=[{"requests": ["x"]}]), own()]),
    "All as a later choice": (TWO, [template([d.wanted(), d.wanted(None)]), own()]),
    "more than 32 devices": (machine("a", 33), [template(d.wanted(None)), own()]),
    "may run out of time": (machine("a", 16), [template([d.wanted(17), d.wanted(1)]), own()]),
    "a device has no absent": (TWO, [template(d.wanted(1, f"{GPU}.absent")), own()]),
    "consumesCounters": (with_devices(consumesCounters=[{"counterSet": "gpu"}]), [deployment(**CLAIMING)]),
    "allowMultipleAllocations": (with_devices(allowMultipleAllocations=True), [deployment(replicas=3, **CLAIMING)]),
    "bindingConditions": (with_devices(bindingConditions=["attached"]), [deployment(**CLAIMING)]),
    "devices with the field newer": (with_devices(newer=True), [deployment(**CLAIMING)]),
    "do not belong to one node": (
        [node("a"), d.resource_slice("", d.gpus(1), allNodes=True)],
        [deployment(**CLAIMING)],
    ),
    "lacks some of its ResourceSlices": (two_slices()[:2], [deployment(**CLAIMING)]),
    "several ResourceSlices": (
        two_slices(),
        [deployment("any", **CLAIMING), template(d.wanted(1, f"{GPU}.index == 1")), own()],
    ),
    "may exceed the ResourceQuota team": (
        [*TWO, quota(**{DEVICES: "2"}) | {"status": {"used": {DEVICES: "1"}}}],
        [deployment(replicas=2, **CLAIMING)],
    ),
    "exists with another spec": ([*TWO, template(d.wanted(2))], [template(d.wanted(1)), own()]),
    "written for resource.k8s.io/v1beta1": (TWO, [FLAT | {"apiVersion": "resource.k8s.io/v1beta1"}, own()]),
    "without `exactly`": (TWO, [FLAT, own()]),
    "a feature gate": (TWO, [SERVING, deployment(**ONE)]),
    "both DRA and a device plugin": ([*TWO, node("c", gpus=1), SERVING], [deployment(**ONE, **CLAIMING)]),
    "names its node": (TWO, [deployment(nodeName="a", **CLAIMING)]),
    "Of the resourceclaims, shared could not be read": ([*TWO, SHARED | UNDECODABLE], [deployment(**CLAIMING)]),
    "waiting pods take first: default/first": (
        [*TWO, template(d.wanted(adminAccess=True)), pod("first", fields={"refusal": None}, **d.claiming("own"))],
        [deployment(**CLAIMING)],
    ),
}


@pytest.mark.parametrize(("words", "case"), NAMED.items(), ids=list(NAMED))
def test_what_is_not_modelled_gives_null_and_is_named(words, case):
    answer = ask(case[0], *case[1])
    assert answer.fits is None
    assert words in " ".join((*answer.reasons, *answer.unknown))


@pytest.mark.parametrize("kind", ["resource_slices", "resource_claims", "device_classes", "resource_claim_templates"])
@pytest.mark.parametrize("forbidden", [False, True])
def test_a_kind_that_cannot_be_read_gives_null(kind, forbidden):
    answer = ask(TWO, deployment(**CLAIMING), forbidden=frozenset([kind] * forbidden), **{kind: None})
    assert answer.fits is None
    assert ("read-only.yaml" in answer.reasons[0]) is forbidden
    assert ask(TWO, deployment(), **{kind: None}).fits is True


def test_a_server_without_the_group_gives_null():
    answer = ask([node("a")], deployment(**CLAIMING), api_groups=frozenset({"apps"}))
    assert (answer.fits, "does not serve resource.k8s.io" in answer.reasons[0]) == (None, True)


SENTENCES = {
    "Its ResourceClaimTemplate own does not exist in the namespace default.": (TWO, [own()]),
    "The DeviceClass absent of its request r0 does not exist.": (TWO, [template(d.wanted(of="absent")), own()]),
    "It claims devices, and no driver publishes any in this cluster.": ([node("a")], [own()]),
    "Every node lacks free devices for its claims (3 of the class gpu.nvidia.com).": (
        TWO,
        [template(d.wanted(3)), own()],
    ),
    "a has room but lacks 1 device of the class gpu.nvidia.com (1 of 2 in use).": (
        [node("cpu"), *machine("a"), held("x", "a", 1)],
        [template(d.wanted(2)), own()],
    ),
    "a has room but has too few free devices with the same gpu.nvidia.com/index.": (
        machine("a"),
        [template(d.wanted(2), constraints=[{"matchAttribute": f"{d.NVIDIA}/index"}]), own()],
    ),
    "b has room but cannot use the ResourceClaim shared, whose devices are on a.": (
        [*TWO, held("shared", "a", 0, by=["x"], own=False), pod("x", "a", requests={"cpu": "8"}, **SHARING)],
        [deployment(requests={"cpu": "1"}, **SHARING)],
    ),
}


@pytest.mark.parametrize(("sentence", "case"), SENTENCES.items(), ids=list(SENTENCES))
def test_a_no_says_why(sentence, case):
    answer = ask(case[0], *case[1])
    assert (answer.fits, answer.workloads[0].stopped_by.cause) == (False, Cause.DEVICES)
    assert sentence in " ".join(answer.reasons)


def test_a_cordoned_node_keeps_its_devices_when_advice_uncordons_it():
    objects = [node("a", cordoned=True), *machine("a")[1:], pod("x", "a", **CLAIMING), held("x", "a", 0)]
    suggestion = ask(objects, deployment(replicas=2, **CLAIMING)).workloads[0].stopped_by.suggestion
    assert (suggestion.pods, suggestion.nodes) == (1, ("a",))


def test_an_autoscaler_copies_a_nodes_devices_and_may_have_others():
    autoscaled = [*machine("a"), pod("cluster-autoscaler", "a", app="cluster-autoscaler")]
    like_a, larger = (ask(autoscaled, template(d.wanted(count)), own(2)) for count in (2, 3))
    assert (like_a.fits, like_a.after_scale_up, larger.fits, larger.after_scale_up) == (None, True, None, False)
    assert "cannot tell which devices" in " ".join(larger.reasons)


def test_nodes_without_free_devices_have_no_room():
    assert ask(TWO, deployment(replicas=5, **CLAIMING)).room is Room.IN_USE


def test_a_template_without_its_inner_spec_is_refused():
    with pytest.raises(ManifestError, match="spec"):
        ask(TWO, template() | {"spec": d.claim_spec(d.wanted())}, own())


@pytest.mark.parametrize(("strategy", "fits"), [(rolling(0, 1), True), (rolling(1, 0), False)])
def test_a_rollout_needs_a_spare_device_unless_an_old_pod_may_go_first(strategy, fits):
    old, new = (workload(replicas=2, image=image, spec=strategy, **CLAIMING) for image in ("app:1", "app:2"))
    snapshot = cluster_usage(*machine("a"), held("web-a-0", "a", 0), held("web-a-1", "a", 1)).snapshot
    names = ("resource_slices", "resource_claims", "device_classes", "resource_claim_templates")
    answer = apply_over([node("a")], deployed(old, "aa"), new, **{name: snapshot.named(name) for name in names})
    assert (answer.fits, answer.replicas) == (fits, 2 if fits else 0)


def test_pending_pods_are_explained():
    pods = [
        pod("full", **CLAIMING),
        pod("no-template", fields={"refusal": None}, **d.claiming("absent")),
        pod("over-quota", namespace="team", fields={"refusal": None}, **CLAIMING),
        pod("error", fields={"refusal": Refusal(reason="SchedulerError")}, **d.claiming("own")),
        pod("older-claim", fields={"uid": "older"}, **d.claiming("gone")),
    ]
    older = d.resource_claim("older", d.claim_spec(d.wanted(4)))
    older["metadata"]["ownerReferences"] = [{"kind": "Pod", "name": "older-claim", "uid": "older", "controller": True}]
    older["metadata"]["annotations"] = {"resource.kubernetes.io/pod-claim-name": "gone"}
    limit = quota(**{DEVICES: "0"}) | {"metadata": {"namespace": "team", "name": "gpus"}}
    objects = [older, limit, template(d.wanted(1, f"{GPU}.absent")), d.claim_template("gpu", SHARED["spec"], "team")]
    usage = cluster_usage(*machine("a", 1), held("x", "a", 0), replace(pods[0], name="x", node="a"), *pods, *objects)
    groups = {group.pods[0]: group for group in explain_pending(usage)}
    assert {name: group.cause for name, group in groups.items()} == dict.fromkeys(groups, Cause.DEVICES) | {
        "error": Cause.UNKNOWN
    }
    assert "ResourceClaimTemplate absent does not exist" in groups["no-template"].sentence
    assert "would exceed the ResourceQuota gpus" in groups["over-quota"].sentence
    assert "4 of the class" in groups["older-claim"].sentence
    assert "a device has no absent" in groups["error"].unknown[0]
