"""A cluster's thresholds and modes, each with where it comes from."""

from typing import NamedTuple

from django.utils.text import capfirst

from scheduling.models import Cluster, Policy
from scheduling.models.policy import THRESHOLD_FIELDS
from scheduling.rules.groups import MODE_FIELDS, NO_GROUP, Source


class Setting(NamedTuple):
    name: str
    value: int | str
    source: Source
    awaited: str = ""  # A mode of the group that an admin has yet to confirm.

    @property
    def label(self) -> str:
        model = Cluster if self.name in MODE_FIELDS else Policy
        return capfirst(str(getattr(model._meta.get_field(self.name), "verbose_name", "")))


def effective_policy(cluster: Cluster, policy: Policy) -> list[Setting]:
    thresholds, awaited = policy.of(cluster), cluster.awaited_modes(policy)
    given = policy.groups.get(cluster.group, NO_GROUP).policy
    modes = [
        Setting(name, getattr(cluster, name), cluster.source_of(name), awaited.get(name, "")) for name in MODE_FIELDS
    ]
    return modes + [
        Setting(name, getattr(thresholds, name), Source.GROUP if name in given else Source.DEFAULT)
        for name in THRESHOLD_FIELDS
    ]
