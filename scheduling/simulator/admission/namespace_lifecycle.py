"""NamespaceLifecycle: nothing is created in a namespace that is being deleted."""

from scheduling.kinds.namespace import NAMESPACES
from scheduling.simulator.admission.base import Admission, Fix
from scheduling.simulator.results import Cause


def admit(admission: Admission) -> None:
    name = admission.pod_set.namespace
    if not (namespaces := admission.read(NAMESPACES)):
        return
    if name not in namespaces:
        admission.notes.append(f"The namespace {name} does not exist. The answer holds once it is created.")
    elif namespaces[name].terminating:
        fix = Fix("Wait until the namespace is gone, and create it again")
        admission.refuse(Cause.REFUSED, f"The namespace {name} is being deleted.", fix)
