"""Admission webhooks. We cannot tell what one will answer, but we can tell that it is down."""

from scheduling.kinds.endpoint_slice import ENDPOINT_SLICES
from scheduling.kinds.event import CREATE_FAILURES
from scheduling.kinds.namespace import NAMESPACES
from scheduling.kinds.webhook_configuration import WEBHOOK_KINDS, Webhook, WebhookConfiguration
from scheduling.rules.not_created import RefusedController, refused_controllers
from scheduling.rules.text import first_few
from scheduling.rules.webhooks import failing_webhooks, with_scope
from scheduling.simulator.admission.base import Admission, Fix
from scheduling.simulator.admission.matching import matched_resources
from scheduling.simulator.results import Cause


def validate(admission: Admission) -> None:
    configurations = [each for kind in WEBHOOK_KINDS for each in (admission.read(kind) or {}).values()]
    called = [(each, hook) for each in configurations for hook in each.webhooks if matched_resources(admission, hook)]
    if not called:
        return
    names = {webhook.name for _, webhook in called}
    admission.caveat(f"We cannot tell what these webhooks will change or refuse: {first_few(names, 5)}.")
    refused = _refused_controllers(admission)
    for configuration, webhook in called:
        if webhook.fails_closed:
            _check_calls(admission, configurations, webhook, refused)
            _check_service(admission, configuration, webhook)
    for each in refused:
        failure = each.failure
        if failure.call == "denied" and failure.webhook in names and failure.namespace == admission.pod_set.namespace:
            workload = "/".join(each.controller.workload)
            admission.caveat(f"The webhook {failure.webhook} denies the pods of {workload} here.", voids_yes=True)


def _refused_controllers(admission: Admission) -> list[RefusedController]:
    snapshot = admission.state.snapshot
    # Events are first read some seconds after a controller begins to lack pods, and most have them by then.
    if CREATE_FAILURES.name in snapshot.awaited or not admission.read(CREATE_FAILURES):
        return []
    return refused_controllers(snapshot) or []


def _check_calls(
    admission: Admission, configurations: list[WebhookConfiguration], webhook: Webhook, refused: list[RefusedController]
) -> None:
    """A failed call counts until there is a sign of repair: a change, a new endpoint or a pod that it let through."""
    snapshot = admission.state.snapshot
    stuck = [each for each in refused if each.failure.stuck and each.failure.webhook == webhook.name]
    for failing in failing_webhooks(stuck, configurations, snapshot.of(NAMESPACES) or {}):
        if failing.webhook is not webhook:
            continue
        slices = (snapshot.of(ENDPOINT_SLICES) or {}).values()
        changes = [each.changed for each in slices if each.service == webhook.service and each.ready]
        repaired = failing.last_admitted(snapshot.pods.values(), max([failing.configuration.changed, *changes]))
        if current := [each.failure for each in failing.refused if each.failure.last_seen >= repaired]:
            here = any(each.namespace == admission.pod_set.namespace for each in current)
            # A change that the manifest makes to it may be the repair.
            sure = (here or not webhook.has_match_conditions) and not failing.configuration.only_in_manifest
            _down(admission, webhook, "calls to it fail", sure=sure)


def _check_service(admission: Admission, configuration: WebhookConfiguration, webhook: Webhook) -> None:
    if not webhook.service or (every := admission.read(ENDPOINT_SLICES)) is None:
        return
    slices = [each for each in every.values() if each.service == webhook.service]
    if any(each.ready for each in slices):
        return
    if configuration.only_in_manifest:
        sentence = f"The manifest's webhook {webhook.name} refuses it unless the Service {webhook.service} is up first."
        admission.caveat(sentence, voids_yes=True)
        return
    sure = not webhook.has_match_conditions
    if not slices:  # The Service is gone, or it is an ExternalName, which works without endpoints.
        snapshot = admission.state.snapshot
        scope = with_scope(configuration, webhook, snapshot.of(NAMESPACES) or {})
        sure &= scope.last_admitted(snapshot.pods.values(), configuration.changed) == configuration.changed
    _down(admission, webhook, f"its Service {webhook.service} has no ready endpoint", sure=sure)


def _down(admission: Admission, webhook: Webhook, evidence: str, *, sure: bool) -> None:
    if sure:
        fix = Fix(f"Repair the webhook {webhook.name}, or remove it if nothing serves it any more")
        admission.refuse(Cause.WEBHOOK, f"The webhook {webhook.name} must approve it, but {evidence}.", fix)
    else:
        admission.caveat(f"The webhook {webhook.name} may refuse it, since {evidence}.", voids_yes=True)
