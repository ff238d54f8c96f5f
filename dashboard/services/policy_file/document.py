"""A whole policy as plain values, and its one way of being written as a file."""

from dataclasses import dataclass
from typing import Any

import msgspec
import yaml

from scheduling.models import Policy, Route, Window
from scheduling.models.policy import THRESHOLD_FIELDS
from scheduling.rules.groups import Group

# No group can set these, and they keep their values when a file leaves them out.
FLEET_FIELDS = ("poll_seconds", "usage_retention_days", "history_retention_days", "paused")
DEFAULT_FIELDS = (*THRESHOLD_FIELDS, *FLEET_FIELDS)
WINDOW_FIELDS = ("name", "group", "cron", "timezone", "minutes", "overrides")
ROUTE_FIELDS = ("group", "kinds", "channels")


@dataclass(frozen=True, slots=True)
class Document:
    defaults: dict[str, int]
    groups: list[Group]
    windows: list[dict[str, Any]]
    routes: list[dict[str, Any]]

    @classmethod
    def stored(cls, policy: Policy) -> "Document":
        return cls(
            {name: getattr(policy, name) for name in DEFAULT_FIELDS},
            list(policy.groups.values()),
            [dict(each) for each in Window.objects.values(*WINDOW_FIELDS)],
            [dict(each) for each in Route.objects.values(*ROUTE_FIELDS)],
        )

    def as_policy(self) -> Policy:
        """It is not stored."""
        return Policy(pk=1, stored_groups=msgspec.to_builtins(self.groups), **self.defaults)

    def as_yaml(self, *, with_paused: bool = False) -> str:
        """Without `paused` by default, or applying an old export would end a pause."""
        content = {
            "defaults": {name: self.defaults[name] for name in DEFAULT_FIELDS if with_paused or name != "paused"},
            "groups": [_group(each) for each in self.groups],
            "windows": [_given(each) for each in self.windows],
            "routes": [_given(each) for each in self.routes],
        }
        return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def export_policy() -> str:
    return Document.stored(Policy.current()).as_yaml()


def _group(group: Group) -> dict[str, Any]:
    """PostgreSQL does not keep the order of keys, and a file in Git must not change by itself."""
    match = {"names": list(group.match.names), "labels": dict(sorted(group.match.labels.items()))}
    thresholds = {name: group.policy[name] for name in THRESHOLD_FIELDS if name in group.policy}
    modes = dict(sorted(group.modes.items(), reverse=True))
    return {"name": group.name, "match": _given(match), **_given({"policy": thresholds, "modes": modes})}


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_list(self, items: Any) -> yaml.SequenceNode:
        on_one_line = all(isinstance(each, str) for each in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=on_one_line)


_Dumper.add_representer(list, _Dumper.represent_list)
