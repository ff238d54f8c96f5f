"""What a cluster's API server does to a pod before the scheduler sees it. `steps.py` lists the modules in order."""

from scheduling.simulator.admission import steps
from scheduling.simulator.podset import PodSet
from scheduling.simulator.state.cluster import ClusterState


def admit(state: ClusterState, pod_set: PodSet) -> PodSet:
    return steps.admit(state, pod_set).pod_set
