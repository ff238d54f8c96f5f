"""Label selectors and tolerations, as Kubernetes matches them."""

import re
from collections.abc import Iterable

from scheduling.kinds.common.podspec import (
    Labels,
    LabelSelector,
    NodeSelector,
    PodSpec,
    Requirement,
    Toleration,
)
from scheduling.kinds.node import Taint

Selector = tuple[Requirement, ...] | None  # All must hold. None, an absent selector, matches nothing.

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_MAX_SELECTOR_LENGTH = 300  # An answer repeats a selector for every workload and node that it concerns.


def flattened(selector: LabelSelector | None) -> Selector:
    if selector is None:
        return None
    return equalities(selector.match_labels or {}) + selector.match_expressions


def equalities(labels: Labels) -> tuple[Requirement, ...]:
    return tuple(Requirement(key, "In", (value,)) for key, value in labels.items())


def matches(selector: Selector, labels: Labels) -> bool:
    """A simulation asks this very often, and nearly always with `In`."""
    for part in selector or ():
        value = labels.get(part.key)
        if not (value in part.values if part.operator == "In" else satisfies(part, value)):
            return False
    return selector is not None


def satisfies(requirement: Requirement, value: str | None) -> bool:
    """Whether a label's value, or its absence, meets one requirement."""
    match requirement.operator:
        case "In":
            return value in requirement.values
        case "NotIn":
            return value not in requirement.values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" if value is not None and len(requirement.values) == 1:
            bound = requirement.values[0]
            if _INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound):
                return int(value) > int(bound) if requirement.operator == "Gt" else int(value) < int(bound)
    return False


def format_selector(selector: Selector) -> str:
    """As kubectl would take it: `app=web, tier in (a, b)`."""
    text = ", ".join(map(_format_requirement, selector or ())) or "any labels"
    return text if len(text) <= _MAX_SELECTOR_LENGTH else f"{text[:_MAX_SELECTOR_LENGTH]}…"


def _format_requirement(part: Requirement) -> str:
    if part.operator in ("Exists", "DoesNotExist"):
        return part.key if part.operator == "Exists" else f"!{part.key}"
    if len(part.values) == 1:
        sign = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}.get(part.operator, " ")
        return f"{part.key}{sign}{part.values[0]}"
    return f"{part.key} {part.operator.lower()} ({', '.join(part.values)})"


def required_node_affinity(spec: PodSpec) -> NodeSelector | None:
    return spec.affinity.node_affinity.required if spec.affinity and spec.affinity.node_affinity else None


def tolerated(taint: Taint, tolerations: Iterable[Toleration]) -> bool:
    return any(
        each.effect in ("", taint.effect)
        and each.key in ("", taint.key)
        and (each.operator == "Exists" or (each.operator in ("", "Equal") and each.value == taint.value))
        for each in tolerations
    )


def label_keys(selectors: Iterable[LabelSelector | None]) -> set[str]:
    """The labels that any of these selectors looks at."""
    return {part.key for selector in selectors for part in flattened(selector) or ()}
