"""Whose turn it usually is, once kubectl has applied a manifest's workloads in the order of the file."""

from collections import Counter
from collections.abc import Sequence

from scheduling.simulator.rollout.base import Rollout
from scheduling.simulator.rollout.chance import Chance

# Times are counted in requests to the API server.
_APPLY = 2.0  # kubectl reads each object, and then writes it.
# Until the first pod exists. A Deployment needs a ReplicaSet first, and the next two a ControllerRevision.
_FIRST_POD = {"Pod": 0.0, "Deployment": 4.0, "StatefulSet": 3.0, "DaemonSet": 3.0}
_OTHERS = 1.5


class Pace:
    def __init__(self, rollouts: Sequence[Rollout], chance: Chance) -> None:
        self._chance = chance
        self._due = {each: index * _APPLY + self._reaction(each) for index, each in enumerate(rollouts)}
        self._steps: Counter[Rollout] = Counter()

    def next(self, awake: Sequence[Rollout]) -> Rollout:
        """Controllers create pods in batches of 1, 2, 4 and so on, and each batch takes as long as one request."""
        rollout = min(awake, key=self._due.__getitem__)
        self._steps[rollout] += 1
        if (self._steps[rollout] + 1).bit_count() == 1:
            self._due[rollout] += self._chance.about(1 + len(rollout.pod_set.new_claims))
        return rollout

    def restart(self) -> None:
        """Pods have started or ended, and all controllers hear of it at once."""
        self._due = {each: self._reaction(each) for each in self._due}
        self._steps.clear()

    def _reaction(self, rollout: Rollout) -> float:
        return self._chance.about(_FIRST_POD.get(rollout.pod_set.kind, _OTHERS))
