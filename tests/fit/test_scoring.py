"""Which node a replica gets, and when that cannot matter. `test_differential.py` asks the real scheduler too."""

import random

import pytest
from msgspec.structs import replace

from scheduling.simulator.admission.steps import admit
from scheduling.simulator.choice import choice_matters
from scheduling.simulator.scheduler import Scheduler
from scheduling.simulator.state.cluster import ClusterState
from tests.fit.builders import (
    HOST,
    ZONE,
    apart,
    cluster_usage,
    cpu,
    deployment,
    label,
    node,
    pod,
    port,
    spread,
    term,
    together,
    workloads,
)
from tests.fit.random_clusters import PREFERRED

A, B, LARGE = node("a", zone="1"), node("b", zone="2"), node("b", cpu="8", memory="16Gi", zone="2")
SMALL = {"requests": {"cpu": "500m", "memory": "1Gi"}}


def preferring(kind, **wish):
    return {"affinity": {kind: {PREFERRED: [{"weight": 50} | wish]}}}


def admitted(state, *manifests):
    return [admit(state, each).pod_set for each in workloads(*manifests)]


def nodes_of(objects, replicas=1, tie_break=None, **spec):
    state = ClusterState(cluster_usage(*objects))
    (web,) = admitted(state, deployment(**spec))
    scheduled = Scheduler(state, tie_break=tie_break).schedule(web, replicas)
    return "".join(state.nodes[position].name for position in scheduled.positions)


DB = pod("db", "a", app="db", **SMALL)
NEAR_DB = {"podAffinityTerm": term(app="db")}
CASES = {
    "the node with the larger share left": ([A, LARGE], SMALL, "b"),
    "a pod with no requests counts as a small one": ([A, B, pod("x", "a"), pod("y", "a")], SMALL, "b"),
    "but not one that asks for zero": (
        [A, B, *(pod(name, "b", requests={"cpu": "0", "memory": "0"}) for name in "xyz"), pod("w", "a")],
        SMALL,
        "b",
    ),
    "the node that it evens out": (
        [
            A,
            B,
            pod("x", "a", requests={"cpu": "2", "memory": "0"}),
            pod("y", "b", requests={"cpu": "0", "memory": "4Gi"}),
        ],
        {"requests": {"cpu": "1", "memory": "0"}},
        "b",
    ),
    "a soft taint outweighs room": (
        [A, replace(LARGE, taints=node("b", taints=["k:PreferNoSchedule"]).taints)],
        SMALL,
        "a",
    ),
    "so does a preferred label": (
        [A, LARGE],
        SMALL | preferring("nodeAffinity", preference=label(ZONE, "In", "1")),
        "a",
    ),
    "a pod that it prefers": ([A, LARGE, DB], SMALL | preferring("podAffinity", **NEAR_DB), "a"),
    "one that it would rather avoid": (
        [A, LARGE, replace(DB, node="b")],
        SMALL | preferring("podAntiAffinity", **NEAR_DB),
        "a",
    ),
    "and one that would rather avoid it": (
        [A, LARGE, pod("x", "b", **preferring("podAntiAffinity", podAffinityTerm=term()))],
        SMALL,
        "a",
    ),
    "replicas are spread by default": ([A, LARGE], SMALL, "baba"),
    "but not if they have constraints of their own": ([A, LARGE], SMALL | spread(maxSkew=9), "bbab"),
}


@pytest.mark.parametrize(("objects", "spec", "expected"), CASES.values(), ids=list(CASES))
def test_the_best_node(objects, spec, expected):
    last = nodes_of(objects, len(expected), lambda options: options - 1, **spec)
    assert (sorted(nodes_of(objects, len(expected), **spec)), sorted(last)) == (sorted(expected),) * 2


def test_the_tie_break_picks_among_equals_and_is_not_asked_otherwise():
    equals = [node(name) for name in "abc"]
    assert [nodes_of(equals, tie_break=lambda options, index=index: index) for index in range(3)] == ["a", "b", "c"]
    assert nodes_of([A, LARGE], tie_break=pytest.fail, **SMALL) == "b"


def random_workload(chance, name):
    both = {
        "topologySpreadConstraints": [each for key in (ZONE, HOST) for each in spread(key)["topologySpreadConstraints"]]
    }
    other = chance.choice(["web", "db"])
    rules = [{}, port(), spread(), spread(HOST), both, spread(minDomains=3), together(term(ZONE, other))]
    rules += [apart(term(key, other)) for key in (HOST, ZONE, "rack")] + [apart(term(ZONE), term("rack"))]
    spec = cpu(chance.choice("123")) | chance.choice(rules) | chance.choice(rules)
    return deployment(name, chance.randint(1, 6), labels={"app": name}, **spec)


@pytest.mark.slow
def test_where_the_choice_is_said_not_to_matter_any_choice_gives_the_same_count():
    proven = differing = 0
    for seed in range(150):
        chance = random.Random(seed)
        nodes = [
            node(f"n{n}", cpu=chance.choice("2344"), zone=chance.choice("12"), labels={"rack": chance.choice("123")})
            for n in range(chance.choice([3, 5, 30]))
        ]
        pods = [pod(f"p{n}", chance.choice(nodes).name, app=chance.choice(["web", "db"]), **cpu("1")) for n in range(2)]
        state = ClusterState(cluster_usage(*nodes, *pods))
        pod_sets = admitted(state, *(random_workload(chance, name) for name in ["web", "db"][: chance.randint(1, 2)]))
        counts = {placed_at_random(state.fork(), pod_sets, chance) for _ in range(6)}
        if not choice_matters(state, pod_sets):
            assert len(counts) == 1, seed
            proven += 1
        differing += len(counts) > 1
    assert min(proven, differing) >= 10


def placed_at_random(state, pod_sets, chance):
    """In any order, and on any node that passes."""
    scheduler, placed = Scheduler(state, scored=False), 0
    waiting = [each for each in pod_sets for _ in range(each.replicas)]
    while True:
        for pod_set in chance.sample(waiting, len(waiting)):
            if passing := state.nodes.names(scheduler.schedule(pod_set, 0).cycle.passing):
                placed += len(scheduler.schedule(pod_set, 1, among=state.nodes.named(chance.choice(passing))).positions)
                waiting.remove(pod_set)
                break
        else:
            return placed
