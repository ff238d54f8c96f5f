"""ValidatingAdmissionPolicy and its binding. We keep what they apply to, and not their expressions."""

from datetime import datetime

from scheduling.kinds.common.admission_rules import ALL_RESOURCES, Rule, covered_resources
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.managed_fields import ManagedMetadata
from scheduling.kinds.common.meta import Cached, Object
from scheduling.kinds.common.podspec import LabelSelector, Shape


class _Match(Shape, frozen=True):
    namespace_selector: LabelSelector = LabelSelector()
    object_selector: LabelSelector = LabelSelector()
    resource_rules: tuple[Rule, ...] = ()
    exclude_resource_rules: tuple[Rule, ...] = ()


class _Spec(Shape, frozen=True):
    match_constraints: _Match = _Match()  # Of a policy.
    match_resources: _Match = _Match()  # Of a binding, as are the rest.
    policy_name: str = ""
    validation_actions: tuple[str, ...] = ()


class PolicySchema(Object, frozen=True):
    metadata: ManagedMetadata
    spec: _Spec = _Spec()


class PolicyScope(Cached, frozen=True, kw_only=True):
    """A policy, or a binding that makes it deny requests."""

    policy: str
    resources: tuple[str, ...]
    namespace_selector: LabelSelector = LabelSelector()
    object_selector: LabelSelector = LabelSelector()
    changed: datetime | None = None


def _scope(item: PolicySchema, policy: str, match: _Match) -> PolicyScope | None:
    included = covered_resources(match.resource_rules) if match.resource_rules else ALL_RESOURCES
    excluded = covered_resources(rule for rule in match.exclude_resource_rules if not rule.resource_names)
    if not (resources := tuple(each for each in included if each not in excluded)):
        return None
    return PolicyScope(
        policy=policy,
        resources=resources,
        namespace_selector=match.namespace_selector,
        object_selector=match.object_selector,
        changed=item.metadata.written("spec"),
    )


def _decode_policy(item: PolicySchema) -> PolicyScope | None:
    return _scope(item, item.metadata.name, item.spec.match_constraints)


def _decode_binding(item: PolicySchema) -> PolicyScope | None:
    spec = item.spec
    return _scope(item, spec.policy_name, spec.match_resources) if "Deny" in spec.validation_actions else None


ADMISSION_POLICIES, POLICY_BINDINGS = (
    Kind(
        name=name,
        group="admissionregistration.k8s.io",
        versions=("v1", "v1beta1"),
        plural=plural,
        schema=PolicySchema,
        decode=decode,
        slow_changing=True,
        only_for_simulation=True,
    )
    for name, plural, decode in (
        ("admission_policies", "validatingadmissionpolicies", _decode_policy),
        ("policy_bindings", "validatingadmissionpolicybindings", _decode_binding),
    )
)
