"""What admission needs from a manifest beyond the pod's spec. It is worked out there, so no env value travels."""

from msgspec import Struct

from scheduling.kinds.common.podspec import Labels


class Violation(Struct, frozen=True, omit_defaults=True):
    """A rule of the Pod Security Standards that a template breaks."""

    demand: str  # Follows "requires".
    restricted: bool = False  # Then the baseline level lacks the rule.
    since: int = 0  # The first minor version in which it is broken.
    until: int | None = None  # The first in which it no longer is.

    def applies(self, level: str, minor: int) -> bool:
        in_level = level != "baseline" or not self.restricted
        return in_level and self.since <= minor and (self.until is None or minor < self.until)


class Template(Struct, frozen=True, kw_only=True, omit_defaults=True):
    violations: tuple[Violation, ...] = ()
    states_priority: bool = False  # Even 0 must then equal its class's.
    workload_labels: Labels = {}  # Of the object that holds the template.
    declined_sidecars: tuple[str, ...] = ()  # How the names begin of containers whose injection it opts out of.
    in_pod_group: bool = False  # By an annotation.
