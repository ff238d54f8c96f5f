"""The description of one Kubernetes kind: where it is served, how it is decoded, and the rights to read it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, Self, TypeVar

import msgspec

from scheduling.kinds.common.drop_nulls import json_without_nulls
from scheduling.kinds.common.meta import Identified, Identity, Object, Unreadable
from scheduling.kinds.common.permissions import Permission

T = TypeVar("T")

DECODE_ERRORS = (ValueError, RecursionError, OverflowError)


@dataclass(frozen=True, slots=True, kw_only=True)
class Kind(Generic[T]):
    name: str  # Its key in a snapshot, and in a cluster's `unread`.
    group: str = ""
    versions: tuple[str, ...] = ("v1",)  # In order of preference: a reflector reads the first that is served.
    plural: str
    schema: type[Object]  # The fields to parse. It must fit every version.
    decode: Callable[[Any], T | None]  # From the schema to the cached struct. None leaves the object out.
    # False only if every supported server has it in its first version, so that it can be read without discovery.
    discovered: bool = True
    purpose: str = ""  # Its title in `schedwatch check`, unless another feature already asks for its `read_rule`.
    # Few objects that seldom change. Over HTTP/1.1, where each watch takes a connection, it is listed on a timer.
    slow_changing: bool = False
    only_for_simulation: bool = False  # No state, usage or finding rests on it, so `report` does not read it.
    all_or_nothing: bool = False  # Whether one object that cannot be decoded lists the kind in a cluster's `unread`.
    field_selector: str = ""  # Has the server leave out the objects that we do not need.
    # Names of kinds. If there are any, this kind is read only while an object of one of them is `stuck`.
    explains: tuple[str, ...] = ()
    when: Literal["stuck", "uses_devices"] = "stuck"  # Or while one has this other property.
    # Names of kinds. If there are any, we read only the objects whose `selected_label` one of theirs `selects`.
    selected_by: tuple[str, ...] = ()
    selected_label: str = ""
    label_selector: str = ""  # Follows from those two.

    @property
    def selection(self) -> dict[str, str]:
        """The query that every list and watch carries."""
        selectors = {"fieldSelector": self.field_selector, "labelSelector": self.label_selector}
        return {name: selector for name, selector in selectors.items() if selector}

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.versions[0]}".removeprefix("/")

    @property
    def prefix(self) -> str:
        return f"/{'apis' if self.group else 'api'}/{self.api_version}"

    @property
    def read_rule(self) -> tuple[Permission, ...]:
        """What a reflector needs."""
        return self.rule("list", "watch")

    def rule(self, *verbs: str) -> tuple[Permission, ...]:
        return tuple(Permission(verb, self.plural, self.group) for verb in verbs)

    def at_version(self, version: str) -> Self:
        return replace(self, versions=(version,))

    def path(self, namespace: str = "", name: str = "") -> str:
        return "/".join(filter(None, (self.prefix, namespace and f"namespaces/{namespace}", self.plural, name)))

    def read(self, raw: msgspec.Raw) -> tuple[Identity, T | Unreadable | None]:
        """Decode one object. It never raises, so that one bad object cannot hide the others."""
        try:
            item = self._parse(raw)
            return item.metadata, self.decode(item)
        except DECODE_ERRORS as error:
            problem = str(error)[:300]
        try:
            who = msgspec.json.decode(raw, type=Identified).metadata
        except DECODE_ERRORS:
            who = Identity(name="(no name)")
        return who, Unreadable(kind=self.plural, namespace=who.namespace, name=who.name, uid=who.uid, problem=problem)

    def _parse(self, raw: msgspec.Raw) -> Object:
        try:
            return msgspec.json.decode(raw, type=self.schema)
        except msgspec.ValidationError:
            # To Kubernetes a null is an absent field, and custom resources can hold them anywhere.
            return msgspec.json.decode(json_without_nulls(raw), type=self.schema)
