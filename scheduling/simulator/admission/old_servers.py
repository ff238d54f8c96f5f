"""What an API server does with a field that it knows, but whose feature gate is off by default."""

from scheduling.simulator.admission.base import Admission
from scheduling.simulator.caveats import minor_version


def admit(admission: Admission) -> None:
    minor = minor_version(admission.state.snapshot.version)
    if admission.spec.resources and admission.pod_set.template and minor in (32, 33):
        admission.change(resources=None)
        sentence = f"Kubernetes 1.{minor} drops pod-level resources unless a feature gate is on, which we cannot see."
        admission.caveat(sentence, voids_yes=True, voids_no=True)
