"""An operator's workload can be applied only where its kind is served, and gets pods only while its operator runs."""

from scheduling.kinds.argo_rollout import ARGO_ROLLOUTS
from scheduling.simulator.admission.base import Admission
from scheduling.simulator.results import Cause
from scheduling.simulator.state.components import why_it_may_not_run


def admit(admission: Admission) -> None:
    pod_set, snapshot = admission.pod_set, admission.state.snapshot
    if operated := pod_set.operated:
        name, api_version, component = operated.watched, operated.api_version, operated.component
        undiscovered = snapshot.named(name) is None
    elif pod_set.kind == "Rollout" and pod_set.template:
        name, api_version, component = ARGO_ROLLOUTS.name, ARGO_ROLLOUTS.api_version, "argo-rollouts"
        undiscovered = not snapshot.api_groups
    else:
        return
    kind = f"{pod_set.kind} ({api_version})"
    if name in snapshot.served:
        if doubt := why_it_may_not_run(admission.state, component):
            admission.caveat(f"{doubt} Without it, {pod_set.kind}/{pod_set.name} gets no pods.", voids_yes=True)
    elif undiscovered:
        admission.caveat(f"We do not know yet whether the cluster serves {kind}.", voids_yes=True)
    else:
        admission.refuse(Cause.REFUSED, f"The cluster does not serve {kind}, so its operator is not installed.")
