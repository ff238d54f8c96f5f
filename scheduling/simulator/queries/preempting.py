"""Whether preemption would help a pod that no node takes."""

from scheduling.rules.text import pluralize
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.preemption import Preemption


def preemption_sentence(cycle: SchedulingCycle) -> str:
    """Empty if the pod does not lack a node, or the cluster has none."""
    state, spec = cycle.state, cycle.pod_set.spec
    if cycle.passing or spec.scheduling_gates or not state.nodes.all:
        return ""
    if spec.priority <= state.pods.lowest_priority:
        return f"Preemption does not help: its priority is {spec.priority}, and no pod on a node has a lower one."
    if (candidate := Preemption(cycle).any_candidate()) is None:
        return f"Preemption does not help: no node would take it even without the pods below priority {spec.priority}."
    node = state.nodes[candidate.position].name
    helps = f"Evicting {pluralize(len(candidate.victims), 'pod')} of lower priority from {node} would make room"
    return f"{helps}, but its preemptionPolicy is Never." if spec.preemption_policy == "Never" else f"{helps}."
