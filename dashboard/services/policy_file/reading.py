"""Reads a policy file. Whatever it does not understand is an error, so that no mistake is applied as something else."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import ValidationError

from dashboard.services.choosing import no_such_group
from dashboard.services.policy_file.document import (
    DEFAULT_FIELDS,
    FLEET_FIELDS,
    ROUTE_FIELDS,
    WINDOW_FIELDS,
    Document,
)
from dashboard.services.policy_file.values import Value, parse
from scheduling.alerts.routing import check_channels
from scheduling.manifests.validation.names import LABEL_KEY, LABEL_VALUE, Form
from scheduling.models import Mode, Policy, Route, Window
from scheduling.models.policy import THRESHOLD_FIELDS
from scheduling.rules.groups import MODE_FIELDS, Group, Match

MAX_ITEMS = 100  # Of groups, of windows and of routes, and of each list in a window or a route.
MAX_NAMES = 1000  # In the whole file, since each poll tries them.

_NAME = Form(r"[A-Za-z0-9][-A-Za-z0-9_.]*", 63, "a name may have letters, digits, dashes, dots and underscores")


def read_policy(data: bytes) -> Document:
    """Raises `PolicyError`. Its `defaults` have every threshold, and the fleet-wide settings that the file gives."""
    sections = _filled(parse(data).mapping(("defaults", "groups", "windows", "routes")))
    built_in = {name: getattr(Policy(), name) for name in THRESHOLD_FIELDS}
    defaults = built_in | (_settings(sections["defaults"].mapping(DEFAULT_FIELDS)) if "defaults" in sections else {})
    groups, windows, routes = (
        sections[name].items(MAX_ITEMS) if name in sections else [] for name in ("groups", "windows", "routes")
    )
    read = [_group(each) for each in groups]
    if sum(len(each.match.names) for each in read) > MAX_NAMES:
        raise sections["groups"].error(f"the groups have more than the limit of {MAX_NAMES:,} names in all.")
    names = [each.name for each in read]
    document = Document(
        defaults, read, [_window(each, names) for each in windows], [_route(each, names) for each in routes]
    )
    _check_unique(groups)
    _check_unique(windows)
    return document


def _filled(values: dict[str, Value]) -> dict[str, Value]:
    """A section may be left blank, as when all of its lines are commented out."""
    return {name: value for name, value in values.items() if not value.is_blank}


def _settings(values: dict[str, Value]) -> dict[str, int]:
    read: dict[str, int] = {}
    for name, value in values.items():
        read[name] = value.boolean() if name == "paused" else value.number()
        with _blaming(value):
            Policy._meta.get_field(name).run_validators(read[name])  # type: ignore[union-attr]
    return read


def _group(item: Value) -> Group:
    values = item.mapping(("name", "match", "policy", "modes"), required=("name",))
    filled = _filled(values)
    return Group(
        _checked(values["name"], _NAME),
        _match(values["match"]) if "match" in values else Match(),
        _thresholds(filled["policy"]) if "policy" in filled else {},
        _modes(filled["modes"]) if "modes" in filled else {},
    )


def _match(value: Value) -> Match:
    """Nothing here may be blank, which would match more clusters than were meant."""
    values = value.mapping(("names", "labels"))
    names = tuple(each.text() for each in values["names"].items(MAX_NAMES)) if "names" in values else ()
    labels = values["labels"].mapping() if "labels" in values else {}
    for key, given in (("names", names), ("labels", labels)):
        if key in values and not given:
            raise values[key].error("this is empty. Leave the key out if any cluster may match.")
    for key, label in labels.items():
        if problem := LABEL_KEY.problem(key):
            raise label.error(problem)
    return Match(names, {key: _checked(label, LABEL_VALUE) for key, label in labels.items()})


def _thresholds(value: Value) -> dict[str, int]:
    for name, each in value.mapping().items():
        if name in FLEET_FIELDS:
            raise each.error("this is the same for the whole fleet. Set it under defaults.")
    return _settings(value.mapping(THRESHOLD_FIELDS))


def _modes(value: Value) -> dict[str, str]:
    values = value.mapping(MODE_FIELDS)
    for each in values.values():
        if each.text() not in Mode.values:
            raise each.error(f"{each.text()[:70]!r} is not a mode. Choose one of {', '.join(Mode.values)}.")
    return {name: each.text() for name, each in values.items()}


def _window(item: Value, groups: Collection[str]) -> dict[str, Any]:
    values = item.mapping(WINDOW_FIELDS, required=("name", "cron", "minutes", "overrides"))
    window = Window(
        name=_checked(values["name"], _NAME),
        group=_group_name(values, groups),
        cron=values["cron"].text(),
        minutes=values["minutes"].number(),
        overrides=_texts(values["overrides"]),
    )
    if "timezone" in values:
        window.timezone = values["timezone"].text()
    with _blaming(item, values.get):
        window.full_clean(validate_unique=False)
    return {name: getattr(window, name) for name in WINDOW_FIELDS}


def _route(item: Value, groups: Collection[str]) -> dict[str, Any]:
    values = item.mapping(ROUTE_FIELDS, required=("channels",))
    kinds = _texts(values["kinds"]) if "kinds" in values else []
    if "kinds" in values and not kinds:
        raise values["kinds"].error("this is empty. Leave the key out to route every kind.")
    route = Route(group=_group_name(values, groups), kinds=kinds, channels=_texts(values["channels"]))
    with _blaming(item, values.get):
        route.full_clean(validate_unique=False)
        check_channels(route.channels)
    return {name: getattr(route, name) for name in ROUTE_FIELDS}


def _group_name(values: dict[str, Value], groups: Collection[str]) -> str:
    if "group" not in values:
        return ""
    if (name := values["group"].text()) not in groups:
        raise values["group"].error(no_such_group(name, groups))
    return name


def _texts(value: Value) -> list[str]:
    return list(dict.fromkeys(each.text() for each in value.items(MAX_ITEMS)))


def _checked(value: Value, form: Form) -> str:
    if problem := form.problem(value.text()):
        raise value.error(problem)
    return value.text()


def _check_unique(items: list[Value]) -> None:
    lines: dict[str, int] = {}
    for name in (item.mapping()["name"] for item in items):
        if name.text() in lines:
            raise name.error(f"the name {name.text()!r} is already used on line {lines[name.text()]}.")
        lines[name.text()] = name.line


@contextmanager
def _blaming(whole: Value, part: Callable[[str], Value | None] = lambda field: None) -> Iterator[None]:
    """Give a model's complaint the line of the field that it is about."""
    try:
        yield
    except ValidationError as error:
        field, messages = (
            next(iter(error.message_dict.items())) if hasattr(error, "error_dict") else ("", error.messages)
        )
        raise (part(field) or whole).error(messages[0]) from None
