"""Whose turn it usually is, once kubectl has applied a manifest's workloads in the order of the file."""

from collections import Counter
from collections.abc import Container, Sequence
from itertools import accumulate

from scheduling.simulator.rollout.base import Rollout
from scheduling.simulator.rollout.chance import Chance

# Times are counted in a controller's requests to the API server. They follow what real control planes showed.
_APPLY = 7.0  # From one workload of the file to the next.
_FIRST_POD = {"Pod": 0.0, "StatefulSet": 3.0, "DaemonSet": 3.0}  # The last two need a ControllerRevision first.
_REACTION = 2.0  # Of any other controller, and of all once a pod has started or ended.
_BACKOFF = 100.0
_RESIZING = 2.5  # For a Deployment to scale a ReplicaSet, and for that to notice.


class Pace:
    def __init__(self, rollouts: Sequence[Rollout], chance: Chance) -> None:
        self._chance = chance
        applied = accumulate(chance.about(_APPLY) for _ in rollouts)
        self._due = {
            each: at + chance.about(_FIRST_POD.get(each.pod_set.kind, _REACTION))
            for each, at in zip(rollouts, applied, strict=True)
        }
        self._steps: Counter[Rollout] = Counter()

    def next(self, awake: Sequence[Rollout]) -> Rollout:
        return min(awake, key=self._due.__getitem__)

    def stepped(self, rollout: Rollout) -> None:
        """Controllers create pods in batches of 1, 2, 4 and so on, and each batch takes as long as one request."""
        self._steps[rollout] = 0 if rollout.resized else self._steps[rollout] + 1
        if rollout.resized:
            self._due[rollout] += self._chance.about(_RESIZING)
        elif (self._steps[rollout] + 1).bit_count() == 1:
            self._due[rollout] += self._chance.about(1 + len(rollout.pod_set.new_claims))

    def restart(self, backing_off: Container[tuple[str, str]]) -> None:
        """Pods have started or ended. A controller that a quota has refused is not told that it has room again."""
        self._due = {each: self._chance.about(_BACKOFF if each.key in backing_off else _REACTION) for each in self._due}
        self._steps.clear()
