import msgspec
import pytest
from msgspec.structs import replace

from scheduling.kinds.namespace import ENFORCE_LABEL, Namespace
from scheduling.kinds.priority_class import PriorityClass
from scheduling.kinds.storage_class import StorageClass
from scheduling.simulator.queries.move import Move, finish_move, move_to, skip, start_move
from scheduling.simulator.what_if.wording import describe_new_nodes
from tests.drain.builders import app, disk, outcome, usage, using
from tests.drain.test_drain import quota
from tests.fit.builders import THEN, ZONE, node, pod

LOST = node("a", cpu="64")


def sent(move):
    return msgspec.json.decode(msgspec.json.encode(move), type=Move)


def moved(lost, **targets):
    move = sent(start_move(lost))
    for name, target in targets.items():
        move = sent(move_to(move, name, target, last=name == list(targets)[-1]))
    return finish_move(move)


def rows(answer):
    return [(row.workload.partition("/")[2], row.cluster, row.pods) for row in answer.moved]


def test_workloads_go_beside_what_runs_and_spill_over():
    own = [app("ds", "a", kind="DaemonSet"), app("dns", "a", namespace="kube-system"), pod("debug", "a")]
    lost = usage(LOST, app("web", "a a a"), *own)
    answer = moved(lost, east=usage(node("e"), app("other", "e", "2")), west=usage(node("w")))
    assert (answer.survives, answer.displaced, rows(answer)) == (True, 4, [("web", "east", 2), ("web", "west", 1)])
    assert answer.summary == "Its 3 pods would fit on east and west."
    assert [row.name for row in answer.not_recreated] == ["debug"]


def test_a_no_says_the_fewest_nodes_that_the_last_cluster_would_need():
    lost = usage(LOST, app("web", "a " * 13))
    west = usage(node("small", cpu="2"), node("w"), app("ds", "small w", kind="DaemonSet"))
    answer = moved(lost, east=usage(node("e")), west=west)
    assert (outcome(answer), answer.nodes_to_add) == ((False, "web:5:resources", ""), 2)
    assert describe_new_nodes(answer) == "It would survive if west had 2 more nodes like w."
    assert moved(usage(LOST, app("web", "a", "5")), west=west).nodes_to_add is None


def test_a_stateful_set_goes_whole():
    lost = usage(LOST, app("db", "a a a", kind="StatefulSet"))
    small = usage(node("e", cpu="2"))
    assert rows(moved(lost, east=small, west=usage(node("w")))) == [("db", "west", 3)]
    assert outcome(moved(lost, east=small, west=small)) == (False, "db:3:resources", "")


def test_volumes_are_made_anew_and_their_data_is_named():
    def standard(name):
        return StorageClass(name=name, created=THEN, provisioner="disk.example", waits_for_consumer=True, default=True)

    claim, volume = disk("d", ZONE, "1")
    lost = usage(LOST, app("db", "a", **using("d")), replace(claim, storage_class="gp"), volume, standard("gp"))
    answer = moved(lost, east=usage(node("e"), standard("ssd")))
    assert (answer.survives, [(row.name, row.size) for row in answer.volumes]) == (True, [("d", 2**30)])
    assert answer.summary == "Its 1 pod would fit on east, but the data of 1 volume does not move."
    assert outcome(moved(lost, east=usage(node("e")))) == (False, "db:1:unusable_claim", "")


def test_nothing_is_preempted_there():
    high = {"priority_classes": {"high": PriorityClass(name="high", value=10)}}
    lost = usage(LOST, app("web", "a", priorityClassName="high"), **high)
    answer = moved(lost, east=usage(node("e"), app("other", "e", "4"), **high))
    assert outcome(answer) == (False, "web:1:resources", "")
    assert answer.unplaced[0].sentence.startswith("On east: ")


def test_quota_limits_what_a_cluster_takes():
    answer = moved(usage(LOST, app("web", "a a a")), east=usage(node("e"), **quota(2, 0)))
    assert (outcome(answer), rows(answer)) == ((False, "web:1:quota", ""), [("web", "east", 2)])


@pytest.mark.parametrize(("level", "expected"), [("restricted", True), ("baseline", None)])
def test_pod_security_is_met_if_it_was_as_strict_at_home(level, expected):
    def enforcing(level):
        return Namespace(name="default", labels={ENFORCE_LABEL: level})

    answer = moved(usage(LOST, app("web", "a"), enforcing(level)), east=usage(node("e"), enforcing("restricted")))
    assert answer.survives is expected


def test_order_or_an_autoscaler_leaves_it_open():
    lost = usage(LOST, app("small", "a"), app("large", "a", "3"))
    assert (
        moved(
            lost,
            east=usage(
                node("e", cpu="3"), node("f", cpu="1"), app("x", "f", "100m", fields={"requests": {"memory": 2**32}})
            ),
        ).survives
        is None
    )
    answer = moved(lost, east=usage(node("e", cpu="3"), pod("cluster-autoscaler-1", "e")))
    assert (answer.survives, answer.after_scale_up) == (None, True)


@pytest.mark.parametrize(("unknown", "expected"), [(True, None), (False, False)])
def test_a_cluster_that_cannot_be_seen_leaves_a_shortage_open(unknown, expected):
    answer = finish_move(skip(start_move(usage(LOST, app("web", "a"))), "east", "it is away.", unknown=unknown))
    assert outcome(answer) == (expected, "web:1:placement", "")


def test_it_is_a_no_when_each_order_leaves_out_another_workload():
    lost = usage(LOST, *(app(name, "a", "2") for name in ("x", "y", "z")))
    assert moved(lost, east=usage(node("e"))).survives is False
