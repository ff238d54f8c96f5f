"""PodNodeSelector and PodTolerationRestriction, which act on a namespace's annotations.

Both plugins are off by default, and no API says whether they are on.
"""

from scheduling.kinds.common.podspec import Labels
from scheduling.kinds.namespace import NAMESPACES
from scheduling.kinds.pod import PODS
from scheduling.simulator.admission.base import Admission, Fix
from scheduling.simulator.admission.defaults import TOLERATED_FOR_A_WHILE
from scheduling.simulator.results import Cause


def admit(admission: Admission) -> None:
    namespace = (admission.state.snapshot.of(NAMESPACES) or {}).get(admission.pod_set.namespace)
    if namespace is None:
        return
    if namespace.node_selector:
        _select(admission, namespace.node_selector)
    if namespace.adds_tolerations:
        admission.caveat(f"The namespace {namespace.name} may give its pods more tolerations.", voids_no=True)
    if namespace.limits_tolerations and any(
        each.key not in TOLERATED_FOR_A_WHILE for each in admission.spec.tolerations
    ):
        sentence = f"The namespace {namespace.name} allows only some tolerations, which we do not check."
        admission.caveat(sentence, voids_yes=True)


def _select(admission: Admission, text: str) -> None:
    selector = {key.strip(): value.strip() for key, _, value in (pair.partition("=") for pair in text.split(","))}
    source = f"the namespace {admission.pod_set.namespace}"
    refuse_conflict(admission, selector, source)
    admission.change(node_selector=(admission.spec.node_selector or {}) | selector)
    if any(selector.items() <= (pod.spec.node_selector or {}).items() for pod in admission.in_namespace(PODS)):
        admission.notes.append(f"Pods get the node selector {text[:200]} from {source}.")
    else:
        sentence = f"We gave it the node selector {text[:200]} of {source}, but no pod shows that the API server does."
        admission.caveat(sentence, voids_no=True)


def refuse_conflict(admission: Admission, selector: Labels, source: str) -> None:
    own = admission.spec.node_selector or {}
    for key, value in selector.items():
        if own.get(key, value) != value:
            without = admission.with_spec(node_selector={name: own[name] for name in own if name != key})
            sentence = f"Its node selector {key}={own[key]} conflicts with {key}={value} from {source}."
            admission.refuse(Cause.REFUSED, sentence, Fix(f"Remove {key} from its nodeSelector", without))
