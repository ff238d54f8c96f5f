"""Volcano in fit and what-if."""

import random

import pytest

from dashboard.demo import manifests as make
from scheduling.simulator.gangs import always_fit, never_fit
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.queries.what_if import what_if
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.what_if.question import Question
from tests.fit.builders import HOST, cluster_usage, deployment, node, request, workloads
from tests.manifests.operators import template, volcano_job
from tests.volcano.builders import GPU, cluster, gpu_nodes, members, pod_group, queue, running, scheduler_pod, waiting

WHOLE_NODE = template(gpus=8)


def gang(replicas=2, **spec):
    return volcano_job(replicas, WHOLE_NODE, **spec)


def batch_job(count=3, annotations=None):
    pods = template(gpus=8, schedulerName="volcano", restartPolicy="Never")
    pods["metadata"]["annotations"] = annotations or {"scheduling.k8s.io/group-name": "gang"}
    return make.manifest("batch/v1", "Job", "train", spec={"parallelism": count, "template": pods})


def answer(objects, *manifests, nodes=2, **overrides):
    return fit(cluster(gpu_nodes(nodes), *objects, **overrides), request(*manifests))


@pytest.mark.parametrize("manifests", [[gang(3)], [pod_group(), batch_job()]], ids=["its Job", "a PodGroup"])
def test_a_gang_is_all_or_nothing(manifests):
    short = answer([queue()], *manifests)

    assert (short.fits, short.replicas, short.workloads[0].placements) == (False, 0, {})
    assert "needs 3 nodes with 8 GPUs; 2 have them." in short.reasons[0]
    assert answer([queue()], *manifests, nodes=3).fits is True


SIGNS = {
    "only the CRDs and a queue": ([], None),
    "its scheduler's pod": ([scheduler_pod()], True),
    "only a pod that it once placed": (running("other", ["gpu-0"], gpus=0), None),
    "its scheduler has since stopped": ([scheduler_pod(phase="Pending"), running("other", ["gpu-0"], gpus=0)], None),
}


@pytest.mark.parametrize(("objects", "fits"), SIGNS.values(), ids=list(SIGNS))
def test_a_yes_needs_a_sign_that_its_scheduler_runs(objects, fits):
    assert answer([queue(), *objects], gang(), scheduler=False).fits is fits


def test_a_gang_runs_from_its_minimum_on():
    found = answer([queue()], gang(3, minAvailable=2))

    assert (found.fits, found.replicas) == (False, 2)


def test_its_other_tasks_wait_too():
    manifest = gang(3)
    manifest["spec"]["tasks"].insert(0, {"name": "master", "replicas": 1, "template": template()})

    short = answer([queue()], manifest)

    assert (short.fits, short.replicas) == (False, 0)
    assert "waits for the rest of its gang" in short.workloads[0].sentence
    assert answer([queue()], manifest, nodes=3).fits is True


def test_small_pods_are_counted_and_not_their_nodes():
    found = answer([queue()], volcano_job(5, template(gpus=4)))

    assert "needs room for 5 such pods; there is room for 4." in found.reasons[0]


def test_it_cannot_tell_where_volcanos_choice_of_nodes_decides():
    manifest = gang(1)
    manifest["spec"]["tasks"].append({"name": "small", "replicas": 2, "template": template(gpus=4)})

    assert answer([queue()], manifest).fits is None
    assert answer([queue()], manifest, nodes=3).fits is True


BUSY = running("busy", ["gpu-3"])
TEAM_HOME = make.manifest(
    "v1", "Namespace", "default", metadata={"annotations": {"scheduling.volcano.sh/queue-name": "team"}}
)
BLOCKED = waiting("big", 9, queue="other", phase="Pending")
# A gang of 16 GPUs asks on four nodes of 8.
QUEUES = {
    "no limit": ([queue()], True, ""),
    "exactly its capability": ([queue(gpus=24), BUSY], True, ""),
    "one GPU short": ([queue(gpus=23), BUSY], False, "its queue default has 15 of 23 left"),
    "larger than it can ever be": ([queue(gpus=15)], False, "allows 15 in all"),
    "no cpu means no limit": ([queue(capability={"cpu": "0"})], True, ""),
    "another queue's pods": ([queue(gpus=16), queue("other"), running("busy", ["gpu-3"], queue="other")], True, ""),
    "missing": ([queue("other")], False, "queue default does not exist"),
    "closed": ([queue(state="Closed")], False, "is closed"),
    "not opened yet": ([queue(state="")], None, "has not opened"),
    "the namespace's own queue": ([queue(), queue("team", gpus=8), TEAM_HOME], False, "its queue team"),
    "another's guarantee": ([queue(), queue("other", guarantee={"resource": {GPU: "17"}})], None, "guarantees"),
    "a guarantee that leaves enough": ([queue(), queue("other", guarantee={"resource": {GPU: "16"}})], True, ""),
    "within its share": ([queue(), queue("other"), BLOCKED], True, ""),
    "past its share": ([queue(), queue("other", weight=2), BLOCKED], None, "share by weight"),
    "kept for an earlier gang": ([queue(), waiting("big", 3, minResources={GPU: "24"})], None, "wait already"),
    "in order": ([queue(dequeueStrategy="fifo"), waiting("big", 9, phase="Pending")], None, "in order"),
    "a parent": ([queue(parent="team")], None, "hierarchy"),
    "the root is no parent": ([queue(parent="root"), queue("root")], True, ""),
}


@pytest.mark.parametrize(("objects", "fits", "reason"), QUEUES.values(), ids=list(QUEUES))
def test_the_queue(objects, fits, reason):
    found = answer(objects, gang(), nodes=4)

    assert found.fits is fits
    assert reason in " ".join(found.reasons)


def test_a_queue_lets_through_what_it_has_left_if_the_gang_is_whole():
    found = answer([queue(gpus=16)], gang(3, minAvailable=2), nodes=4)

    assert (found.fits, found.replicas) == (False, 2)
    assert answer([queue(gpus=16)], gang(3), nodes=4).replicas == 0


def test_two_gangs_of_one_manifest_share_their_queue():
    second = gang() | {"metadata": {"name": "second"}}

    assert [answer([queue(gpus=most)], gang(), second, nodes=4).fits for most in (31, 32)] == [False, True]


OWN_QUEUE = {"scheduling.volcano.sh/queue-name": "team"}
MANIFESTS = {
    "its PodGroup is missing": ([batch_job(1)], False, "PodGroup gang does not exist"),
    "too few pods": ([pod_group(), batch_job(2)], False, "only with 3 pods, and would have 2"),
    "pods that name a queue": ([batch_job(1, OWN_QUEUE)], False, "queue team does not exist"),
    "it brings that queue": ([queue("team"), batch_job(1, OWN_QUEUE)], True, ""),
    "it lowers the capability": ([queue(gpus=8), gang()], False, "allows 8 in all"),
    "a topology": ([pod_group(networkTopology={"mode": "hard"}), batch_job()], None, "network topology"),
    "an annotation that we do not know": ([batch_job(1, {"volcano.sh/numa-topology-policy": "x"})], None, "numa"),
}


@pytest.mark.parametrize(("manifests", "fits", "reason"), MANIFESTS.values(), ids=list(MANIFESTS))
def test_manifests(manifests, fits, reason):
    found = answer([queue()], *manifests, nodes=4)

    assert found.fits is fits
    assert reason in " ".join(found.reasons)


@pytest.mark.parametrize("unseen", [{"served": frozenset()}, {"volcano_pod_groups": None}])
def test_without_volcanos_objects_its_scheduler_is_unknown(unseen):
    assert answer([queue()], batch_job(1, OWN_QUEUE), **unseen).fits is None


def test_it_never_counts_on_preemption():
    urgent = make.manifest("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=1000)

    found = answer([queue(), running("busy", ["gpu-0"])], urgent, gang(priorityClassName="urgent"))

    assert (found.fits, found.preempts) == (None, ())


def _can_be_placed(free, pods, *, whatever_is_picked):
    """By trying every order and every node."""
    outcomes = []
    for index, (cpu, gpus) in enumerate(pods):
        rest = pods[:index] + pods[index + 1 :]
        options = [at for at, room in enumerate(free) if room[0] >= cpu and room[1] >= gpus]
        after = ([*free[:at], (free[at][0] - cpu, free[at][1] - gpus), *free[at + 1 :]] for at in options)
        outcomes += [_can_be_placed(each, rest, whatever_is_picked=whatever_is_picked) for each in after] or [False]
    return not pods or (all if whatever_is_picked else any)(outcomes)


def test_the_proofs_about_the_choice_of_nodes_hold():
    chance, proved = random.Random(1), set()
    for _ in range(200):
        free = [(chance.randint(1, 8), chance.randint(0, 4)) for _ in range(chance.randint(1, 3))]
        roles = [((chance.randint(1, 3), chance.randint(0, 2)), chance.randint(1, 2)) for _ in range(2)]
        state = ClusterState(cluster_usage(*(node(f"n{at}", str(cpu), gpus=n) for at, (cpu, n) in enumerate(free))))
        pod_sets = workloads(
            *(deployment(f"r{at}", count, requests={"cpu": cpu, GPU: n}) for at, ((cpu, n), count) in enumerate(roles))
        )
        pods = [size for size, count in roles for _ in range(count)]
        if always_fit(state, pod_sets):
            proved.add("always")
            assert _can_be_placed(free, pods, whatever_is_picked=True), (free, roles)
        if never_fit(state, pod_sets):
            proved.add("never")
            assert not _can_be_placed(free, pods, whatever_is_picked=False), (free, roles)
    assert proved == {"always", "never"}


THREE = ["gpu-0", "gpu-1", "gpu-2"]
ABORTS = [{"event": "PodEvicted", "action": "AbortJob"}]
RESTARTS = [{"event": "PodEvicted", "action": "RestartJob"}]
# The first two of so many nodes go.
LOSSES = {
    "room for both": (5, [queue(), running("a", THREE)], True, 0, ""),
    "room for one": (4, [queue(), running("a", THREE)], False, 2, "needs 2 nodes with 8 GPUs; 1 has them"),
    "it can do with two": (4, [queue(), running("a", THREE, minimum=2)], False, 1, "less than 8"),
    "it restarts": (5, [queue(), running("a", THREE, policies=RESTARTS)], True, 0, ""),
    "it aborts": (5, [queue(), running("a", THREE, policies=ABORTS)], None, 0, "policies"),
    "its queue is closed": (5, [queue(state="Closed"), running("a", THREE)], None, 0, "not open"),
    "another gang waits": (5, [queue(), running("a", THREE), waiting("b", 9)], None, 0, "Other pods wait"),
    "its PodGroup is gone": (5, [queue(), members("a", THREE)], None, 0, "whose rules we do not know"),
}


@pytest.mark.parametrize(("nodes", "objects", "survives", "pods", "reason"), LOSSES.values(), ids=list(LOSSES))
def test_losing_nodes(nodes, objects, survives, pods, reason):
    found = what_if(cluster(gpu_nodes(nodes), *objects), Question(selector=f"{HOST} in (gpu-0,gpu-1)", lose=True))

    assert (found.survives, sum(row.pods for row in found.unplaced)) == (survives, pods)
    assert reason in " ".join([*found.reasons, *(row.sentence for row in found.unplaced)])


def test_a_drain_names_the_gang_that_it_leaves_short():
    def drained(nodes):
        return what_if(cluster(gpu_nodes(nodes), queue(), running("a", THREE)), Question(selector=f"{HOST}=gpu-0"))

    (row,) = drained(3).unplaced

    assert (row.workload, row.cause) == ("VolcanoJob/a", "gang")
    assert drained(4).survives is True
