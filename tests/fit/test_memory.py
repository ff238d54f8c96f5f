"""A simulation's copies of a cluster go as soon as it ends. In a reference cycle, dozens of them would pile up."""

import gc

import pytest

from scheduling.integrations.koordinator.reserved_room import ReservationIndex
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.queries.pending import explain_pending
from scheduling.simulator.queries.standing import standing
from scheduling.simulator.state.cluster import ClusterState
from tests.fit.builders import cpu, node, pod, request, reservation
from tests.fit.deployed import cluster_with, deployed, workload

KOORD = {"schedulerName": "koord-scheduler"}
QUESTIONS = {
    "fit": lambda cluster: fit(cluster, request(workload(image="app:2", **KOORD, **cpu("3")))),
    "pending": explain_pending,
    "standing": standing,
}


@pytest.fixture
def kept():
    """Gives the objects that were made since the test began, and that only a garbage collection could free."""
    gc.disable()
    gc.freeze()
    yield gc.get_objects
    gc.unfreeze()
    gc.enable()


@pytest.mark.parametrize("question", QUESTIONS.values(), ids=list(QUESTIONS))
def test_no_copy_of_the_cluster_outlives_a_question(question, kept):
    others = [reservation("spare", "a", cpu="1"), pod("large", **KOORD, **cpu("4"))]
    nodes = [node("a", zone="east"), node("b", zone="west"), *others]

    assert question(cluster_with(nodes, deployed(workload(**cpu("2")), "abb")))

    assert not [each for each in kept() if type(each) in (ClusterState, ReservationIndex)]
