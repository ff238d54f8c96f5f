"""What a row of the table says, and the tools with which its function reads a custom resource."""

import dataclasses
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.podspec import Labels, Requirement
from scheduling.kinds.controller import Controller
from scheduling.kinds.operated import operated_kind
from scheduling.manifests.documents import Field
from scheduling.rules.selectors import equalities
from scheduling.simulator.podset import Gang, Objection

MAX_ROLES = 100


@dataclass(frozen=True, slots=True)
class Role:
    """The pods that an operator makes from one template."""

    name: str
    template: Field  # With what the operator adds to its spec.
    replicas: int
    labels: Labels  # Those that the operator gives all of them.
    owner_kind: str = ""  # Of its pods, if that is not the custom resource itself.
    selector: tuple[Requirement, ...] | None = None  # Finds those that exist, if `labels` would not.
    owner_pattern: str = ""  # A regular expression that their owner's name must match too.
    claims: tuple[str, ...] = ()  # The names of volumes that the operator adds, and that containers may mount.

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        return equalities(self.labels) if self.selector is None else self.selector


@dataclass(slots=True)
class Reading:
    """What an operator would make of one custom resource."""

    field: Field
    name: str
    title: str
    min_replicas: int = 0  # Of a HorizontalPodAutoscaler that scales it.
    roles: list[Role] = dataclasses.field(default_factory=list)
    objects: Counter[str] = dataclasses.field(default_factory=Counter)  # By the names that a quota uses.
    objections: list[Objection] = dataclasses.field(default_factory=list)
    suspended: bool = False
    gang: Gang | None = None  # If its operator always makes a PodGroup for Volcano.
    # Whether it matters if an existing one has changed in a way that the digest of its templates does not show.
    minds_env_values: bool = True
    minds_any_change: bool = False

    @property
    def spec(self) -> Field:
        return self.field["spec"]

    def add(self, role: Role) -> None:
        if any(each.name == role.name for each in self.roles):
            raise role.template.error(f"the name {role.name[:63]!r} is used twice.")
        if len(self.roles) == MAX_ROLES:
            raise role.template.error(f"there are more pod templates than the limit of {MAX_ROLES}.")
        self.roles.append(role)

    def creates(self, resource: str, number: int = 1) -> None:
        """`resource` is as in `services` or `jobs.batch`."""
        self.objects.update(dict.fromkeys((resource, f"count/{resource}"), number))

    def doubt(self, predicate: str, *, voids_yes: bool = True, voids_no: bool = False) -> None:
        self.objections.append(Objection(f"{self.title} {predicate}.", voids_yes=voids_yes, voids_no=voids_no))

    def understands(self, mapping: Field, keys: str) -> None:
        """Any other field may be misspelt, or may change the pods in a way that we do not model."""
        for key in sorted(mapping.mapping().keys() - keys.split())[:3]:
            if mapping[key].value not in ([], {}):
                self.doubt(f"has {mapping[key].path[:200]}, whose effect we do not know")

    def managed_by(self, manager: Field, own: str) -> None:
        if manager.read(str, own) != own:
            self.doubt(f"is managed by {manager.value[:63]}, which may run it in another cluster", voids_no=True)

    def runs_in_stages(self) -> None:
        self.doubt("starts some pods only when others have ended, and we counted all", voids_yes=False, voids_no=True)


@dataclass(frozen=True)
class Operator:
    api_version: str
    kind: str
    read: Callable[[Reading], None]
    component: str  # What the names of its own pods have in them, as its makers install it.
    longest_name: int = 63
    updatable: bool = False  # Its operator scales and replaces the pods of one that exists. A job's does not.
    shown_as: str = ""  # If a built-in kind has its name.

    @property
    def title(self) -> str:
        return self.shown_as or self.kind

    @cached_property
    def watched(self) -> Kind[Controller]:
        return operated_kind(self.title, self.api_version, f"{self.kind.lower()}s")


def job_labels(name: str) -> Labels:
    return dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), name)


def with_spec(template: Field, **fields: Any) -> Field:
    """Empty values are left out."""
    spec = template["spec"].mapping() | {key: value for key, value in fields.items() if value}
    return template.with_value(template.mapping() | {"spec": spec})


def with_container(template: Field, key: str, container: dict[str, Any]) -> Field:
    """`key` is `containers` or `initContainers`."""
    first_container(template)
    added = {name: value for name, value in container.items() if value is not None}
    return with_spec(template, **{key: [*template["spec"][key].read(list, []), added]})


def with_port(template: Field, index: int, name: str, number: int) -> Field:
    """Unless that container has a port of this name. On the host's network it takes a host port."""
    first_container(template)
    containers = list(template["spec"]["containers"])
    ports = list(containers[index]["ports"])
    if any(port["name"].value == name for port in ports):
        return template
    values = [each.mapping() for each in containers]
    values[index] = values[index] | {
        "ports": [*(port.value for port in ports), {"name": name, "containerPort": number}]
    }
    return with_spec(template, containers=values)


def first_container(template: Field) -> Field:
    for container in template["spec"]["containers"]:
        return container
    raise template["spec"]["containers"].error("a pod needs at least one container.")


def resources(requests: tuple[str, str], limits: tuple[str, str]) -> dict[str, Any]:
    """Each is cpu and memory."""
    amounts = {"requests": requests, "limits": limits}
    return {key: {"cpu": cpu, "memory": memory} for key, (cpu, memory) in amounts.items()}
