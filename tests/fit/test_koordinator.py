"""The room filter judges all nodes at once. It must agree with looking at each on its own, reservations included."""

import random
from unittest import mock

import pytest

from dashboard.demo import manifests as make
from scheduling.integrations.koordinator.reservation import RESERVATIONS
from scheduling.integrations.koordinator.reserved_room import ReservationIndex, ReservationState
from scheduling.integrations.koordinator.resources_fit import ReservationAwareFit
from scheduling.kinds.node import NODES
from scheduling.kinds.pod import Owner
from scheduling.simulator.queries.pending import explain_pending
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import has
from tests.fit.builders import ask, cluster_usage, cpu, deployment, node, pod, reservation, workloads
from tests.rules.builders import read, stored


def lacking(workload, available):
    return {name for name, amount in workload.requests.items() if amount > available[name]}


@pytest.mark.parametrize("seed", range(50))
@pytest.mark.slow
def test_sets_agree_with_each_nodes_own_figures(seed):
    rng = random.Random(seed)
    nodes = [node(f"n{number}", cpu=str(rng.randint(2, 8))) for number in range(6)]
    owners = [[{"labelSelector": {"matchLabels": {"app": app}}}] for app in ("web", "other")]
    held = [
        reservation(
            f"r{number}",
            f"n{rng.randrange(6)}",
            rng.choice(owners),
            rng.random() < 0.5,
            cpu=str(rng.randint(0, 4)),
            memory=f"{rng.randint(0, 5)}Gi",
        )
        for number in range(12)
    ]
    states = [ClusterState(cluster_usage(*nodes, *held))]
    for _ in range(16):
        if rng.random() < 0.3:
            states.append(rng.choice(states).fork())
        state = rng.choice(states)
        scheduler, wanted = rng.choice(["koord-scheduler", "default-scheduler"]), rng.randint(1, 3)
        (workload,) = workloads(deployment(schedulerName=scheduler, requests={"cpu": wanted, "memory": f"{wanted}Gi"}))
        if rng.random() < 0.3:
            state.refresh()
        room = ReservationAwareFit(state, workload)
        room.run()
        index = state.extension(ReservationState).index
        (anew := state.fork()).extension(ReservationState).invalidate()
        (unshared := ReservationAwareFit(anew, workload)).run()
        assert (room.blocked, room.avoided) == (unshared.blocked, unshared.avoided)
        for position in range(6):
            assert room.available(position) == unshared.available(position)
            assert has(room.blocked, position) is bool(room.obstacles(position))
            assert {name for name, nodes in room.short.items() if has(nodes, position)} == lacking(
                workload, room.available(position)
            )
            squeezed = position in index.by_node and bool(lacking(workload, index.unreserved(position)))
            assert has(room.avoided, position) is (squeezed and scheduler == "default-scheduler")
        if open_nodes := [position for position in range(6) if not has(room.blocked, position)]:
            room.reserve(rng.choice(open_nodes))


OWNERS = {
    "anyone": ({}, True),
    "the pod's name": ({"object": {"name": "p"}}, True),
    "its uid": ({"object": {"uid": "pod-uid"}}, True),
    "its namespace": ({"object": {"namespace": "default"}}, True),
    "its controller's name": ({"controller": {"name": "j"}}, True),
    "its controller's uid": ({"controller": {"uid": "job-uid"}}, True),
    "a label's presence": ({"labelSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}, True),
    "its controller's name is not its own": ({"object": {"name": "j"}}, False),
    "one label of two": ({"labelSelector": {"matchLabels": {"app": "web", "tier": "a"}}}, False),
}


@pytest.mark.parametrize(("entry", "owned"), OWNERS.values(), ids=list(OWNERS))
def test_who_owns_a_reservation(entry, owned):
    identity = {"uid": "pod-uid", "owner": Owner(kind="Job", name="j", uid="job-uid")}
    waiting = pod("p", app="web", fields=identity, schedulerName="koord-scheduler", **cpu("1"))
    (group,) = explain_pending(cluster_usage(node("a"), reservation("r", "a", [entry], cpu="4"), waiting))
    assert ("1 node would take it" in group.sentence) is owned


def test_the_best_of_many_reservations_is_found_without_a_look_at_each():
    owners = [{"labelSelector": {"matchLabels": {"app": "web"}}}]
    nodes = [node(f"n{number}") for number in range(500)]
    own = [reservation(f"r{n}", each.name, owners, cpu="3" if n == 77 else "1") for n, each in enumerate(nodes)]
    rest = [reservation(f"o{n}", each.name, cpu="1" if n == 77 else "3") for n, each in enumerate(nodes)]
    waiting = pod("p", app="web", schedulerName="koord-scheduler", **cpu("4"))

    with mock.patch.object(
        ReservationAwareFit, "available", autospec=True, side_effect=ReservationAwareFit.available
    ) as looks:
        (group,) = explain_pending(cluster_usage(*nodes, *own, *rest, waiting))

    assert (group.nearest[0].node, group.suggestion.nodes) == ("n77", ("n77",))
    assert "from 4 to 3" in group.suggestion.sentence
    assert looks.call_count < 20


def test_trying_advice_does_not_index_the_reservations_again():
    waiting = [pod(f"p{number}", app=f"app-{number}", **cpu(str(5 + number))) for number in range(10)]
    usage = cluster_usage(node("a", cpu="4"), reservation("r", "a", cpu="1"), *waiting)

    with mock.patch.object(ReservationIndex, "__init__", autospec=True, side_effect=ReservationIndex.__init__) as built:
        groups = explain_pending(usage)

    assert [group.suggestion.pods for group in groups] == [1] * 10
    assert built.call_count == 1


KOORD = {"schedulerName": "koord-scheduler"}
INSTALLED = frozenset({"apps", "scheduling.koordinator.sh"})
SET_ASIDE = {
    '{"resources": {"cpu": "3"}}': 1,
    '{"resources": {"cpu": "3"}, "reservedCPUs": "0-1,1"}': 2,
    '{"resources": {"cpu": "9"}}': 0,
    '{"resources": {"cpu": "3"}, "applyPolicy": "ReservedCPUsOnly"}': 4,
    '{"reservedCPUs": "0-99999999999"}': 4,
    "junk": 4,
}


@pytest.mark.parametrize(("annotation", "replicas"), SET_ASIDE.items())
def test_only_koord_scheduler_leaves_the_room_that_a_nodes_annotation_reserves(annotation, replicas):
    written = make.node("n", cpu="4")
    written["metadata"]["annotations"] = {"node.koordinator.sh/reservation": annotation}
    nodes = [read(NODES, stored(written))]

    assert [ask(nodes, deployment(replicas=9, **cpu("1"), **spec)).replicas for spec in (KOORD, {})] == [replicas, 4]


@pytest.mark.parametrize(("unschedulable", "replicas"), [(False, 4), (True, 1)])
def test_an_unschedulable_reservation_keeps_its_room_from_its_owners(unschedulable, replicas):
    spec = {
        "unschedulable": unschedulable,
        "allocateOnce": False,
        "owners": [{"labelSelector": {"matchLabels": {"app": "web"}}}],
    }
    status = {"phase": "Available", "nodeName": "n", "allocatable": {"cpu": "3"}}
    held = read(RESERVATIONS, stored(make.manifest("v1alpha1", "Reservation", "r", spec=spec, status=status)))

    assert ask([node("n"), held], deployment(replicas=9, **cpu("1"), **KOORD)).replicas == replicas


PRESENCE = {
    "not installed": ([], {"api_groups": frozenset({"apps"})}, False),
    "only its CRDs": ([], {"api_groups": INSTALLED}, None),
    "its Lease is renewed": ([], {"api_groups": INSTALLED, "leases": {"koord-scheduler": True}}, True),
    "its Lease has stopped": (
        [pod("p", "n", **KOORD)],
        {"api_groups": INSTALLED, "leases": {"koord-scheduler": False}},
        None,
    ),
    "no Lease, but its pods": ([pod("p", "n", **KOORD)], {"api_groups": INSTALLED}, True),
}


@pytest.mark.parametrize(("pods", "cluster", "fits"), PRESENCE.values(), ids=list(PRESENCE))
def test_koord_scheduler_must_be_there(pods, cluster, fits):
    assert ask([node("n"), *pods], deployment(**KOORD), **cluster).fits is fits
