"""Where Kubernetes waits for a person or a cloud to act, although the pods would have room. A yes is then null."""

from collections.abc import Iterator
from datetime import UTC, datetime

from scheduling.kinds.node import ZONE
from scheduling.kinds.pod import belongs_to_node
from scheduling.rules.findings.stuck_terminating import STUCK_AFTER
from scheduling.rules.text import first_few
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.state.nodesets import members
from scheduling.simulator.what_if.scenario import Scenario


def stalls(scenario: Scenario) -> list[Caveat]:
    return [Caveat(each, voids_yes=True) for each in (_of_a_loss if scenario.lose else _of_a_drain)(scenario)]


def _of_a_loss(scenario: Scenario) -> Iterator[str]:
    if zones := first_few(_zones_without_evictions(scenario)):
        yield (
            "By default Kubernetes evicts nothing while most of a small zone's nodes are down, but not all, as in "
            f"{zones}. Their pods are replaced only once those nodes are deleted or fenced."
        )


def _of_a_drain(scenario: Scenario) -> Iterator[str]:
    skip = "To go on without that, give kubectl --skip-wait-for-delete-timeout."
    if nodes := first_few(_dead_nodes_with_pods(scenario)):
        yield f"Pods never end on a node that is not Ready, so the drain would wait for {nodes} to return. {skip}"
    elif pods := first_few(_stuck_terminating(scenario)):
        yield f"The drain would wait for pods that are past their deadline to stop: {pods}. {skip}"


def _stuck_terminating(scenario: Scenario) -> Iterator[str]:
    overdue = datetime.now(UTC) - STUCK_AFTER
    for position in scenario.positions:
        for pod in scenario.state.pods_on(position):
            if pod.deletion_deadline and pod.deletion_deadline < overdue and not belongs_to_node(pod):
                yield f"{pod.namespace}/{pod.name}"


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
