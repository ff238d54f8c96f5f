"""PodSecurity: the level that a namespace enforces. `manifests/pod_security.py` finds what a template breaks."""

from msgspec.structs import replace

from scheduling.kinds.namespace import ENFORCE_LABEL, NAMESPACES
from scheduling.rules.text import join_and
from scheduling.simulator.admission.base import Admission, Fix
from scheduling.simulator.caveats import minor_version
from scheduling.simulator.results import Cause

_LATEST = 10**6  # As a minor version.


def validate(admission: Admission) -> None:
    pod_set = admission.pod_set
    labels = admission.state.namespace_labels(pod_set.namespace)
    level = labels.get(ENFORCE_LABEL, "privileged")
    if level == "privileged":
        return
    enforces = f"The namespace {pod_set.namespace} enforces the {level[:63]} Pod Security level"
    if pod_set.template is None:
        since = (admission.state.snapshot.of(NAMESPACES) or {})[pod_set.namespace].enforced_since
        if not admission.has_passed(since):
            sentence = f"{enforces}, which we can check only in a manifest, or by a pod that it has let through."
            admission.caveat(sentence, voids_yes=True)
        return
    # A server knows no rules that are newer than itself.
    versions = map(minor_version, (labels.get(f"{ENFORCE_LABEL}-version", ""), admission.state.snapshot.version))
    minor = min((each for each in versions if each is not None), default=_LATEST)
    broken = [each for each in pod_set.template.violations if each.applies(level, minor)]
    if not broken:
        return
    demands = join_and([each.demand for each in broken], 8)
    meeting = replace(pod_set, template=replace(pod_set.template, violations=()))
    # Taking host access away would change where the pod can run, and what it can do.
    fix = Fix("Meet those rules in its securityContext", meeting)
    if not all(each.restricted for each in broken):
        fix = Fix(f"Label the namespace {ENFORCE_LABEL}=privileged if it needs such access", meeting, in_cluster=True)
    admission.refuse(Cause.POD_SECURITY, f"{enforces}, which requires {demands}.", fix)
