"""What an older API server does with fields that it does not have."""

from scheduling.simulator.admission.base import Admission, Fix, minor_version
from scheduling.simulator.results import Cause

_POD_RESOURCES_KNOWN = 32
_POD_RESOURCES_ON = 34


def admit(admission: Admission) -> None:
    minor = minor_version(admission.state.snapshot.version)
    if admission.spec.resources is None or admission.pod_set.template is None or minor >= _POD_RESOURCES_ON:
        return
    admission.change(resources=None)
    if minor < _POD_RESOURCES_KNOWN:
        sentence = f"Kubernetes 1.{minor} has no pod-level resources, so kubectl apply fails."
        admission.refuse(Cause.REFUSED, sentence, Fix("Move the pod's resources to its containers"))
    else:
        sentence = f"Kubernetes 1.{minor} drops pod-level resources unless a feature gate is on, which we cannot see."
        admission.caveat(sentence, voids_yes=True, voids_no=True)
