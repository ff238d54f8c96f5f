"""MutatingWebhookConfiguration and ValidatingWebhookConfiguration. They are read only while a call to one fails."""

from datetime import datetime
from functools import partial

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.managed_fields import ManagedMetadata
from scheduling.kinds.common.meta import Cached, Identity, Object
from scheduling.kinds.common.podspec import LabelSelector, Named, Shape
from scheduling.kinds.event import CREATE_FAILURES


class _Rule(Shape, frozen=True):
    api_groups: tuple[str, ...] = ()
    api_versions: tuple[str, ...] = ()
    operations: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    scope: str = "*"

    @property
    def covers_new_pods(self) -> bool:
        return bool(
            {"", "*"} & set(self.api_groups)
            and {"v1", "*"} & set(self.api_versions)
            and {"CREATE", "*"} & set(self.operations)
            and {"pods", "pods/*", "*", "*/*"} & set(self.resources)
            and self.scope != "Cluster"
        )


class _ClientConfig(Shape, frozen=True):
    service: Identity | None = None
    url: str = ""

    @property
    def address(self) -> str:
        return f"https://{self.service.name}.{self.service.namespace}.svc:" if self.service else self.url


class _Webhook(Named, frozen=True):
    client_config: _ClientConfig = _ClientConfig()
    rules: tuple[_Rule, ...] = ()
    failure_policy: str = "Fail"
    namespace_selector: LabelSelector = LabelSelector()
    object_selector: LabelSelector = LabelSelector()
    match_conditions: tuple[Named, ...] = ()


class ConfigurationSchema(Object, frozen=True):
    metadata: ManagedMetadata
    webhooks: tuple[_Webhook, ...] = ()


class Webhook(Cached, frozen=True, kw_only=True):
    """One that is called for new pods, and refuses them if the call fails."""

    name: str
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


def _decode(kind: str, item: ConfigurationSchema) -> WebhookConfiguration | None:
    metadata = item.metadata
    webhooks = tuple(
        Webhook(
            name=each.name,
            address=each.client_config.address,
            service=each.client_config.service.key if each.client_config.service else "",
            namespace_selector=each.namespace_selector,
            object_selector=each.object_selector,
            has_match_conditions=bool(each.match_conditions),
        )
        for each in item.webhooks
        if each.failure_policy == "Fail" and any(rule.covers_new_pods for rule in each.rules)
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
        explains=(CREATE_FAILURES.name,),
    )


WEBHOOK_KINDS = (
    _kind("mutating_webhooks", "MutatingWebhookConfiguration"),
    _kind("validating_webhooks", "ValidatingWebhookConfiguration"),
)
