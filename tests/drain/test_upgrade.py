import pytest

from scheduling.kinds.pod import Owner
from tests.drain.builders import app, ask, budget, disk, outcome, using
from tests.drain.test_drain import NODES, YES
from tests.fit.builders import HOST, ZONE, apart, cpu, node, pod, term

FULL = app("web", "a b c", "3")
ONE_AT_A_TIME = budget(max_unavailable=1)
CASES = {
    "a surge makes room": ([FULL, ONE_AT_A_TIME], 1, YES, None),
    "without one, a pod waits for the new node": ([FULL, ONE_AT_A_TIME], 0, YES, None),
    "which a budget may not allow": (
        [app("web", "a a b b c c", "2"), ONE_AT_A_TIME],
        0,
        (False, "web:1:resources", "web"),
        1,
    ),
    "a budget that blocks further on": ([app("web", "c"), budget(min_available=1)], 1, (False, "", "web"), 3),
    "a zonal volume follows its zone's new node": ([app("db", "a", **using("d")), disk("d", ZONE, "1")], 1, YES, None),
    "a local volume goes with its node": (
        [app("db", "b", **using("d")), disk("d", HOST, "b")],
        2,
        (False, "db:1:volumes", ""),
        2,
    ),
    "a new node runs the DaemonSets": (
        [app("ds", "a b c", "2", "DaemonSet"), app("web", "a a b b c c")],
        1,
        YES,
        None,
    ),
}


@pytest.mark.parametrize(("objects", "surge", "expected", "step"), CASES.values(), ids=list(CASES))
def test_upgrade(objects, surge, expected, step):
    answer = ask([NODES, *objects], "a b c", surge=surge)
    assert (outcome(answer), answer.steps, answer.stuck_step) == (expected, 3, step)
    assert answer.stuck_node == ("abc"[step - 1] if step else "")
    if answer.survives:
        assert sum(row.after["cpu"] for row in answer.nodes) == sum(row.before["cpu"] for row in answer.nodes)


@pytest.mark.parametrize("key", ["karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"])
def test_a_new_node_does_not_inherit_an_autoscalers_taint(key):
    nodes = [node("a", taints=[f"{key}=1:NoSchedule"]), node("b")]
    assert outcome(ask([nodes, app("web", "a b", "3")], "a b", surge=1)) == YES


@pytest.mark.parametrize(("owner", "expected"), [("web", YES), ("other", (False, "web:1:resources", ""))])
def test_a_pending_pod_that_takes_the_room_makes_up_only_for_its_sibling(owner, expected):
    pending = pod("late", app=owner, fields={"owner": Owner(kind="ReplicaSet", name=owner)}, **cpu("3"))
    assert outcome(ask([NODES, FULL, pending], surge=1)) == expected


def test_an_upgrade_says_where_it_sticks_and_who_waits():
    answer = ask([NODES, app("web", "c"), budget(min_available=1)], "a b c", surge=1)
    assert answer.summary == "Replacing 3 nodes would hang on the budget default/web, at step 3 of 3 (c)."
    assert ask([NODES, FULL], "a b c", surge=0).notes == ("3 pods would be down until a new node joins.",)


def pool(name):
    return {"nodeSelector": {"pool": name}}


POOLS = [node(name, labels={"pool": name[0]}) for name in ("x1", "x2", "y1", "y2")]
ADDITIONS = {
    "one is enough": ([NODES, app("web", "a a b b c c", "2")], "a", [(1, "a")]),
    "DaemonSets take their share": (
        [NODES, app("ds", "a b c", "2", "DaemonSet"), app("web", "a b c", "2")],
        "a b",
        [(2, "a")],
    ),
    "the larger shape": (
        [node("a", cpu="2"), node("b", cpu="2"), node("c", cpu="4"), app("web", "a b c c", "2")],
        "a b",
        [(1, "c")],
    ),
    "one for each pod that stays apart": ([NODES, app("web", "a b c", **apart(term()))], "a b", [(2, "a")]),
    "one of each pool": (
        [POOLS, app("x", "x1 x2", "3", **pool("x")), app("y", "y1 y2", "3", **pool("y"))],
        "x1 y1",
        [(1, "x1"), (1, "y1")],
    ),
    "a budget that hangs half way": ([NODES, app("web", "a a b b c c", "2"), ONE_AT_A_TIME], "a b", [(2, "a")]),
    "no node helps a budget that blocks": ([NODES, FULL, budget(max_unavailable=0)], "a", []),
    "nor a local volume": ([NODES, app("db", "a", **using("d")), disk("d", HOST, "a")], "a", []),
}


@pytest.mark.parametrize(("objects", "nodes", "expected"), ADDITIONS.values(), ids=list(ADDITIONS))
def test_nodes_to_add(objects, nodes, expected):
    answer = ask(objects, nodes)
    assert answer.survives is False
    assert sorted((row.count, row.like) for row in answer.new_nodes) == expected
    assert answer.nodes_to_add == (sum(count for count, _ in expected) or None)
