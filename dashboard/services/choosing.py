"""Choosing clusters by group and by label, in the lists' filters and in fit and what-if."""

from collections.abc import Iterable

from django.core.exceptions import ValidationError

from scheduling.models import Cluster, Policy
from scheduling.rules.selector_syntax import parse_selector
from scheduling.rules.selectors import Selector, matches
from scheduling.rules.text import join_and

MAX_SELECTORS = 20


def no_such_group(name: str, known: Iterable[str]) -> str:
    names = join_and(list(known), 20)
    return f"There is no group {name[:100]!r}. " + (f"The policy has {names}." if names else "The policy has none.")


def check_groups(names: Iterable[str]) -> None:
    known = Policy.current().groups
    for name in names:
        if name not in known:
            raise ValidationError(no_such_group(name, known))


def read_selectors(texts: list[str]) -> Selector:
    """Label selectors as kubectl reads them. All must hold."""
    if len(texts) > MAX_SELECTORS:
        raise ValidationError(f"Give at most {MAX_SELECTORS} selectors.")
    try:
        return tuple(requirement for text in texts for requirement in parse_selector(text))
    except ValueError as error:
        raise ValidationError(f"Give a label selector such as env=prod. This is not one: {error}.") from None


def labelled(selector: Selector) -> list[int]:
    """The ids of the clusters that match."""
    return [pk for pk, labels in Cluster.objects.order_by().values_list("pk", "labels") if matches(selector, labels)]
