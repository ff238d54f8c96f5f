import copy

import msgspec
import pytest

from scheduling.kinds.common.meta import Unreadable
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.queries.ranking import ranked
from scheduling.simulator.results import Cause, ClusterFit, Fit
from tests.fit.builders import (
    HOST,
    ZONE,
    apart,
    ask,
    cluster_usage,
    cpu,
    deployment,
    node,
    pod,
    port,
    request,
    reservation,
    spread,
    term,
    together,
)

NODES = [node("a", zone="1"), node("b", zone="1"), node("c", zone="2", cpu="2")]
KOORD = {"schedulerName": "koord-scheduler"}

COUNTS = {
    "room": (cpu("1500m"), {"a": 2, "b": 2, "c": 1}, Cause.RESOURCES),
    "host ports": (port(), {"a": 1, "b": 1, "c": 1}, Cause.PORTS),
    "anti-affinity": (apart(term(ZONE)), {"a": 1, "c": 1}, Cause.AFFINITY),
    "affinity": (together(term(HOST)) | cpu("1"), {"a": 4}, Cause.AFFINITY),
    "spread stops one past the smallest zone": (spread() | cpu("1"), {"a": 2, "b": 1, "c": 2}, Cause.SPREAD),
}


@pytest.mark.parametrize(("spec", "placements", "cause"), COUNTS.values(), ids=list(COUNTS))
def test_replicas_count_against_each_other(spec, placements, cause):
    answer = ask(NODES, deployment(replicas=20, **spec))

    (line,) = answer.workloads
    assert (line.placements, line.stopped_by.cause) == (placements, cause)
    assert (answer.fits, answer.wanted, answer.replicas) == (False, 20, sum(placements.values()))
    assert answer.nodes == ("a", "b", "c")


def test_two_deployments_have_different_template_hashes():
    own_revision = apart(term(matchLabelKeys=["pod-template-hash"]))
    stable, canary = (deployment(name, 9, {"app": "web"}, **own_revision) for name in ("stable", "canary"))

    assert [line.replicas for line in ask(NODES, stable, canary).workloads] == [3, 3]


def test_no_more_are_placed_than_asked_for():
    answer = ask(NODES, deployment(replicas=2))

    assert (answer.fits, answer.replicas, answer.reasons, answer.summary) == (True, 2, (), "All 2 replicas fit.")


def test_the_nearest_misses_count_the_replicas_just_placed():
    answer = ask([node("a", cpu="2"), node("b", cpu="4")], deployment(replicas=4, **cpu("1500m")))

    assert answer.reasons[1:] == ("b lacks 500m cpu.", "a lacks 1 cpu.")


def test_workloads_share_the_room():
    answer = ask([node("a")], deployment("x", **cpu("3")), deployment("y", **cpu("2")))

    assert (answer.fits, answer.replicas, answer.wanted) == (False, 1, 2)
    assert [(line.workload, line.replicas) for line in answer.workloads] == [("Deployment/x", 1), ("Deployment/y", 0)]


PAIRS = {
    "small pods may spoil the nodes": (deployment("x", 2, **cpu("2")), deployment("y", 1, **cpu("4")), None),
    "one follows the other": (deployment("x", **together(term(app="y"))), deployment("y"), True),
    "one repels the other": (deployment("x", 2, **apart(term(ZONE, "y"))), deployment("y"), False),
    "they want one port": (deployment("x", 2, **port()), deployment("y", **port()), False),
}


@pytest.mark.parametrize(("one", "other", "fits"), PAIRS.values(), ids=list(PAIRS))
def test_the_order_of_documents_does_not_turn_the_verdict(one, other, fits):
    forward, backward = ask(NODES[:2], one, other), ask(NODES[:2], other, one)

    assert forward.fits is backward.fits is fits


@pytest.mark.parametrize(("replicas", "fits"), [(20, True), (2000, None)])
def test_workloads_that_take_turns(replicas, fits):
    nodes = [node(zone, zone=zone, pods=9999) for zone in "12"]
    shared = spread(nodeAffinityPolicy="Ignore") | {"labels": {"app": "web"}}

    answer = ask(nodes, *(deployment(f"in-{zone}", replicas, nodeSelector={ZONE: zone}, **shared) for zone in "12"))

    assert answer.fits is fits


def test_an_owner_uses_up_its_reservation():
    objects = [node("a"), reservation("web", "a", cpu="2"), reservation("other", "a", cpu="1")]

    answer = ask(objects, deployment(replicas=9, **cpu("1"), **KOORD))

    assert answer.replicas == 3
    assert answer.reasons[1] == "a lacks 1 cpu (reservations hold 1)."
    assert "reserved for it by web" in answer.notes[0]


def test_a_reservation_for_one_pod_releases_the_rest():
    objects = [node("a"), reservation("web", "a", once=True, cpu="4")]

    assert ask(objects, deployment(**cpu("1"), **KOORD), deployment("x", 5, **cpu("1"), **KOORD)).replicas == 4


@pytest.mark.parametrize(("replicas", "mentioned"), [(1, False), (2, True)])
def test_taking_reserved_room_unawares_is_mentioned(replicas, mentioned):
    objects = [node("a", cpu="100"), pod("p", "a", **cpu("96")), reservation("batch", "a", cpu="3")]

    answer = ask(objects, deployment(replicas=replicas, **cpu("1")))

    assert answer.fits
    assert any("fits only by using room that is reserved by batch" in note for note in answer.notes) is mentioned


def test_reserved_room_is_the_last_resort():
    objects = [node("a", cpu="100"), reservation("batch", "a", cpu="100"), node("b"), pod("p", "b", **cpu("2"))]

    answer = ask(objects, deployment(replicas=2, **cpu("1")))

    assert (answer.workloads[0].placements, answer.notes) == ({"b": 2}, ())


def unreadable(kind):
    return {"unreadable": (Unreadable(kind=kind, namespace="", name="x", problem="bad"),)}


CAVEATS = {
    "another scheduler": ({"schedulerName": "volcano"}, {}, None, None),
    "device claims": ({"resourceClaims": [{"name": "gpu"}]}, {}, None, False),
    "stale reservations": (KOORD, {"reservations": None}, None, False),
    "stale namespaces": (apart(term(namespaceSelector={"matchLabels": {"a": "b"}})), {"namespaces": None}, None, None),
    "an unreadable pod": ({}, unreadable("pods"), None, False),
    "an unreadable node": ({}, unreadable("nodes"), True, None),
}


@pytest.mark.parametrize(("spec", "state", "small", "large"), CAVEATS.values(), ids=list(CAVEATS))
def test_what_we_cannot_see_is_said(spec, state, small, large):
    answers = [ask(NODES, deployment(requests={"cpu": n, "memory": "1"}, **spec), **state) for n in ("1", "99")]

    assert [answer.fits for answer in answers] == [small, large]
    assert all(answer.unknown for answer in answers)


def test_a_complete_pod_leaves_only_its_images_unknown():
    assert ask(NODES, deployment(requests={"cpu": "1", "memory": "1Gi"})).unknown == (
        "We do not check that the pods can get their images.",
    )


def test_an_empty_cluster():
    assert ask([], deployment()).reasons == ("Deployment/web: It does not fit. The cluster has no nodes.",)


def test_the_books_stay_as_they_were_and_the_answer_survives_json():
    kept = cluster_usage(*NODES, reservation("web", "a", cpu="2"), pod("p", "a", "web"))
    before = copy.deepcopy(kept)
    asked = request(deployment(replicas=30, **cpu("1"), **KOORD, **spread(), **apart(term()), **port()))

    answer = fit(kept, asked)

    assert kept == before
    assert msgspec.json.decode(msgspec.json.encode(answer), type=Fit) == answer
    assert msgspec.json.decode(msgspec.json.encode(asked), type=type(asked)) == asked


def test_clusters_that_take_no_work_come_last():
    whole, part = (ask([node("a", cpu=size)], deployment(replicas=2, **cpu("1"))) for size in ("2", "1"))
    answers = [
        ClusterFit(cluster="whole", state="ready", accepting_work=True, fit=whole),
        ClusterFit(cluster="degraded", state="degraded", accepting_work=True, fit=whole),
        ClusterFit(cluster="part", state="ready", accepting_work=True, fit=part),
        ClusterFit(cluster="silent", state="ready", accepting_work=True, problem="No answer in time."),
        ClusterFit(cluster="tainted", state="ready", accepting_work=False, tainted=True, fit=whole),
        ClusterFit(cluster="failing", state="not_ready", accepting_work=True, fit=whole),
        ClusterFit(cluster="unknown", state="unknown", accepting_work=None, problem="No connection."),
    ]

    assert ranked(answers[::-1]) == answers
    assert [each.takes_it for each in answers] == [True, True, False, None, False, False, None]
    assert answers[4].reasons == ("The cluster is tainted.",)


def test_a_cluster_with_no_nodes_ranks_below_one_that_is_only_full():
    answers = [
        ClusterFit(cluster=name, state="ready", accepting_work=True, fit=ask(nodes, deployment(**cpu("999"))))
        for name, nodes in (("a-hub", []), ("full", NODES))
    ]
    assert [answer.cluster for answer in ranked(answers)] == ["full", "a-hub"]
