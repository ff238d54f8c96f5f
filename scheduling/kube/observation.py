"""The state of a cluster at one moment, assembled from its last probe and its reflectors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from scheduling.installed import MEMBER_KINDS, WATCHED_KINDS, detected
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.inactive import inactive_name
from scheduling.kinds.member import Member
from scheduling.kinds.node import NODES
from scheduling.kinds.pod import PODS
from scheduling.kube.on_demand import is_needed, narrowed
from scheduling.kube.probe import ProbeResult
from scheduling.kube.reflector import Reflector
from scheduling.rules.timers import lease_limit
from scheduling.simulator.caveats import minor_version

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Observation:
    problem: str = ""  # Why there is no snapshot.
    snapshot: Snapshot | None = None
    probe: ProbeResult | None = None  # None if the cluster does not answer.
    members: list[Member] | None = None  # Empty if it is no hub, None if we cannot tell who they are.
    unread: dict[str, str] = field(default_factory=dict)  # Optional kinds that are not fresh, each with the cause.
    objects: Mapping[str, Mapping[str, Any] | None] = field(default_factory=dict)  # By the kind's name.

    def of(self, kind: Kind[T]) -> Mapping[str, T] | None:
        """Like `Snapshot.of`, but it also works while nodes or pods cannot be read."""
        return self.objects.get(kind.name)

    @property
    def detected(self) -> list[str]:
        served = self.probe.discovery.served if self.probe else ()
        return [each.name for each in detected(served)]

    @property
    def is_hub(self) -> bool:
        return any(name in MEMBER_KINDS for name in self.detected)

    @property
    def members_problem(self) -> str:
        """Why a hub's members cannot be read, or nothing."""
        return next((self.unread[name] for name in MEMBER_KINDS if name in self.unread), "")


def assemble(probe: ProbeResult, reflectors: Mapping[str, Reflector]) -> Observation:
    discovery = probe.discovery
    problems = {name: problem for name, reflector in reflectors.items() if (problem := reflector.problem)}
    minor = minor_version(discovery.version) or 0
    fresh = {
        name: reflector.store.contents(minor if name == PODS.name else 0)
        for name, reflector in reflectors.items()
        if name not in problems
    }
    objects: dict[str, Any] = {}
    for kind in WATCHED_KINDS:
        if kind.selected_by and not _is_current(kind, reflectors):
            problems.pop(kind.name, None)
            unknown = narrowed(kind, reflectors) or any(objects[name] is None for name in kind.selected_by)
            objects[kind.name] = None if unknown else {}
        elif contents := fresh.get(kind.name):
            objects[kind.name] = contents.objects
            if kind.all_or_nothing and (odd := contents.unreadable):
                problems[kind.name] = f"{odd[0].namespace}/{odd[0].name} cannot be decoded"
        elif kind.explains:
            served = not kind.discovered or kind.name in discovery.served
            objects[kind.name] = None if (served and is_needed(kind, reflectors)) or not discovery.complete else {}
            if kind.name in reflectors and not reflectors[kind.name].settled:
                del problems[kind.name]  # Its first list comes at any time, and is no trouble to report.
        else:
            objects[kind.name] = {} if kind.name not in reflectors and discovery.complete else None

    hubs = [objects[name] for name in MEMBER_KINDS]
    members = None if None in hubs else [member for each in hubs for member in each.values()]
    if failure := problems.pop(NODES.name, "") or problems.get(PODS.name):
        problems.pop(PODS.name, None)
        return Observation(failure, None, probe, members, problems, objects)
    unreadable = tuple(each for contents in fresh.values() for each in contents.unreadable)
    forbidden = frozenset(name for name, reflector in reflectors.items() if reflector.forbidden)
    awaited = frozenset(name for name, held in objects.items() if held is None and name not in problems)
    objects |= {inactive_name(name): contents.inactive for name, contents in fresh.items() if contents.inactive}
    snapshot = Snapshot(
        unreadable=unreadable,
        forbidden=forbidden,
        awaited=awaited,
        leases=_renewed(probe),
        not_ready=reflectors[PODS.name].store.not_ready,
        api_groups=discovery.groups,
        served=frozenset(discovery.served),
        version=discovery.version,
        **objects,
    )
    return Observation("", snapshot, probe, members, problems, objects)


def _renewed(probe: ProbeResult) -> dict[str, bool]:
    return {
        lease.name: probe.at - spec.renew_time < lease_limit(spec)
        for lease, spec in probe.leases.items()
        if spec and spec.renew_time
    }


def _is_current(kind: Kind[Any], reflectors: Mapping[str, Reflector]) -> bool:
    """Whether a list has asked for the objects that are selected now."""
    reflector = reflectors.get(kind.name)
    return reflector is not None and reflector.settled and reflector.kind == narrowed(kind, reflectors)
