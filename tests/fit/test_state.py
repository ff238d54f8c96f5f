"""A state that was changed gives the same answers as one built from scratch, and forks do not disturb each other."""

import json
from dataclasses import dataclass

import pytest
from msgspec.structs import replace

from scheduling.kinds.csi import CSI_DRIVERS, CSI_NODES, STORAGE_CAPACITIES
from scheduling.kinds.namespace import NAMESPACES
from scheduling.kinds.node import NODES, Node
from scheduling.kinds.persistent_volume import VOLUMES
from scheduling.kinds.persistent_volume_claim import CLAIMS
from scheduling.kinds.pod import PODS, Pod
from scheduling.kinds.storage_class import STORAGE_CLASSES
from scheduling.simulator.admission.steps import admit
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.diagnosis import diagnose, near_miss
from scheduling.simulator.scoring import NodeResources, Scoring
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import members
from tests.fit.builders import (
    THEN,
    ZONE,
    apart,
    cluster_usage,
    cpu,
    deployment,
    node,
    pod,
    reservation,
    term,
    workloads,
)
from tests.fit.random_clusters import RandomCluster

KINDS = {
    "Node": NODES,
    "Pod": PODS,
    "PersistentVolumeClaim": CLAIMS,
    "PersistentVolume": VOLUMES,
    "StorageClass": STORAGE_CLASSES,
    "Namespace": NAMESPACES,
    "CSINode": CSI_NODES,
    "CSIDriver": CSI_DRIVERS,
    "CSIStorageCapacity": STORAGE_CAPACITIES,
}


def read(manifest):
    return KINDS[manifest["kind"]].read(json.dumps(manifest).encode())[1]


def answers(state, pod_sets):
    """For each pod set in turn: what every node has against it, where its replicas go, and what stops the next."""
    found, names = [], state.nodes.names
    for pod_set in pod_sets:
        cycle = SchedulingCycle(state, admit(state, pod_set).pod_set)
        refusing = members(state.nodes.all & ~cycle.passing)
        found += [names(cycle.passing), sorted(near_miss(cycle, position).sentence for position in refusing)]
        scoring = Scoring(cycle, NodeResources(state))
        while cycle.placed < 3 and cycle.passing:
            position = state.nodes.positions[min(names(scoring.best(cycle.passing)))]
            cycle.reserve(position)
            scoring.reserve(position)
            found.append(state.nodes[position].name)
        cycle.bind()
        following = SchedulingCycle(state, cycle.pod_set, cycle.placed)
        found += [cycle.caveats(), names(following.passing) or diagnose(following)]
    return found


@dataclass
class Branch:
    """A state, and the plain lists that it should be equal to."""

    state: ClusterState
    nodes: list
    pods: list


class RandomChanges(RandomCluster):
    def __init__(self, seed):
        super().__init__(seed)
        objects = list(filter(None, map(read, self.objects())))
        self.others = [each for each in objects if not isinstance(each, Node | Pod)]
        self.others += [
            reservation(f"r{number}", self.one(*self.nodes), [{}], self.chance(0.5), cpu=self.one("500m", "2"))
            for number in range(6)
        ]
        nodes = [each for each in objects if isinstance(each, Node)]
        pods = [self.varied(each) for each in objects if isinstance(each, Pod)]
        self.branches = [Branch(self.from_scratch(nodes, pods), nodes, pods)]

    def from_scratch(self, nodes, pods):
        return ClusterState(cluster_usage(*self.others, *nodes, *pods))

    def varied(self, pod):
        """Some pods are terminating, and some use a reservation on their node."""
        uids = [each.uid for each in self.others if getattr(each, "node", None) == pod.node]
        claim = json.dumps({"uid": self.one(*uids)}) if uids and self.chance(0.4) else None
        return replace(pod, reservation_claim=claim, deletion_deadline=THEN if self.chance(0.15) else None)

    def questions(self):
        manifests = [self.pod(f"new-{number}") for number in range(5)]
        for manifest in manifests:
            manifest["spec"]["schedulerName"] = self.one("default-scheduler", "koord-scheduler")
        return workloads(*manifests)

    def change(self, branch, step):
        state, present = branch.state, [each.name for each in branch.nodes]
        match self.one(
            "add pods", "add pods", "remove pods", "remove pods", "add node", "remove node", "fork", "refresh"
        ):
            case "add pods":
                made = (read(self.one(self.resident, self.pod)(f"added-{step}-{n}")) for n in range(4))
                added = [self.varied(replace(each, node=self.one(*present))) for each in made if each]
                state.add_pods(added)
                branch.pods = branch.pods + added
            case "remove pods":
                removed = self.some(branch.pods, 0, 8)
                state.remove_pods(removed)
                branch.pods = [each for each in branch.pods if each not in removed]
            case "add node":  # It may be one that was removed, and that reservations and volumes still name.
                added = read(self.node(self.one(f"node-new-{step}", *sorted(set(self.nodes) - set(present)))))
                state.add_nodes([added])
                branch.nodes = [*branch.nodes, added]
            case "remove node" if len(present) > 1:
                name = self.one(*present)
                assert state.remove_nodes([name]) == [each for each in branch.pods if each.node == name]
                branch.nodes = [each for each in branch.nodes if each.name != name]
                branch.pods = [each for each in branch.pods if each.node != name]
            case "fork":
                self.branches.append(Branch(state.fork(), branch.nodes, branch.pods))
            case "refresh":
                state.refresh()


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.slow
def test_any_sequence_of_changes_equals_a_state_built_from_scratch(seed):
    scene = RandomChanges(seed)
    for step in range(30):
        scene.change(scene.one(*scene.branches), step)
        branch, questions = scene.one(*scene.branches), scene.questions()
        SchedulingCycle(branch.state, questions[0])  # So that later changes meet indexes that are already built.
        assert answers(branch.state.fork(), questions) == answers(
            scene.from_scratch(branch.nodes, branch.pods), questions
        )


@pytest.mark.parametrize("seed", range(25))
def test_a_fork_keeps_the_replicas_placed_so_far_and_shares_no_later_ones(seed):
    scene = RandomChanges(seed)
    (branch,) = scene.branches
    state, untouched = branch.state, scene.from_scratch(branch.nodes, branch.pods)
    before, after = scene.questions(), scene.questions()
    answers(state, before)
    answers(untouched, before)
    expected = answers(untouched, after)

    early, late = state.fork(), state.fork()

    assert [answers(each, after) for each in (early, state, late)] == [expected] * 3


def test_replicas_go_with_the_node_that_they_were_placed_on():
    state = ClusterState(cluster_usage(node("a", zone="1"), node("b", zone="1")))
    (web,) = workloads(deployment(**apart(term(ZONE))))
    cycle = SchedulingCycle(state, web)
    cycle.reserve(state.nodes.positions["a"])
    cycle.bind()
    assert not SchedulingCycle(state, web).passing

    state.remove_nodes(["a"])

    assert state.nodes.names(SchedulingCycle(state, web).passing) == ("b",)


def test_a_pod_that_is_not_there_cannot_be_removed():
    running = pod("p", "a", **cpu("1"))
    state = ClusterState(cluster_usage(node("a"), running))
    state.remove_pods([running])

    with pytest.raises(KeyError):
        state.remove_pods([running])


def test_a_name_cannot_be_given_to_two_nodes():
    with pytest.raises(ValueError, match="one name"):
        ClusterState(cluster_usage(node("a"))).add_nodes([node("a")])
