import pytest
from msgspec.structs import replace

from dashboard.demo import manifests as make
from scheduling.kinds.controller import JOBS
from scheduling.simulator.queries.standing import standing
from scheduling.simulator.what_if.scenario import Scenario
from tests.drain.builders import app, ask, budget, disk, outcome, usage, using
from tests.drain.test_drain import FILLER, NODES, YES, quota
from tests.fit.builders import HOST, ZONE, apart, node, pod, spread, term
from tests.rules.builders import read, stored

UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "operator": "Exists"}


def static(component, on):
    return app(component, on, "0", "Node", namespace="kube-system", labels={"component": component})


CASES = {
    "budgets do not help": ([app("web", "a b"), budget(max_unavailable=0)], YES),
    "too little room": ([app("web", "a a a"), FILLER], (False, "web:1:resources", "")),
    "a lost zone is still a spread domain": ([app("web", "a b", **spread())], (False, "web:1:spread", "")),
    "a long toleration only delays": (
        [app("web", "a", tolerations=[UNREACHABLE | {"effect": "NoExecute", "tolerationSeconds": 6000}])],
        YES,
    ),
    "one with no limit keeps the pod there": (
        [app("web", "a", tolerations=[UNREACHABLE | {"effect": "NoExecute"}])],
        (False, "web:1:taints", ""),
    ),
    "a replacement may be bound to the lost node": (
        [app("web", "a", tolerations=[UNREACHABLE | {"effect": "NoSchedule"}])],
        (None, "", ""),
    ),
    "a local volume": ([app("db", "a", **using("d")), disk("d", HOST, "a")], (False, "db:1:volumes", "")),
    "the only API server": ([static("kube-apiserver", "a"), app("web", "a")], (False, "", "")),
    "one of three etcd members": ([static("etcd", "a b c"), app("web", "a")], YES),
    "one of two": ([static("etcd", "a b"), app("web", "a")], (False, "", "")),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=list(CASES))
def test_loss(objects, expected):
    assert outcome(ask([NODES, *objects], lose=True)) == expected


def test_a_loss_needs_no_budgets():
    assert outcome(ask([NODES, app("web", "a")], lose=True, disruption_budgets=None)) == YES


def test_the_old_pod_stays_and_still_repels_unless_it_is_fenced():
    zonal = apart(term(ZONE))
    assert outcome(ask([NODES, app("web", "a b", **zonal)], "b", lose=True)) == (False, "web:1:affinity", "")
    answer = ask([NODES, app("web", "a b", kind="StatefulSet", **zonal)], "b", lose=True)
    assert outcome(answer) == YES
    assert "only once its node is deleted or fenced" in answer.notes[0]
    assert answer.nodes[1].after["cpu"] == 0


@pytest.mark.parametrize(("resource", "expected"), [("pods", YES), ("count/pods", (False, "web:1:quota", ""))])
def test_only_a_count_of_objects_includes_the_old_pod(resource, expected):
    assert outcome(ask([NODES, app("web", "a")], lose=True, **quota(1, 1, resource))) == expected


@pytest.mark.parametrize(
    ("lost", "on", "survives"), [("a b", "a", True), ("a b c", "a", None), ("a b c", "d", True), ("a b c d", "a", True)]
)
def test_a_zone_that_is_mostly_down_evicts_nothing_by_itself(lost, on, survives):
    nodes = [*(node(name, zone="1") for name in "abcd"), node("e", zone="2")]
    answer = ask([nodes, app("web", on)], lost, lose=True)
    assert answer.survives is survives
    assert ["evicts nothing" in each for each in answer.reasons] == [True] * (survives is None)


@pytest.mark.parametrize("policy", ["Failed", "TerminatingOrFailed"])
def test_a_job_that_replaces_only_failed_pods_needs_its_node_fenced(policy):
    job = make.manifest("batch/v1", "Job", "train", spec={"podReplacementPolicy": policy, "template": {}})
    pod, _ = app("train", "a", kind="Job")
    answer = ask([NODES, pod, replace(read(JOBS, stored(job)), namespace="default")], lose=True)
    assert ["deleted or fenced" in each for each in answer.notes] == [True] * (policy == "Failed")


def test_one_more_lost_node_may_stop_the_evictions():
    nodes = [*(node(name, zone="1", ready=name in "ab") for name in "abcd"), node("e", zone="2")]
    by_node, by_zone = standing(usage(nodes, app("web", "a")))
    assert (by_node.survives, by_node.worst, by_zone.survives) == (None, "a", True)


def test_no_node_can_be_added_in_a_lost_zone():
    objects = [NODES, app("web", "a b", **spread()), pod("cluster-autoscaler-1", "b")]
    answer = ask(objects, f"{ZONE}=1", lose=True)
    assert (answer.survives, answer.nodes_to_add) == (False, None)
    assert ask(objects, "a", lose=True).nodes_to_add == 1


def test_standing_answers_name_the_worst_case():
    objects = [NODES, app("web", "a a b b c c")]
    by_node, by_zone = standing(usage(*objects))
    assert (by_node.survives, by_node.summary) == (True, "It survives the loss of any one node.")
    assert (by_zone.survives, by_zone.worst, by_zone.unplaced) == (False, "2", 2)
    assert outcome(ask(objects, by_zone.selector, lose=True)) == (False, "web:2:resources", "")
    by_node, _ = standing(usage(NODES, app("web", "a a a b b b b c c c")))
    assert (by_node.survives, by_node.worst, by_node.selector, by_node.unplaced) == (False, "b", f"{HOST}=b", 2)


def test_pinned_pods_are_listed_apart():
    local, zonal = app("local", "b", **using("l")), app("zonal", "b", **using("z"))
    by_node, by_zone = standing(usage(NODES, local, zonal, disk("l", HOST, "b"), disk("z", ZONE, "2")))
    assert (by_node.survives, [row.workload for row in by_node.pinned]) == (True, ["ReplicaSet/local"])
    assert (by_zone.survives, len(by_zone.pinned)) == (True, 2)


def test_one_zone_gives_no_answer():
    assert [each.survives for each in standing(usage(node("a", zone="1"), node("b", zone="1")))] == [True, None]
    assert [each.survives for each in standing(usage())] == [None, None]


def test_a_roomy_cluster_needs_no_trial(monkeypatch):
    monkeypatch.delattr(Scenario, "play")
    names = [f"n{number}" for number in range(30)]
    nodes = [node(name, cpu="16", zone=str(number % 3)) for number, name in enumerate(names)]
    apps = [app(f"app{number}", " ".join(names), "100m") for number in range(40)]
    web = app("web", " ".join(names[:6]), **apart(term()))
    assert [each.survives for each in standing(usage(nodes, *apps, web))] == [True, True]
