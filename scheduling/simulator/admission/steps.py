"""The steps of admission, and the function that runs them."""

from collections.abc import Callable

from msgspec.structs import replace

from scheduling.kinds.common.podspec import PodSpec
from scheduling.kinds.common.requests import pod_requests
from scheduling.simulator.admission import (
    custom_resources,
    defaults,
    injection,
    limit_range,
    namespace_lifecycle,
    node_selector,
    old_servers,
    pod_security,
    policies,
    priority_class,
    queueing,
    resource_quota,
    runtime_class,
    server_answer,
    service_account,
    webhooks,
)
from scheduling.simulator.admission.base import Admission
from scheduling.simulator.podset import PodSet
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.template import DryRun

Step = Callable[[Admission], None]

# In the API server's order: those that change the pod, and then those that only judge it. Advice is tried on a pod that
# was admitted before, so a step must not change its own result.
STEPS: tuple[Step, ...] = (
    custom_resources.admit,
    old_servers.admit,
    namespace_lifecycle.admit,
    limit_range.admit,
    service_account.admit,
    node_selector.admit,
    priority_class.admit,
    runtime_class.admit,
    injection.admit,
    limit_range.validate,
    pod_security.validate,
    policies.validate,
    webhooks.validate,
    resource_quota.validate,
    queueing.validate,
)


def admit(state: ClusterState, pod_set: PodSet) -> Admission:
    """The pods as this cluster would store them, or why it refuses them. `QuotaLedger` says how many it takes."""
    defaulted = defaults.with_defaults(pod_set)
    admission = Admission(state, defaulted)
    dry_run = pod_set.template.dry_run if pod_set.template else None
    answered = _answered_by(dry_run)
    for step in STEPS:
        if step not in answered:
            step(admission)
    if _resources(admission.spec) != _resources(defaulted.spec):
        admission.pod_set = replace(admission.pod_set, requests=pod_requests(admission.spec))
    if dry_run:
        server_answer.validate(admission, dry_run)
    return admission


def _answered_by(dry_run: DryRun | None) -> list[Step]:
    """The steps that only guess at what the API server has now said."""
    if dry_run is None or dry_run.outcome in ("no_namespace", "failed"):
        return []
    changing: list[Step] = [old_servers.admit, node_selector.admit, injection.admit]
    judging: list[Step] = [pod_security.validate, policies.validate, webhooks.validate]
    return (changing if dry_run.outcome == "admitted" else []) + ([] if dry_run.outdated else judging)


def _resources(spec: PodSpec) -> tuple[object, ...]:
    return spec.containers, spec.init_containers, spec.resources, spec.overhead
