"""Who makes way for a pod, and who goes before it. `test_differential.py` asks the real scheduler the same."""

import random

import pytest
from msgspec.structs import replace

from scheduling.kinds.common.podspec import LabelSelector
from scheduling.kinds.pod import Owner
from scheduling.kinds.pod_disruption_budget import DisruptionBudget
from scheduling.simulator.admission.steps import admit
from scheduling.simulator.queries.pending import explain_pending
from scheduling.simulator.scheduler import Scheduler
from scheduling.simulator.state.cluster import ClusterState
from tests.fit.builders import (
    THEN,
    ZONE,
    apart,
    cluster_usage,
    cpu,
    deployment,
    node,
    pod,
    port,
    spread,
    term,
    together,
    workloads,
)
from tests.fit.test_volumes import BOUND, disk

OWNED = {"owner": Owner(kind="ReplicaSet", name="batch")}


def ranked(each, priority, policy=""):
    return replace(each, spec=replace(each.spec, priority=priority, preemption_policy=policy))


def low(name, on, size="2", priority=0, **spec):
    return ranked(pod(name, on, **({} if "containers" in spec else cpu(size)) | spec), priority)


def web(state, priority=10, policy="", name="web", **spec):
    return ranked(admit(state, workloads(deployment(name, **spec))[0]).pod_set, priority, policy)


def outcome(objects, count=1, tie_break=None, **spec):
    """The nodes of the replicas, and the names of the victims."""
    state = ClusterState(cluster_usage(*objects))
    scheduled = Scheduler(state, tie_break=tie_break).schedule(web(state, **spec), count)
    nodes = "".join(state.nodes[position].name for position in scheduled.positions)
    return nodes, sorted(victim.pod.name for victim in scheduled.victims)


def budget(app, allowed=0, **fields):
    made = DisruptionBudget(namespace="default", name=app, selector=LabelSelector({"app": app}))
    return replace(made, disruptions_allowed=allowed, **fields)


A, B = node("a", zone="1"), node("b", zone="2")
GUARDED = [A, B, low("x", "a", "4", app="db"), low("y", "b", "4", priority=5)]
ONE_POD = [replace(BOUND, access_modes=("ReadWriteOncePod",)), replace(disk("v", "a"), node_affinity=None)]

CASES = {
    "free room comes first": ([A, B, low("x", "a", "4")], cpu("4"), ("b", [])),
    "a lower priority makes way": ([A, low("x", "a", "4", priority=9)], cpu("1"), ("a", ["x"])),
    "an equal one does not": ([A, low("x", "a", "4", priority=10)], cpu("1"), ("", [])),
    "the default priority is above a placeholder's": (
        [A, low("x", "a", "4", priority=-1)],
        cpu("1") | {"priority": 0},
        ("a", ["x"]),
    ),
    "policy Never": ([A, low("x", "a", "4")], cpu("1") | {"policy": "Never"}, ("", [])),
    "a pod that names its node": ([A, low("x", "a", "4")], cpu("1") | {"nodeName": "a"}, ("", [])),
    "nobody goes if it is not enough": ([A, low("x", "a"), low("y", "a", priority=10)], cpu("3"), ("", [])),
    "nor from a tainted node": ([node("a", taints=["k:NoSchedule"]), low("x", "a", "4")], cpu("1"), ("", [])),
    "the higher priority is reprieved": ([A, low("x", "a", priority=2), low("y", "a")], cpu("2"), ("a", ["y"])),
    "then the older": ([A, low("x", "a"), low("y", "a", age=60)], cpu("2"), ("a", ["x"])),
    "a small pod stays where a large one had to go": (
        [A, low("x", "a", "3", priority=2), low("y", "a", "1")],
        cpu("2"),
        ("a", ["x"]),
    ),
    "the node whose highest victim is lowest": (
        [A, B, low("x", "a", "4", priority=2), low("y", "b", priority=1), low("z", "b", priority=1)],
        cpu("4"),
        ("b", ["y", "z"]),
    ),
    "then fewer victims, though priorities are negative": (
        [A, B, low("x", "b", "4", priority=-5), low("y", "a", priority=-5), low("z", "a", priority=-5)],
        cpu("4"),
        ("b", ["x"]),
    ),
    "then the youngest": ([A, B, low("x", "a", "4", age=60), low("y", "b", "4")], cpu("4"), ("b", ["y"])),
    "a budget outweighs priority": ([*GUARDED, budget("db")], cpu("4"), ("b", ["y"])),
    "unless it allows one": ([*GUARDED, budget("db", 1)], cpu("4"), ("a", ["x"])),
    "or has counted the pod": ([*GUARDED, budget("db", disrupted_pods=("x",))], cpu("4"), ("a", ["x"])),
    "or has an empty selector": ([*GUARDED, budget("db", selector=LabelSelector())], cpu("4"), ("a", ["x"])),
    "a budget gets its pod reprieved first": (
        [A, low("x", "a", app="db"), low("y", "a", priority=5), budget("db")],
        cpu("2"),
        ("a", ["y"]),
    ),
    "but never prevents it": ([A, low("x", "a", "4", app="db"), budget("db")], cpu("4"), ("a", ["x"])),
    "a host port": ([A, low("x", "a", **port()), low("y", "a", **port(81))], port(), ("a", ["x"])),
    "its anti-affinity": ([A, low("x", "a", app="db"), low("y", "a")], apart(term(app="db")), ("a", ["x"])),
    "another's anti-affinity": ([A, low("x", "a", **apart(term())), low("y", "a")], {}, ("a", ["x"])),
    "never from two nodes at once": (
        [A, node("b", zone="1"), low("x", "a", app="db"), low("y", "b", app="db")],
        apart(term(ZONE, app="db")),
        ("", []),
    ),
    "not beside a pod of lower priority that it needs": (
        [A, low("x", "a", app="db"), low("y", "a")],
        cpu("1") | together(term(app="db")),
        ("", []),
    ),
    "a skew": (
        [A, B, low("x", "a", app="web"), low("y", "b", "4", priority=10)],
        cpu("1") | spread(),
        ("a", ["x"]),
    ),
    "a ReadWriteOncePod claim": ([A, B, *ONE_POD, low("x", "b", claims=["data"])], {"claims": ["data"]}, ("b", ["x"])),
}


@pytest.mark.parametrize(("objects", "spec", "expected"), CASES.values(), ids=list(CASES))
def test_victims(objects, spec, expected):
    assert outcome(objects, **spec) == expected


def test_replicas_use_what_a_victim_left_before_another_goes():
    objects = [A, B, low("x", "a", "4"), low("y", "b", "4", age=60)]
    assert outcome(objects, 4, **cpu("1")) == ("aaaa", ["x"])
    assert outcome(objects, 9, **cpu("1")) == ("aaaabbbb", ["x", "y"])


def test_replicas_keep_their_spread_while_they_preempt():
    objects = [A, B, *(low(f"x{age}", "a", "1", age=age) for age in range(4)), low("y", "b", "1", age=9)]
    assert outcome([*objects, low("z", "b", "3", priority=10)], 9, **cpu("1"), **spread()) == ("aba", ["x0", "x1", "y"])


def test_each_victim_uses_up_its_budget():
    nodes = [node(name) for name in "abc"]
    pods = [low("x", "a", "4", app="db"), low("y", "b", "4", app="db", age=9), low("z", "c", "4", priority=5)]
    assert outcome([*nodes, *pods, budget("db", 1)], 2, **cpu("4")) == ("ac", ["x", "z"])


def test_more_nodes_than_the_scheduler_looks_at_are_all_used():
    objects = [each for n in range(130) for each in (node(f"n{n}"), low(f"x{n}", f"n{n}", "4", priority=10 * (n < 5)))]
    assert len(outcome(objects, 130, **cpu("4"))[1]) == 125


def test_the_tie_break_picks_among_equal_victims_and_is_not_asked_otherwise():
    equal = [A, B, low("x", "a", "4"), low("y", "b", "4")]
    assert {outcome(equal, tie_break=random.Random(seed).randrange, **cpu("4"))[0] for seed in range(9)} == {"a", "b"}
    assert outcome(GUARDED, tie_break=pytest.fail, **cpu("4")) == ("a", ["x"])


def test_a_placed_replica_can_be_a_victim():
    state = ClusterState(cluster_usage(A))
    scheduler, first = Scheduler(state), web(state, 0, name="batch", **cpu("1"))
    scheduler.schedule(first, 4)
    scheduled = scheduler.schedule(web(state, **cpu("2")), 1)
    assert [(each.replica_of, each.pod.node) for each in scheduled.victims] == [(first, "a")] * 2
    assert (state.free[0]["cpu"], state.pods.replicas_on(0).count(first), state.waiting) == (0, 2, [])


UNANSWERED, NOMINATED = {"refusal": None}, {"nominated_node": "a"}
LEAVING = low("old", "a", "4", fields={"deletion_deadline": THEN})
WAITING = {
    "an unanswered pod goes first": ([low("w", "", "4", 10, fields=UNANSWERED)], ""),
    "unless its priority is lower": ([low("w", "", "4", 9, fields=UNANSWERED)], "a"),
    "or it is gated": ([low("w", "", "4", 10, fields=UNANSWERED, schedulingGates=[{"name": "queue"}])], "a"),
    "a refused pod stays refused while nothing changes": ([low("w", "", "4", 10)], "a"),
    "a nominated pod keeps its room": ([LEAVING, low("w", "", "4", 10, fields=NOMINATED)], ""),
    "but not from a higher priority": ([LEAVING, low("w", "", "4", 9, fields=NOMINATED)], "a"),
    "what its victims leave over is free": ([LEAVING, low("w", "", "3", 10, fields=NOMINATED)], "a"),
    "a higher pod that never preempts takes the room of our victim": (
        [low("x", "a", "4"), ranked(low("w", "", "4"), 11, "Never")],
        "",
    ),
    "an equal one does not": ([low("x", "a", "4"), ranked(low("w", "", "4"), 10, "Never")], "a"),
}


@pytest.mark.parametrize(("pods", "expected"), WAITING.values(), ids=list(WAITING))
def test_pods_that_wait(pods, expected):
    assert outcome([A, *pods], **cpu("1"))[0] == expected


@pytest.mark.parametrize(("priority", "placed"), [(11, {0}), (10, {0, 1}), (9, {1})])
def test_room_that_opens_goes_by_priority_and_between_equals_by_chance(priority, placed):
    old, counts = low("old", "a", "4", 20), set()
    for tie_break in (lambda options: 0, lambda options: options - 1):
        state = ClusterState(cluster_usage(A, old, low("w", "", "4", priority)))
        state.remove_pods([old])
        counts.add(len(Scheduler(state, tie_break=tie_break).schedule(web(state, **cpu("4")), 1).positions))
    assert counts == placed


def test_a_victims_successor_goes_before_a_later_workload_and_may_preempt_too():
    pods = [low("x", "a", "4", 5, fields=OWNED), low("y", "b", "4", 1), low("bare", "c", "4", 5)]
    state = ClusterState(cluster_usage(A, B, node("c", zone="1"), *pods))
    scheduler = Scheduler(state)
    scheduler.schedule(web(state, nodeSelector={ZONE: "1"}, **cpu("4")), 2)
    assert [each.name for each in state.waiting] == ["x"]
    later = scheduler.schedule(web(state, 3, name="later", **cpu("4")), 1)
    assert (later.positions, [(each.name, each.node) for each in later.overtaken_by]) == ([], [("x", "b")])
    assert ([each.pod.name for each in later.victims], state.waiting) == (["y"], [])


def test_a_pod_that_waits_to_be_near_a_replica_follows_it():
    state = ClusterState(cluster_usage(A, node("b", zone="1", cpu="1"), low("w", "", "4", 20, **together(term(ZONE)))))
    scheduled = Scheduler(state).schedule(pod_set := web(state, **cpu("1")), 1, among=state.nodes.named("b"))
    assert [(each.name, each.node) for each in scheduled.overtaken_by] == [("w", "a")]
    assert not Scheduler(state).schedule(pod_set, 1).positions


def test_the_successor_of_a_waiting_pods_victim_goes_first_too():
    pods = [low("x", "a", "4", 15, fields=OWNED), low("w", "", "4", 20, fields=UNANSWERED, nodeSelector={ZONE: "1"})]
    assert outcome([A, node("b", zone="2"), low("y", "b", "4"), *pods], **cpu("1")) == ("", ["x", "y"])


def test_budgets_that_cannot_be_read_are_named_and_leave_a_yes_standing():
    state = ClusterState(cluster_usage(A, low("x", "a", "4"), disruption_budgets=None))
    caveats = Scheduler(state).schedule(web(state, **cpu("1")), 1).caveats
    assert any("poddisruptionbudgets" in each.sentence for each in caveats)
    assert not any(each.voids_yes for each in caveats)


HELPS = "Evicting 1 pod of lower priority from a would make room"
OUTLOOKS = {
    "none is lower": (0, "", "1", "Preemption does not help: its priority is 0, and no pod on a node has a lower one."),
    "not enough": (
        5,
        "",
        "3",
        "Preemption does not help: no node would take it even without the pods below priority 5.",
    ),
    "it would": (5, "", "2", f"{HELPS}."),
    "it may not": (5, "Never", "2", f"{HELPS}, but its preemptionPolicy is Never."),
}


@pytest.mark.parametrize(("priority", "policy", "size", "expected"), OUTLOOKS.values(), ids=list(OUTLOOKS))
def test_pending_says_whether_preemption_would_help(priority, policy, size, expected):
    waiting = ranked(low("w", "", size), priority, policy)
    (group,) = explain_pending(cluster_usage(A, low("x", "a"), low("y", "a", priority=10), waiting))
    assert group.preemption == expected
