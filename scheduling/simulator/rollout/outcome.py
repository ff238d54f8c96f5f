"""Lets the controllers of a manifest's workloads run until nothing moves."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from scheduling.rules.checkpoints import checkpoint
from scheduling.simulator.rollout.base import Rollout
from scheduling.simulator.rollout.daemon_set import DaemonSetRollout
from scheduling.simulator.rollout.deployment import DeploymentRollout
from scheduling.simulator.rollout.pace import Pace
from scheduling.simulator.rollout.plan import Plan
from scheduling.simulator.rollout.replica_set import PlainRollout
from scheduling.simulator.rollout.stateful_set import StatefulSetRollout
from scheduling.simulator.rollout.trial import Trial
from scheduling.simulator.scheduler import Victim

MAX_RETRIES = 400  # Of a workload whose pods had no node, because another's were placed since.
_APPLIED_AT_ONCE = 5  # With more workloads, the first pods may have started before kubectl is through.
_BACKING_OFF = 4  # One time in so many, the scheduler's backoff mixes up the order of the pods that wait.

_WITH_STRATEGY: dict[str, type[Rollout]] = {
    "Deployment": DeploymentRollout,
    "StatefulSet": StatefulSetRollout,
    "DaemonSet": DaemonSetRollout,
}


class Outcome:
    """How one trial ends."""

    def __init__(self, trial: Trial, plans: Sequence[Plan], order: Sequence[int]) -> None:
        """`order` has the index of each plan, beginning with that of the quickest controller."""
        self.trial = trial
        # A copy of a cluster's pod has its workload's kind too, but no strategy.
        self.rollouts = [
            (_WITH_STRATEGY[each.pod_set.kind] if each.pod_set.strategy else PlainRollout)(each, trial)
            for each in plans
        ]
        self.preempted: list[Victim] = []  # The pods of other workloads.
        self.gave_up = False
        rollouts = [self.rollouts[index] for index in order]
        if any(each.pod_set.kind == "CronJob" for each in rollouts):  # Its time comes later.
            self._run([each for each in rollouts if each.pod_set.kind != "CronJob"])
        if not self.gave_up:
            self._run(rollouts)

    @cached_property
    def placements(self) -> list[Counter[int]]:
        return [Counter() if each.refusal else each.placements() for each in self.rollouts]

    def placements_of(self, rollout: Rollout) -> Counter[int]:
        return self.placements[self.rollouts.index(rollout)]

    @property
    def replicas(self) -> int:
        return sum(each.total() for each in self.placements)

    @cached_property
    def short(self) -> list[Rollout]:
        """Those that do not get all their pods."""
        # Charts bring DaemonSets for nodes that a cluster may lack, such as Windows. That is a no only if none runs.
        none_runs = not any(each.wanted for each in self.rollouts if each.pod_set.per_node)
        return [
            each
            for each, placements in zip(self.rollouts, self.placements, strict=True)
            if each.refusal or placements.total() < each.wanted or (each.pod_set.per_node and none_runs)
        ]

    def _run(self, rollouts: list[Rollout]) -> None:
        """Controllers act in milliseconds and kubelets in seconds, so all controllers have their turn first."""
        trial, chance = self.trial, self.trial.chance
        uneven = chance.seed % 3 != 0 and not trial.usual  # Some pods start and end much faster than others.
        pace = Pace(rollouts, chance) if trial.usual else None
        begun = uneven and len(rollouts) > _APPLIED_AT_ONCE
        awake, changes, retries = rollouts.copy(), 0, 0
        rested_at: dict[Rollout, int] = {}
        while True:
            checkpoint()
            if begun and uneven and self._some_kubelets_act(rollouts, awake):
                changes += 1
            elif not awake:
                # One workload's pods can open nodes for another's, through affinity or spread.
                awake = [each for each in rollouts if rested_at[each] < changes]
                retries += len(awake)
                if not awake and self._kubelets_act(rollouts):
                    awake, changes, retries, begun = rollouts.copy(), changes + 1, 0, True
                    if pace:
                        self._retry_pending(rollouts)
                        pace.restart(trial.backing_off)
                        trial.backing_off.clear()
                self.gave_up = retries > MAX_RETRIES
                if self.gave_up or not awake:
                    return
            self._tell_owners()
            if pace:
                rollout = pace.next(awake)
            else:  # The lower of two picks lets some controllers be quicker than others.
                rollout = awake[min(chance.pick(len(awake)), chance.pick(len(awake))) if trial.takes_turns else 0]
            if not rollout.refusal and rollout.step():
                changes += 1
                if pace:
                    pace.stepped(rollout)
            else:
                awake.remove(rollout)
                rested_at[rollout] = changes
            self._tell_owners()

    def _kubelets_act(self, rollouts: list[Rollout]) -> bool:
        """All pods start or end. False if no controller waits for that."""
        acted = self.trial.provision() or self.trial.has_terminating
        self.trial.finish_terminating(all_of_them=True)
        for each in rollouts:
            acted |= each.start_pods()
        self.trial.chance.consulted |= acted  # They might have done so at another moment.
        return acted

    def _retry_pending(self, rollouts: list[Rollout]) -> None:
        """The scheduler hands out freed room by priority and age, before any controller has made another pod."""
        trial, by_name = self.trial, {each.key: each for each in rollouts}
        waiting = [by_name[key] for key in trial.refused if key in by_name]
        trial.refused, trial.creating = {}, False
        if not trial.chance.pick(_BACKING_OFF):
            waiting = trial.chance.shuffled(waiting)
        for each in sorted(waiting, key=lambda each: -each.pod_set.spec.priority):
            with trial.ahead_of_successors(each.pod_set.spec.priority):
                trial.schedule_waiting(each.pod_set.spec.priority)
                self._tell_owners()
                while not each.refusal and each.step():
                    self._tell_owners()
        trial.schedule_waiting()
        trial.creating = True

    def _some_kubelets_act(self, rollouts: list[Rollout], awake: list[Rollout]) -> bool:
        """One workload's pods start, or some old pods end, or nothing happens yet. Wakes those whom it concerns."""
        choice = self.trial.chance.pick(len(rollouts) + 1)
        if choice < len(rollouts):
            woken = [rollouts[choice]] if rollouts[choice].start_pods() else []
        elif woken := rollouts if self.trial.has_terminating else []:
            self.trial.finish_terminating(all_of_them=False)
        awake += [each for each in woken if each not in awake]
        return bool(woken)

    def _tell_owners(self) -> None:
        """Of the pods that were preempted since."""
        state, victims, self.trial.victims = self.trial.state, self.trial.victims, []
        for victim in victims:
            for each in self.rollouts:
                if victim.replica_of is each.pod_set:
                    each.placed[state.nodes.positions[victim.pod.node]] -= 1
            if any(each.lose(victim) for each in self.rollouts):
                state.dequeue([victim.pod])
            else:
                self.preempted.append(victim)
