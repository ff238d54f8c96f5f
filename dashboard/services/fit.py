"""Asking the fleet where a workload would fit. Nothing is changed in any cluster."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http import HTTPStatus

from django.core.exceptions import ValidationError

from scheduling.manifests.documents import ManifestError
from scheduling.manifests.workloads import read_request
from scheduling.models import Cluster, PendingGroup
from scheduling.simulator.queries.ranking import ranked
from scheduling.simulator.request import FitRequest
from scheduling.simulator.results import ClusterFit
from scheduling.tasks import ask_fit, limits

LARGE_MANIFEST_BYTES = 128 * 1024
# Clients that ignore Retry-After would otherwise ask so fast that refusing them slows the deploy gate.
_REFUSAL_SECONDS = 0.15

_slots = limits.Slots()
_reading_large = threading.Lock()  # One takes up to 60 MB while it is read.


@dataclass(frozen=True, slots=True)
class Simulation:
    """One admitted question. Its answers come best first."""

    user: str
    deadline: float

    def fit_manifest(self, manifest: bytes) -> list[ClusterFit]:
        try:
            request = self._read(manifest)
        except ManifestError as error:
            raise ValidationError({"manifest": str(error)}) from error
        except limits.DeadlineExceeded:
            raise limits.Busy(f"The manifest could not be read within {limits.DEADLINE_SECONDS} s.") from None
        return self._ask(Cluster.objects.counted().with_status(), request)

    def elsewhere(self, group: PendingGroup) -> list[ClusterFit]:
        """How each other cluster would take one of the group's pods now."""
        workload = group.why.workload
        own = [group.cluster_id, group.cluster.duplicate_of_id or 0]
        others = Cluster.objects.counted().with_status().exclude(pk__in=own)
        return self._ask(others, FitRequest((workload,), on_top=True)) if workload else []

    def _read(self, manifest: bytes) -> FitRequest:
        with ExitStack() as stack:
            if len(manifest) > LARGE_MANIFEST_BYTES:
                if not _reading_large.acquire(timeout=max(0, self.deadline - time.monotonic())):
                    raise limits.DeadlineExceeded
                stack.callback(_reading_large.release)
            with limits.cpu.until(self.deadline):
                return read_request(manifest)

    def _ask(self, clusters: Iterable[Cluster], request: FitRequest) -> list[ClusterFit]:
        return ranked(ask_fit(list(clusters), request, self.user, self.deadline))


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


def busy_status(busy: limits.Busy) -> HTTPStatus:
    return HTTPStatus.TOO_MANY_REQUESTS if busy.own_limit else HTTPStatus.SERVICE_UNAVAILABLE
