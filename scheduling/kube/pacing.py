"""How often we ask, and how long we wait after a failure."""

import random
from dataclasses import dataclass

from scheduling.kube.errors import KubeError, Refused
from scheduling.rules.timers import stale_after


@dataclass(slots=True)
class Intervals:
    """The timing of one cluster's probe and reflectors, derived from the policy's poll interval."""

    poll_seconds: float

    @property
    def stale_seconds(self) -> float:
        return stale_after(self.poll_seconds).total_seconds()

    @property
    def probe_seconds(self) -> float:
        return min(self.poll_seconds, 15)

    @property
    def watch_seconds(self) -> int:
        """Watches end before their data would be stale, which is how a silent one is noticed."""
        return int(min(self.stale_seconds - 10, 300) * random.uniform(0.8, 1))

    @property
    def long_watch_seconds(self) -> int:
        """For a watch that shares the probe's connection, which each probe shows to be alive."""
        return random.randint(240, 300)

    @property
    def list_seconds(self) -> float:
        """Between the lists of a kind that is not watched. It leaves at least 10 s before the data would be stale."""
        return 2 * self.poll_seconds

    def retry_seconds(self, failures: int, error: KubeError) -> float:
        backoff = min(2 ** min(failures - 1, 6), 4 * self.probe_seconds) * random.uniform(0.5, 1)
        return max(backoff, error.retry_after or 0) if isinstance(error, Refused) else backoff
