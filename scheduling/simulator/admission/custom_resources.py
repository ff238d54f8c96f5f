"""An operator's workload can be applied only where its kind is served."""

from scheduling.simulator.admission.base import Admission
from scheduling.simulator.results import Cause


def admit(admission: Admission) -> None:
    pod_set, snapshot = admission.pod_set, admission.state.snapshot
    if (operated := pod_set.operated) is None or operated.watched in snapshot.served:
        return
    kind = f"{pod_set.kind} ({operated.api_version})"
    if snapshot.named(operated.watched) is None:
        admission.caveat(f"We do not know yet whether the cluster serves {kind}.", voids_yes=True)
    else:
        admission.refuse(Cause.REFUSED, f"The cluster does not serve {kind}, so its operator is not installed.")
