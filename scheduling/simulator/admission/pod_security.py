"""PodSecurity: the level that a namespace enforces. `rules/pod_security.py` finds what a template breaks."""

from msgspec.structs import replace

from scheduling.kinds.common.security import unpack_security
from scheduling.kinds.controller import CONTROLLER_KINDS, Controller
from scheduling.kinds.namespace import ENFORCE_LABEL, NAMESPACES
from scheduling.rules.pod_security import Violation, violations
from scheduling.rules.text import join_and
from scheduling.simulator.admission.base import Admission, Fix
from scheduling.simulator.caveats import minor_version
from scheduling.simulator.podset import PodSet
from scheduling.simulator.results import Cause

_LATEST = 10**6  # As a minor version.


def validate(admission: Admission) -> None:
    pod_set = admission.pod_set
    labels = admission.state.namespace_labels(pod_set.namespace)
    level = labels.get(ENFORCE_LABEL, "privileged")
    if level == "privileged":
        return
    enforces = f"The namespace {pod_set.namespace} enforces the {level[:63]} Pod Security level"
    if pod_set.template:
        found, complete = pod_set.template.violations, True
    elif admission.has_passed((admission.state.snapshot.of(NAMESPACES) or {})[pod_set.namespace].enforced_since):
        return
    else:
        found, complete = _of_controller(admission)
    # A server knows no rules that are newer than itself.
    versions = map(minor_version, (labels.get(f"{ENFORCE_LABEL}-version", ""), admission.state.snapshot.version))
    minor = min((each for each in versions if each is not None), default=_LATEST)
    broken = [each for each in found if each.applies(level, minor)]
    if broken:
        demands = join_and([each.demand for each in broken], 8)
        admission.refuse(Cause.POD_SECURITY, f"{enforces}, which requires {demands}.", _fix(pod_set, broken))
    elif not complete:
        sentence = f"{enforces}, which we can check only in a template, or by a pod that it has let through."
        admission.caveat(sentence, voids_yes=True)


def _of_controller(admission: Admission) -> tuple[tuple[Violation, ...], bool]:
    """What the template of a pod's controller breaks, and whether all of the pod's containers come from it."""
    pod_set = admission.pod_set
    if (owner := pod_set.owner) is None:
        return (), False
    key = f"{pod_set.namespace}/{owner.name}"
    named = ((admission.state.snapshot.of(kind) or {}).get(key) for kind in CONTROLLER_KINDS)
    controller = next((each for each in named if each and each.uid == owner.uid), None)
    # Below a partition, pods are made from an older template.
    if controller is None or not controller.packed_security or (controller.partition and _is_old(pod_set, controller)):
        return (), False
    names = {each.name for each in (*pod_set.spec.containers, *pod_set.spec.init_containers)}
    return violations(unpack_security(controller.packed_security)), names.issubset(controller.containers)


def _is_old(pod_set: PodSet, controller: Controller) -> bool:
    return pod_set.labels.get("controller-revision-hash") != controller.update_revision


def _fix(pod_set: PodSet, broken: list[Violation]) -> Fix:
    meeting = replace(pod_set, template=replace(pod_set.template, violations=())) if pod_set.template else None
    if all(each.restricted for each in broken):
        return Fix("Meet those rules in its securityContext", meeting)
    # Taking host access away would change where the pod can run, and what it can do.
    return Fix(f"Label the namespace {ENFORCE_LABEL}=privileged if it needs such access", meeting, in_cluster=True)
