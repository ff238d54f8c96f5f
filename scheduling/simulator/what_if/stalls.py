"""Where Kubernetes waits for a person or a cloud to act, although the pods would have room. A yes is then null."""

from collections.abc import Iterator

from scheduling.kinds.node import ZONE
from scheduling.rules.text import first_few
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.scale_up.new_nodes import belongs_to_node
from scheduling.simulator.state.nodesets import members
from scheduling.simulator.what_if.scenario import Scenario


def stalls(scenario: Scenario) -> list[Caveat]:
    if scenario.lose:
        names = first_few(_zones_without_evictions(scenario))
        sentence = (
            "By default Kubernetes evicts nothing while most of a small zone's nodes are down, but not all, as in "
            f"{names}. Their pods are replaced only once those nodes are deleted or fenced."
        )
    else:
        names = first_few(_dead_nodes_with_pods(scenario))
        sentence = (
            f"Pods never end on a node that is not Ready, so the drain would wait for {names} to return or be deleted. "
            "To go on without that, give kubectl --skip-wait-for-delete-timeout."
        )
    return [Caveat(sentence, voids_yes=True)] if names else []


def _dead_nodes_with_pods(scenario: Scenario) -> Iterator[str]:
    """kubectl also waits for the pods that are terminating already."""
    state = scenario.state
    for position in members(state.nodes.not_ready & scenario.nodes):
        if not all(map(belongs_to_node, state.pods_on(position))):
            yield state.nodes[position].name


def _zones_without_evictions(scenario: Scenario) -> Iterator[str]:
    """By the node controller's --unhealthy-zone-threshold and --large-cluster-size-threshold."""
    nodes = scenario.state.nodes
    for zone, its in (nodes.domains(ZONE) | {"the nodes without a zone": nodes.all & ~nodes.labelled(ZONE)}).items():
        size, down = its.bit_count(), (its & (scenario.nodes | nodes.not_ready)).bit_count()
        stops = 2 < down < size <= 50 and down / size >= 0.55
        if stops and any(pod.owner and its & nodes.named(pod.node) for pod in scenario.displaced):
            yield zone
