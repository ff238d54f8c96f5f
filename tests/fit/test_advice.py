import pytest

from dashboard.demo import manifests as make
from scheduling.kinds.member import TAINT_KEY, foreign_taints
from scheduling.kinds.node import Taint
from scheduling.kinds.pod import Owner
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.queries.pending import explain_pending
from scheduling.simulator.queries.ranking import ranked, worth_advice
from scheduling.simulator.results import ClusterFit
from tests.fit.builders import GPU, ask, cluster_usage, cpu, daemon_set, deployment, node, pod, port, request
from tests.fit.deployed import apply_over, cluster_with, deployed, quota, rolling, workload
from tests.fit.rollout_cases import BIG, HUGE, NODES, OTHER_SELECTOR, SMALL, ZONES, bump

ONE_GPU = {"containers": [make.container(resources={"limits": {GPU: "1"}})]}
CORDONED = {"cordoned": True, "taints": ["node.kubernetes.io/unschedulable:NoSchedule"]}
CONTROL_PLANE = "node-role.kubernetes.io/control-plane:NoSchedule"
LEAST = make.manifest("v1", "LimitRange", "least", spec={"limits": [{"type": "Container", "min": {"cpu": "2500m"}}]})


def suggestion_of(answer):
    suggestion = answer.workloads[0].stopped_by.suggestion
    return suggestion and suggestion.sentence


NEW = {
    "a cut for all six, not for one": (
        NODES,
        [deployment(replicas=6, **HUGE)],
        "Lower the pod's request for cpu from 5 to 2: then all 6 pods would run (on a, b and c).",
    ),
    "a cut that helps only some": (NODES, [deployment(replicas=4, resources=HUGE, **port())], "then 3 of 4 pods"),
    "no cut that a LimitRange refuses": (NODES, [deployment(replicas=6, **BIG), LEAST], None),
    "no cut that takes another workload's room": (
        [node("a")],
        [deployment(**HUGE), deployment("api", **cpu("4"))],
        None,
    ),
    "a cut for a DaemonSet's smallest node": ([node("a"), node("b", cpu="2")], [daemon_set(**BIG)], "to 2: then all 2"),
    "a quota": (NODES, [deployment(replicas=5, **SMALL), quota(cpu="3")], "team's cpu by 2 (to 5): then all 5 pods"),
    "a quota that is not all": ([node("a")], [deployment(replicas=5, **SMALL), quota(cpu="3")], "then 4 of 5 pods"),
    "what admission asks for": (NODES, [deployment(priorityClassName="absent")], "then it would run"),
    "as few nodes to uncordon as will do": (
        [node(name, **CORDONED) for name in "abc"],
        [deployment(replicas=2, **BIG)],
        "Uncordon a and b: then all 2 pods",
    ),
    "a toleration": ([node("a", taints=["team=x:NoSchedule"])], [deployment()], "Tolerate the taint team=x"),
    "never the control plane": ([node("a", taints=[CONTROL_PLANE])], [deployment()], None),
    "never a GPU pool without need": ([node("a", gpus=8, taints=["pool=big:NoSchedule"])], [deployment()], None),
    "nor one that is cordoned": ([node("a", gpus=8, **CORDONED)], [deployment()], None),
    "a GPU pool for GPUs": ([node("a", gpus=8, taints=["gpu:NoSchedule"])], [deployment(**ONE_GPU)], "taint gpu"),
}


@pytest.mark.parametrize(("nodes", "manifests", "words"), NEW.values(), ids=list(NEW))
def test_advice_for_a_new_workload(nodes, manifests, words):
    sentence = suggestion_of(ask(nodes, *manifests))

    assert words in sentence if words else sentence is None


RUNNING = {
    "a hang": (bump(**ZONES), "abc", "Set maxUnavailable to 1: then all 3 pods"),
    "a DaemonSet's surge": (bump("DaemonSet", spec=rolling(1, 0, "updateStrategy"), **port()), "abc", "maxSurge to 0"),
    "another selector": (
        bump(changes=OTHER_SELECTOR, **BIG),
        "abc",
        "Delete Deployment/web and create it again: then all",
    ),
    "a Job": ([workload("Job", **HUGE)] * 2, [""] * 3, "Job/web cannot be changed: delete it and create it again."),
    "a StatefulSet's pending pod": (bump("StatefulSet", changes=SMALL, **HUGE), [""], "pending pod web-0: then all 3"),
}


@pytest.mark.parametrize(("manifests", "on", "words"), RUNNING.values(), ids=list(RUNNING))
def test_advice_for_an_update(manifests, on, words):
    before, after = manifests

    assert words in suggestion_of(apply_over(NODES, deployed(before, on), after))


def test_a_pending_job_must_be_created_again():
    pods = [pod(f"train-{n}", fields={"owner": Owner(kind="Job", name="train")}, **HUGE) for n in range(6)]

    (group,) = explain_pending(cluster_usage(*NODES, *pods))

    assert (group.suggestion.pods, group.suggestion.sentence) == (
        6,
        "Lower the pod's request for cpu from 5 to 2: then all 6 pods would run (on a, b and c). "
        "A Job's template cannot be changed: delete the Job and create it again.",
    )


def test_pending_names_the_node_to_uncordon():
    (group,) = explain_pending(cluster_usage(node("a", **CORDONED), node("b", **CORDONED), pod("p")))

    assert group.suggestion.sentence == "Uncordon a: then it would run (on a)."


CLUSTERS = {
    "takes it": [node("a", gpus=1)],
    "by preemption": [node("a", gpus=1), pod("p", "a", priority=-1, **ONE_GPU)],
    "after scale-up": [node("a", gpus=1), pod("cluster-autoscaler", "a", **ONE_GPU)],
    "needs a toleration": [node("a", gpus=1, taints=["gpu:NoSchedule"])],
    "its GPUs are busy": [node("a", gpus=1), pod("p", "a", **ONE_GPU)],
    "has no GPUs": [node("a"), node("b")],
}


def test_clusters_rank_by_how_little_they_need():
    fits = {name: ask(objects, deployment(**ONE_GPU)) for name, objects in CLUSTERS.items()}
    answers = [ClusterFit(cluster=name, state="ready", accepting_work=True, fit=each) for name, each in fits.items()]

    assert [each.cluster for each in ranked(answers[::-1])] == list(CLUSTERS)
    assert worth_advice(fits) == ["after scale-up", "needs a toleration", "its GPUs are busy"]


def test_advice_is_worked_out_only_on_request():
    assert suggestion_of(fit(cluster_usage(*NODES), request(deployment(**HUGE)), advise=False)) is None


def test_a_members_foreign_taints_are_mentioned():
    taints = [
        Taint("team", "x", "NoSchedule"),
        Taint("soft", "", "PreferNoSchedule"),
        Taint(TAINT_KEY, "", "NoSchedule"),
    ]
    fields = {"state": "ready", "accepting_work": True, "fit": ask(NODES, deployment())}
    tainted, plain = (
        ClusterFit(cluster="a", hub_taints=foreign_taints(taints), **fields),
        ClusterFit(cluster="b", **fields),
    )

    assert tainted.reasons == ("Its hub places only work that tolerates team=x:NoSchedule there.",)
    assert ranked([tainted, plain]) == [plain, tainted]


def test_pending_gets_no_cut_that_a_limit_range_refuses():
    pods = [pod(f"p{n}", fields={"owner": Owner(kind="Job", name="train")}, **HUGE) for n in range(6)]
    least = LEAST | {"metadata": {"namespace": "default", "name": "least"}}

    (group,) = explain_pending(cluster_with([*NODES, *pods], [least]))

    assert "from 5 to 4: then 3 of 6 pods would run" in group.suggestion.sentence
