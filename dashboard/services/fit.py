"""Asking the fleet where a workload would fit. Nothing is changed in any cluster."""

import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from http import HTTPStatus

from django.core.exceptions import ValidationError
from django.http import HttpRequest

from dashboard.services.choosing import check_groups, labelled, read_selectors
from scheduling.manifests.documents import ManifestError
from scheduling.manifests.sources import MAX_SERVER_BYTES, Source, too_large
from scheduling.manifests.validation.names import DNS_LABEL
from scheduling.manifests.workloads import read_manifest
from scheduling.models import Cluster, PendingGroup
from scheduling.simulator.queries.fleet_fit import FleetFit
from scheduling.simulator.queries.ranking import ranked
from scheduling.simulator.request import FitRequest
from scheduling.tasks import ask_fit, limits

LARGE_REQUEST_BYTES = 128 * 1024
MAX_PATTERNS = 100
# Clients that ignore Retry-After would otherwise ask so fast that refusing them slows the deploy gate.
_REFUSAL_SECONDS = 0.15

_slots = limits.Slots()
_reading_large = threading.Lock()  # One takes up to 200 MB while it is read.


@dataclass(frozen=True, slots=True)
class Simulation:
    """One admitted question."""

    user: str
    deadline: float

    @contextmanager
    def reading(self, request: HttpRequest) -> Iterator[None]:
        """Decode the body and read the manifest inside. Raises `Busy` if its turn is too long in coming."""
        try:
            with ExitStack() as stack:
                began = time.monotonic()
                if int(request.META.get("CONTENT_LENGTH") or 0) > LARGE_REQUEST_BYTES:
                    if not _reading_large.acquire(timeout=limits.PATIENCE_SECONDS):
                        raise limits.Busy("Schedwatch is busy reading other large manifests.")
                    stack.callback(_reading_large.release)
                patience = max(1, limits.PATIENCE_SECONDS - (time.monotonic() - began))
                with limits.cpu.until(self.deadline, patience):
                    yield
        except limits.DeadlineExceeded:
            raise limits.Busy("The manifest could not be read in time.") from None

    def fit(self, request: FitRequest, patterns: Sequence[str] = (), *, every: bool = False) -> FleetFit:
        """`patterns` choose clusters as `chosen_clusters` does."""
        clusters = list(Cluster.objects.counted().with_status())
        if patterns:
            chosen = chosen_clusters(patterns, "clusters")
            clusters = [each for each in clusters if each.pk in chosen]
        return self._ask(clusters, request, every=every)

    def elsewhere(self, group: PendingGroup) -> FleetFit:
        """How each other cluster would take one of the group's pods now, or all of a workload that is queued."""
        if not (workload := group.why.workload):
            return FleetFit([])
        own = [group.cluster_id, group.cluster.duplicate_of_id or 0]
        others = Cluster.objects.counted().with_status().exclude(pk__in=own)
        return self._ask(list(others), FitRequest((workload, *group.why.other_pod_sets), on_top=True))

    def _ask(self, clusters: list[Cluster], request: FitRequest, *, every: bool = False) -> FleetFit:
        bare_hubs = frozenset(each.name for each in clusters if each.is_only_a_hub)
        return FleetFit(ranked(ask_fit(clusters, request, self.user, self.deadline)), every, bare_hubs)


@contextmanager
def simulation(user: str) -> Iterator[Simulation]:
    """Admit a question, or raise `Busy`. Read the request and build the response inside, since both can be large."""
    try:
        _slots.acquire(user)
    except limits.Busy:
        time.sleep(_REFUSAL_SECONDS)
        raise
    try:
        yield Simulation(user, time.monotonic() + limits.DEADLINE_SECONDS)
    finally:
        _slots.release(user)


def read(sources: Sequence[Source], namespace: str = "", *, on_top: bool = False) -> FitRequest:
    try:
        if sum(len(source.data) for source in sources) > MAX_SERVER_BYTES:
            raise ManifestError(too_large(MAX_SERVER_BYTES))
        return read_manifest(sources, namespace=namespace, on_top=on_top).request
    except ManifestError as error:
        raise ValidationError({"manifest": str(error)}) from None


def check_namespace(name: str) -> None:
    if problem := DNS_LABEL.problem(name):
        raise ValidationError(problem)


def busy_status(busy: limits.Busy) -> HTTPStatus:
    return HTTPStatus.TOO_MANY_REQUESTS if busy.own_limit else HTTPStatus.SERVICE_UNAVAILABLE


def chosen_clusters(patterns: Sequence[str], field: str) -> set[int]:
    """Their ids. A second context stands for the cluster that it leads to. An error blames `field`."""
    if len(patterns) > MAX_PATTERNS:
        raise ValidationError({field: f"Give at most {MAX_PATTERNS} names or patterns."})
    known = Cluster.objects.filter(removed_at=None).values_list("name", "pk", "duplicate_of")
    ids = {name: original or pk for name, pk, original in known}
    chosen: set[int] = set()
    for pattern in patterns:
        try:
            names = [pattern] if pattern in ids else _matching(pattern, ids)
        except ValidationError as error:
            raise ValidationError({field: error.messages}) from None
        if not names:
            raise ValidationError({field: f"No cluster matches {pattern[:100]!r}."})
        chosen.update(ids[name] for name in names)
    return chosen


def split_patterns(text: str, at: str = ",") -> list[str]:
    """At any of these characters. A label selector has commas of its own, so it takes the rest of the text."""
    names, prefix, selector = text.partition("label:")
    return [each for each in map(str.strip, [*re.split(f"[{at}]", names), prefix + selector]) if each]


def _matching(pattern: str, ids: Mapping[str, int]) -> list[str]:
    """A pattern for names, `group:NAME` or `label:SELECTOR`."""
    if pattern.startswith("group:"):
        check_groups([group := pattern.removeprefix("group:").strip()])
        chosen = set(Cluster.objects.filter(group=group).values_list("pk", flat=True))
    elif pattern.startswith("label:"):
        chosen = set(labelled(read_selectors([pattern.removeprefix("label:")])))
    else:
        return [name for name in ids if fnmatchcase(name, pattern)]
    return [name for name, pk in ids.items() if pk in chosen]
