"""Whether a webhook or an admission policy is asked about a workload or about something that it makes."""

from collections.abc import Iterator

from scheduling.kinds.admission_policy import PolicyScope
from scheduling.kinds.common.podspec import Labels
from scheduling.kinds.webhook_configuration import Webhook
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.selectors import flattened, matches
from scheduling.simulator.admission.base import Admission
from scheduling.simulator.admission.claims import missing_claims


def matched_resources(admission: Admission, scope: Webhook | PolicyScope) -> set[str]:
    checkpoint()
    if not matches(flattened(scope.namespace_selector), admission.state.namespace_labels(admission.pod_set.namespace)):
        return set()
    selector = flattened(scope.object_selector)
    return {name for name, labels in _objects(admission) if name in scope.resources and matches(selector, labels)}


def _objects(admission: Admission) -> Iterator[tuple[str, Labels]]:
    """The resource and labels of each. Where we lack an object's labels, its pods' stand in."""
    pod_set = admission.pod_set
    yield "pods", pod_set.labels
    if pod_set.template and pod_set.kind != "Pod":
        yield f"{pod_set.kind.lower()}s", pod_set.template.workload_labels
        if pod_set.owner and pod_set.owner.kind != pod_set.kind:
            yield f"{pod_set.owner.kind.lower()}s", pod_set.labels
    if any(missing_claims(admission.state, pod_set, pod_set.replicas or 1)):
        yield "persistentvolumeclaims", pod_set.labels
