"""Finds the admission webhooks that refuse pods because calls to them fail, and which pods they cover."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from scheduling.kinds.namespace import Namespace
from scheduling.kinds.pod import Pod
from scheduling.kinds.webhook_configuration import Webhook, WebhookConfiguration
from scheduling.rules.not_created import RefusedController
from scheduling.rules.selectors import flattened, matches


@dataclass(frozen=True, slots=True)
class FailingWebhook:
    configuration: WebhookConfiguration
    webhook: Webhook
    namespaces: frozenset[str]  # Those that its selector matches.
    covers_most: bool  # Whether it is called for an ordinary pod in most of the users' namespaces.
    refused: list[RefusedController] = field(default_factory=list)

    @property
    def key(self) -> str:
        return f"{self.configuration.kind}/{self.configuration.name}/{self.webhook.name}"

    def last_admitted(self, pods: Iterable[Pod], since: datetime) -> datetime:
        """When the newest pod that it covers was created, or `since` if that is later."""
        selector = flattened(self.webhook.object_selector)
        # We cannot evaluate match conditions, and their usual purpose is to spare the system's pods.
        namespaces = _of_users(self.namespaces) if self.webhook.has_match_conditions else self.namespaces
        newer = (pod for pod in pods if pod.created > since and pod.namespace in namespaces)
        return max((pod.created for pod in newer if matches(selector, pod.labels)), default=since)


def failing_webhooks(
    refused: Iterable[RefusedController],
    configurations: Iterable[WebhookConfiguration],
    namespaces: Mapping[str, Namespace],
) -> list[FailingWebhook]:
    """`refused` are the controllers whose newest refusal is a failed call."""
    refused = list(refused)
    names = {each.failure.webhook for each in refused}
    candidates = [
        with_scope(configuration, webhook, namespaces)
        for configuration in configurations
        for webhook in configuration.webhooks
        if webhook.name in names and webhook.fails_closed and "pods" in webhook.resources
    ]
    for each in refused:
        if culprit := _culprit(each, candidates):
            culprit.refused.append(each)
    return [each for each in candidates if each.refused]


def _culprit(refused: RefusedController, candidates: list[FailingWebhook]) -> FailingWebhook | None:
    """A name is unique only within its configuration, and many operators ship an `mpod.kb.io`.

    The address in the message tells them apart. Without it, the blame goes to one that covers few pods.
    """
    failure = refused.failure
    named = [e for e in candidates if e.webhook.name == failure.webhook and failure.namespace in e.namespaces]
    addressed = [each for each in named if f'Post "{each.webhook.address}' in failure.message]
    return min(addressed or named, key=lambda each: (each.covers_most, each.key), default=None)


def with_scope(
    configuration: WebhookConfiguration, webhook: Webhook, namespaces: Mapping[str, Namespace]
) -> FailingWebhook:
    selector = flattened(webhook.namespace_selector)
    covered = frozenset(name for name, namespace in namespaces.items() if matches(selector, namespace.labels))
    most = 2 * len(_of_users(covered)) > len(_of_users(namespaces))
    return FailingWebhook(configuration, webhook, covered, most and matches(flattened(webhook.object_selector), {}))


def _of_users(namespaces: Iterable[str]) -> frozenset[str]:
    return frozenset(name for name in namespaces if not name.startswith(("kube-", "openshift")))
