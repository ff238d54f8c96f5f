"""Whose turn it usually is, once kubectl has applied a manifest's workloads in the order of the file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate

from scheduling.simulator.rollout.base import Rollout
from scheduling.simulator.rollout.chance import Chance

# Times are counted in a controller's requests to the API server. They follow what real control planes showed.
_APPLY = 5.0  # From one workload of the file to the next.
# Until the first pod exists. A Deployment needs a ReplicaSet first, and the next two a ControllerRevision.
_FIRST_POD = {"Pod": 0.0, "Deployment": 4.0, "StatefulSet": 3.0, "DaemonSet": 3.0}
_NEXT_POD = {"Deployment": 4.0}  # After a pod has started or ended. The news has to pass through the ReplicaSet.
_OTHERS = 1.5


class Pace:
    def __init__(self, rollouts: Sequence[Rollout], chance: Chance) -> None:
        self._chance = chance
        applied = accumulate(chance.about(_APPLY) for _ in rollouts)
        self._due = {each: at + self._delay(each, _FIRST_POD) for each, at in zip(rollouts, applied, strict=True)}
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
        self._due = {each: self._delay(each, _NEXT_POD) for each in self._due}
        self._steps.clear()

    def _delay(self, rollout: Rollout, by_kind: Mapping[str, float]) -> float:
        return self._chance.about(by_kind.get(rollout.pod_set.kind, _OTHERS))
