"""MutatingWebhookConfiguration and ValidatingWebhookConfiguration."""

from datetime import datetime
from functools import partial

from scheduling.kinds.common.admission_rules import Rule, covered_resources
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.managed_fields import ManagedMetadata
from scheduling.kinds.common.meta import Cached, Identity, Object
from scheduling.kinds.common.podspec import LabelSelector, Named, Shape


class _ClientConfig(Shape, frozen=True):
    service: Identity | None = None
    url: str = ""

    @property
    def address(self) -> str:
        return f"https://{self.service.name}.{self.service.namespace}.svc:" if self.service else self.url


class _Webhook(Named, frozen=True):
    client_config: _ClientConfig = _ClientConfig()
    rules: tuple[Rule, ...] = ()
    failure_policy: str = "Fail"
    namespace_selector: LabelSelector = LabelSelector()
    object_selector: LabelSelector = LabelSelector()
    match_conditions: tuple[Named, ...] = ()


class ConfigurationSchema(Object, frozen=True):
    metadata: ManagedMetadata
    webhooks: tuple[_Webhook, ...] = ()


class Webhook(Cached, frozen=True, kw_only=True):
    """One that is called for new pods, their claims or their controllers."""

    name: str
    resources: tuple[str, ...] = ("pods",)
    fails_closed: bool = True  # A failed call refuses the request.
    address: str = ""  # How the URL begins that the API server calls.
    service: str = ""  # As `namespace/name`. Empty if it is called by URL.
    namespace_selector: LabelSelector = LabelSelector()
    object_selector: LabelSelector = LabelSelector()
    has_match_conditions: bool = False


class WebhookConfiguration(Cached, frozen=True, kw_only=True):
    kind: str
    name: str
    revision: str = ""  # Changes whenever its webhooks do.
    changed: datetime
    webhooks: tuple[Webhook, ...]
    only_in_manifest: bool = False

    @property
    def selects(self) -> list[str]:
        """The names of the Services whose endpoints matter."""
        return [each.service.partition("/")[2] for each in self.webhooks if each.service and each.fails_closed]


def _decode(kind: str, item: ConfigurationSchema) -> WebhookConfiguration | None:
    metadata = item.metadata
    webhooks = tuple(
        Webhook(
            name=each.name,
            resources=resources,
            fails_closed=each.failure_policy == "Fail",
            address=each.client_config.address,
            service=each.client_config.service.key if each.client_config.service else "",
            namespace_selector=each.namespace_selector,
            object_selector=each.object_selector,
            has_match_conditions=bool(each.match_conditions),
        )
        for each in item.webhooks
        if (resources := covered_resources(each.rules))
    )
    if not webhooks:
        return None
    return WebhookConfiguration(
        kind=kind,
        name=metadata.name,
        revision=f"{metadata.uid}/{metadata.generation}",
        changed=metadata.written("webhooks"),
        webhooks=webhooks,
    )


def _kind(name: str, kind: str) -> Kind[WebhookConfiguration]:
    return Kind(
        name=name,
        group="admissionregistration.k8s.io",
        plural=f"{kind.lower()}s",
        schema=ConfigurationSchema,
        decode=partial(_decode, kind),
        discovered=False,
        slow_changing=True,
    )


MUTATING_WEBHOOKS = _kind("mutating_webhooks", "MutatingWebhookConfiguration")
VALIDATING_WEBHOOKS = _kind("validating_webhooks", "ValidatingWebhookConfiguration")
WEBHOOK_KINDS = (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)
