"""Policies that we can see but not evaluate: ValidatingAdmissionPolicy, and OpenShift's own plugins."""

from scheduling.kinds.admission_policy import ADMISSION_POLICIES, POLICY_BINDINGS
from scheduling.rules.text import first_few
from scheduling.simulator.admission.base import Admission
from scheduling.simulator.admission.matching import matched_resources


def validate(admission: Admission) -> None:
    if "security.openshift.io" in admission.state.snapshot.api_groups:
        admission.caveat("OpenShift's SecurityContextConstraints and ClusterResourceQuotas are not checked.")
    if not (policies := admission.read(ADMISSION_POLICIES)):
        return
    denying = {
        binding.policy
        for binding in (admission.read(POLICY_BINDINGS) or {}).values()
        if binding.policy in policies
        and matched_resources(admission, binding) & matched_resources(admission, policies[binding.policy])
        and not admission.has_passed(binding.changed, policies[binding.policy].changed)
    }
    if denying:
        advice = " With --server-dry-run, the command asks the API server." if admission.pod_set.template else ""
        admission.caveat(f"A ValidatingAdmissionPolicy may refuse it: {first_few(denying)}.{advice}", voids_yes=True)
