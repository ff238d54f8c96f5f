import pytest
from msgspec.structs import replace

from dashboard.demo import manifests as make
from scheduling.kinds.common.meta import Unreadable
from scheduling.kinds.common.podspec import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement
from scheduling.kinds.persistent_volume import Volume
from scheduling.kinds.persistent_volume_claim import Claim
from scheduling.kinds.storage_class import StorageClass
from scheduling.simulator.results import Cause
from tests.fit.builders import HOST, ZONE, ask, deployment, node, pod
from tests.rules.builders import MINUTE, NOW

GI = 2**30
ONCE = ("ReadWriteOnce",)
NODES = [node("a", zone="1"), node("b", zone="2"), node("c")]


def where(key, value):
    return (NodeSelectorTerm((Requirement(key, "In", (value,)),)),)


def disk(name, on, size=10, **fields):
    affinity = NodeSelector(where(HOST, on))
    made = Volume(name=name, storage_class="local", size=size * GI, access_modes=ONCE, node_affinity=affinity)
    return replace(made, **{"available": True} | fields)


def claim(name="data", storage_class="local", **fields):
    made = Claim(namespace="default", name=name, storage_class=storage_class, size=10 * GI, access_modes=ONCE)
    return replace(made, **fields)


LOCAL = StorageClass(name="local", created=NOW, provisioner="kubernetes.io/no-provisioner", waits_for_consumer=True)
CLOUD = StorageClass(name="cloud", created=NOW, provisioner="disk.example", waits_for_consumer=True, default=True)
BOUND = claim(volume="v", bind_completed=True)
BY_NAME = NodeSelector((NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", ("a",)),)),))

CASES = {
    "a bound volume's affinity": ([BOUND, disk("v", "b")], "b"),
    "is not shown the node's name": ([BOUND, Volume(name="v", node_affinity=BY_NAME)], "abc"),
    "its zone label spares nodes without one": ([BOUND, Volume(name="v", labels={ZONE: "1__3"})], "ac"),
    "a class that provisions": ([CLOUD, claim(storage_class="cloud")], "abc"),
    "in some zones": ([replace(CLOUD, allowed_topologies=where(ZONE, "2")), claim(storage_class="cloud")], "b"),
    "for a chosen node": ([CLOUD, claim(storage_class="cloud", selected_node="c")], "c"),
    "a free volume must be large enough": ([LOCAL, claim(), disk("v", "a"), disk("w", "b", size=9)], "a"),
    "available": ([LOCAL, claim(), disk("v", "a", available=False)], ""),
    "of the right mode": ([LOCAL, claim(), disk("v", "a", volume_mode="Block"), disk("w", "b", access_modes=())], ""),
    "selected": ([LOCAL, claim(selector=LabelSelector({"x": "y"})), disk("v", "a")], ""),
    "and not kept for another": ([LOCAL, claim(), disk("v", "a", claim=("default", "other"))], ""),
    "one left by an earlier claim of this name does not count": (
        [LOCAL, claim(), disk("v", "a"), disk("w", "b", claim=("default", "data"), released=True)],
        "a",
    ),
    "one kept for this claim wins": ([LOCAL, claim(), disk("v", "a"), disk("w", "b", claim=("default", "data"))], "b"),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=list(CASES))
def test_nodes_that_reach_the_claim(objects, expected):
    assert "".join(ask([*NODES, *objects], deployment(claims=["data"])).nodes) == expected


REFUSALS = {
    "missing": ([], Cause.MISSING_CLAIM, "The claim data does not exist."),
    "deleting": ([replace(BOUND, deleting=True), disk("v", "a")], Cause.UNUSABLE_CLAIM, "is being deleted"),
    "volume gone": ([BOUND], Cause.UNUSABLE_CLAIM, "The volume v of claim data does not exist."),
    "half bound": ([LOCAL, claim(volume="v"), disk("v", "a")], Cause.UNUSABLE_CLAIM, "is not bound"),
    "immediate": ([replace(LOCAL, waits_for_consumer=False), claim()], Cause.UNUSABLE_CLAIM, "is not bound"),
    "class gone": ([claim()], Cause.UNUSABLE_CLAIM, "its class local does not exist"),
    "in use": (
        [replace(BOUND, access_modes=("ReadWriteOncePod",)), disk("v", "a"), pod("p", "a", claims=["data"])],
        Cause.UNUSABLE_CLAIM,
        "another pod has it",
    ),
}


@pytest.mark.parametrize(("objects", "cause", "words"), REFUSALS.values(), ids=list(REFUSALS))
def test_a_bad_claim_refuses_the_pod_everywhere(objects, cause, words):
    answer = ask([*NODES, *objects], deployment(claims=["data"]))

    assert (answer.fits, answer.nodes, answer.workloads[0].stopped_by.cause) == (False, (), cause)
    assert words in answer.reasons[0]


@pytest.mark.parametrize(
    "blind",
    [
        {"claims": None},
        {"volumes": None},
        {"unreadable": (Unreadable(kind="persistentvolumeclaims", namespace="default", name="data", problem="x"),)},
    ],
)
def test_what_cannot_be_read_is_not_called_missing(blind):
    answer = ask(NODES, deployment(claims=["data"]), **blind)

    assert answer.fits is None
    assert answer.reasons == ("Claims, volumes or storage classes cannot be read.",)


def test_two_claims_need_two_volumes():
    objects = [*NODES, LOCAL, claim(), claim("logs"), disk("v", "a"), disk("w", "b"), disk("x", "b")]

    assert ask(objects, deployment(claims=["data", "logs"])).nodes == ("b",)


def test_of_equal_volumes_a_claim_leaves_the_one_that_another_needs():
    choosy = claim("logs", selector=LabelSelector({"x": "y"}))
    objects = [*NODES, LOCAL, claim(), choosy, disk("v", "a", labels={"x": "y"}), disk("w", "a")]

    assert ask(objects, deployment(claims=["data", "logs"])).nodes == ("a",)


def test_each_replica_of_a_statefulset_takes_a_volume():
    objects = [*NODES, replace(LOCAL, default=True), disk("v", "a"), disk("w", "a"), disk("x", "b")]

    (line,) = ask(objects, make.statefulset("db", replicas=5)).workloads

    assert line.placements == {"a": 2, "b": 1}
    assert line.stopped_by.sentence == "Every node lacks a volume for claim data-db-3."


@pytest.mark.parametrize(("created", "nodes"), [(NOW + MINUTE, ("a",)), (NOW, ("a", "b", "c"))])
def test_of_two_default_classes_the_newest_counts_and_then_the_first_by_name(created, nodes):
    objects = [*NODES, CLOUD, replace(LOCAL, default=True, created=created), disk("v", "a")]

    assert ask(objects, make.statefulset("db")).nodes == nodes


def test_a_replica_returns_to_the_claim_that_it_left():
    objects = [*NODES, CLOUD, replace(BOUND, name="data-db-0"), disk("v", "c")]

    assert ask(objects, make.statefulset("db")).nodes == ("c",)


def test_a_template_needs_a_class():
    answer = ask(NODES, make.statefulset("db"))

    assert answer.fits is False
    assert "gets no storage class" in answer.reasons[0]


def test_replicas_follow_a_claim_that_comes_in_the_same_file():
    objects = [*NODES, LOCAL, disk("v", "a"), disk("w", "b")]

    answer = ask(objects, make.claim("data", storageClassName="local"), deployment(replicas=3, claims=["data"]))

    assert answer.workloads[0].placements == {"a": 3}


def test_an_ephemeral_volume_is_a_claim_for_each_replica():
    template = {"spec": make.claim("x", storageClassName="local")["spec"]}
    volumes = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}]

    assert ask([*NODES, LOCAL, disk("v", "a")], deployment(replicas=2, volumes=volumes)).replicas == 1
