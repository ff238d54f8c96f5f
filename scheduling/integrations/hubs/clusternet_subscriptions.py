"""Clusternet's Subscription, and the check that a taint would not undeploy one."""

from collections.abc import Iterable, Sequence

from scheduling.integrations.base import TaintCheck
from scheduling.integrations.hubs.clusternet import CLUSTERNET
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object
from scheduling.kinds.common.podspec import Shape
from scheduling.rules.reasons import Code, Objection
from scheduling.rules.text import first_few


class SubscriptionSpec(Shape, frozen=True):
    scheduling_by_sub_group: bool = False


class SubscriptionStatus(Shape, frozen=True):
    binding_clusters: tuple[str, ...] = ()


class SubscriptionSchema(Object, frozen=True):
    spec: SubscriptionSpec = SubscriptionSpec()
    status: SubscriptionStatus = SubscriptionStatus()


class Subscription(Cached, frozen=True, kw_only=True):
    key: str  # As `namespace/name`.
    by_subgroup: bool = False
    clusters: tuple[str, ...] = ()  # The members that it is bound to, as `namespace/name`.


def _decode(item: SubscriptionSchema) -> Subscription:
    return Subscription(
        key=item.metadata.key, by_subgroup=item.spec.scheduling_by_sub_group, clusters=item.status.binding_clusters
    )


SUBSCRIPTIONS = Kind(
    name="subscriptions",
    group="apps.clusternet.io",
    versions=("v1alpha1",),
    plural="subscriptions",
    schema=SubscriptionSchema,
    decode=_decode,
    purpose="Checking that a taint undeploys no Clusternet subscription",
    slow_changing=True,
    all_or_nothing=True,
)


def _objection(subscriptions: Sequence[str] | None) -> Objection | None:
    """`subscriptions` are those bound to the member that keep only their best clusters. None if we cannot tell."""
    effect = SUBGROUP_CHECK.effect
    if subscriptions == []:
        return None
    if subscriptions is None:
        return Objection(
            Code.SUBSCRIPTIONS_UNREADABLE,
            f"We cannot read the hub's subscriptions. Under one with schedulingBySubGroup, even {effect} would "
            "undeploy workloads from the member. The hub's page says why, and which right is missing if one is.",
        )
    return Objection(
        Code.SUBGROUP_SUBSCRIPTION,
        f"The subscription {first_few(subscriptions)} has schedulingBySubGroup, so even {effect} would move it off the "
        "member and undeploy its workloads. If that is wanted, an admin can choose NoSchedule under Hub links.",
    )


def _subgroup_subscriptions(subscriptions: Iterable[Subscription], namespace: str, name: str) -> list[str]:
    return sorted(each.key for each in subscriptions if each.by_subgroup and f"{namespace}/{name}" in each.clusters)


SUBGROUP_CHECK = TaintCheck(
    effect=CLUSTERNET.default_effect, kind=SUBSCRIPTIONS, at_risk=_subgroup_subscriptions, objection=_objection
)
