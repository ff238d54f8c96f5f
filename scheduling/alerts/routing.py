"""Which channels get an event. Nothing is dropped: what no working route takes goes to the usual channels."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from django.core.exceptions import ValidationError

from scheduling.alerts import services
from scheduling.alerts.channels import configured
from scheduling.models import Alert, Channel, Cluster, Route
from scheduling.rules.alerts import AlertCondition, AlertKind, ClusterHealth
from scheduling.rules.readiness import State


def check_channels(names: Iterable[str]) -> None:
    """Refuse a name that neither the workers nor this process have a usable URL for."""
    problems = [
        *Channel.objects.filter(in_use=True).values_list("audience", "problem"),
        *((audience, services.describe(url)[1]) for (audience, _), url in configured().items()),
    ]
    usable = sorted({audience for audience, problem in problems if not problem})
    for name in names:
        if _audience(name) in usable:
            continue
        variable = Channel(audience=_audience(name)).variable
        if problem := dict(problems).get(_audience(name)):
            raise ValidationError({"channels": f"{variable} has no usable URL. {problem}"})
        known = f"The channels are {', '.join(usable)}." if usable else "No channel is set."
        fix = f"To add it, set {variable} where the workers run, and restart them."
        raise ValidationError({"channels": f'There is no channel "{name}". {known} {fix}'})


def missing_channels(routes: Iterable[Route], channels: Iterable[Channel]) -> list[Channel]:
    """Those that routes name, and that have lost their URLs since. They are not stored."""
    named = {_audience(name) for route in routes for name in route.channels}
    return [Channel(audience=name) for name in sorted(named - {each.audience for each in channels if not each.problem})]


class Routes:
    """For one round. It reads nothing unless an alert is due."""

    def __init__(self, fleet: Sequence[ClusterHealth]) -> None:
        self._fleet = fleet

    def audiences(self, condition: AlertCondition) -> tuple[str, ...]:
        kind = condition.kind
        if not self._routes:
            return ()
        if kind is not AlertKind.CANNOT_SEE:
            found = self._matching(kind, self._groups.get(condition.cluster_id or 0, ""))
            return tuple(sorted(found or [Alert(kind=kind).audience]))
        # It stands in for the `unknown` alerts of these groups, so it reaches whoever would have got those.
        found = set()
        for group in {self._groups.get(each.id, "") for each in self._fleet if each.state is State.UNKNOWN}:
            found |= (
                self._matching(kind, group) or self._matching(AlertKind.UNKNOWN, group) or {Channel.Audience.ALERTS}
            )
        return tuple(sorted(found))

    def channels(self, alert: Alert, audiences: Sequence[str]) -> list[Channel]:
        if alert.kind == AlertKind.RECOVERED:
            told = Channel.objects.filter(deliveries__alert__incident=alert.incident)
            audiences = list(told.values_list("audience", flat=True))
        return [each for each in self._in_use if each.audience in (audiences or [alert.audience])]

    def _matching(self, kind: AlertKind, group: str) -> set[str]:
        routes = [each for each in self._routes if each.group in ("", group) and kind in (each.kinds or [kind])]
        named = {_audience(name) for route in routes for name in route.channels}
        return named | {Alert(kind=kind).audience} if missing_channels(routes, self._in_use) else named

    @cached_property
    def _routes(self) -> list[Route]:
        return list(Route.objects.all())

    @cached_property
    def _in_use(self) -> list[Channel]:
        return list(Channel.objects.filter(in_use=True))

    @cached_property
    def _groups(self) -> dict[int, str]:
        return dict(Cluster.objects.values_list("pk", "group"))


def _audience(name: str) -> str:
    return name.lower().replace("-", "_")
