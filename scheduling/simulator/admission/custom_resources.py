"""An operator's workload can be applied only where its kind is served."""

from scheduling.kinds.argo_rollout import ARGO_ROLLOUTS
from scheduling.simulator.admission.base import Admission
from scheduling.simulator.results import Cause


def admit(admission: Admission) -> None:
    pod_set, snapshot = admission.pod_set, admission.state.snapshot
    if operated := pod_set.operated:
        name, api_version = operated.watched, operated.api_version
        undiscovered = snapshot.named(name) is None
    elif pod_set.kind == "Rollout" and pod_set.template:
        name, api_version = ARGO_ROLLOUTS.name, ARGO_ROLLOUTS.api_version
        undiscovered = not snapshot.api_groups
    else:
        return
    if name in snapshot.served:
        return
    kind = f"{pod_set.kind} ({api_version})"
    if undiscovered:
        admission.caveat(f"We do not know yet whether the cluster serves {kind}.", voids_yes=True)
    else:
        admission.refuse(Cause.REFUSED, f"The cluster does not serve {kind}, so its operator is not installed.")
