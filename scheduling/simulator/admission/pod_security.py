"""PodSecurity: the level that a namespace enforces. `rules/pod_security.py` finds what a template breaks."""

from msgspec.structs import replace

from scheduling.kinds.common.security import SecuredPod, unpack_security
from scheduling.kinds.controller import CONTROLLER_KINDS, Controller
from scheduling.kinds.namespace import ENFORCE_LABEL, NAMESPACES
from scheduling.rules.pod_security import Violation, injected_violations, violations
from scheduling.rules.text import join_and
from scheduling.simulator.admission.base import Admission, Fix
from scheduling.simulator.admission.injection import injects_host_path
from scheduling.simulator.admission.resources import all_containers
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
        own, secured_pod = pod_set.template.violations, pod_set.template.secured_pod
    elif admission.has_passed((admission.state.snapshot.of(NAMESPACES) or {})[pod_set.namespace].enforced_since):
        return
    else:
        own, secured_pod = _of_controller(admission)
    injected = injected_violations(secured_pod, all_containers(admission.spec)) if secured_pod else []
    # A server knows no rules that are newer than itself.
    versions = map(minor_version, (labels.get(f"{ENFORCE_LABEL}-version", ""), admission.state.snapshot.version))
    minor = min((each for each in versions if each is not None), default=_LATEST)
    if broken := [each for each in own if each.applies(level, minor)]:
        admission.refuse(Cause.POD_SECURITY, f"{enforces}, which requires {_demands(broken)}.", _fix(pod_set, broken))
    elif broken := [each for each in injected if each.applies(level, minor)]:
        sentence = f"{enforces}, which requires {_demands(broken)}. A container that a webhook injects breaks that."
        admission.refuse(Cause.POD_SECURITY, sentence, Fix("Have the webhook inject containers that meet that level"))
    elif not (pod_set.template or secured_pod):
        sentence = f"{enforces}, which we can check only in a template, or by a pod that it has let through."
        admission.caveat(sentence, voids_yes=True)
    elif pod_set.template and injects_host_path(admission):
        admission.caveat(f"{enforces}, and a webhook adds a hostPath volume to pods there.", voids_yes=True)


def _demands(broken: list[Violation]) -> str:
    return join_and([each.demand for each in broken], 8)


def _of_controller(admission: Admission) -> tuple[tuple[Violation, ...], SecuredPod | None]:
    """What the template of a pod's controller breaks, and that template's pod if we know it."""
    pod_set, snapshot = admission.pod_set, admission.state.snapshot
    if (owner := pod_set.owner) is None:
        return (), None
    named = ((snapshot.of(kind) or {}).get(f"{pod_set.namespace}/{owner.name}") for kind in CONTROLLER_KINDS)
    controller = next((each for each in named if each and each.uid == owner.uid), None)
    # Below a partition, pods are made from an older template.
    if controller is None or not controller.packed_security or (controller.partition and _is_old(pod_set, controller)):
        return (), None
    template = unpack_security(controller.packed_security)
    found, pod = violations(template), snapshot.pods.get(f"{pod_set.namespace}/{pod_set.pod_name}")
    # The pod's host path is injected, or comes from an older template.
    unexplained = pod is not None and pod.mounts_host_path and "hostPath" not in template.volume_sources()
    return found, None if unexplained else template.spec


def _is_old(pod_set: PodSet, controller: Controller) -> bool:
    return pod_set.labels.get("controller-revision-hash") != controller.update_revision


def _fix(pod_set: PodSet, broken: list[Violation]) -> Fix:
    meeting = replace(pod_set, template=replace(pod_set.template, violations=())) if pod_set.template else None
    if all(each.restricted for each in broken):
        return Fix("Meet those rules in its securityContext", meeting)
    # Taking host access away would change where the pod can run, and what it can do.
    return Fix(f"Label the namespace {ENFORCE_LABEL}=privileged if it needs such access", meeting, in_cluster=True)
