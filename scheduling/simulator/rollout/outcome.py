"""Lets the controllers of a manifest's workloads run until nothing moves."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from scheduling.rules.checkpoints import checkpoint
from scheduling.simulator.rollout.base import Rollout
from scheduling.simulator.rollout.daemon_set import DaemonSetRollout
from scheduling.simulator.rollout.deployment import DeploymentRollout
from scheduling.simulator.rollout.plan import Plan
from scheduling.simulator.rollout.replica_set import PlainRollout
from scheduling.simulator.rollout.stateful_set import StatefulSetRollout
from scheduling.simulator.rollout.trial import Trial
from scheduling.simulator.scheduler import Victim

MAX_RETRIES = 400  # Of a workload whose pods had no node, because another's were placed since.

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
        self._run([self.rollouts[index] for index in order])

    @cached_property
    def placements(self) -> list[Counter[int]]:
        return [Counter() if each.refusal else each.placements() for each in self.rollouts]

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
        trial, chance = self.trial, self.trial.chance
        awake, changes, retries = rollouts.copy(), 0, 0
        rested_at: dict[Rollout, int] = {}
        while True:
            checkpoint()
            # Old pods take a while to end, during which the controllers may get far or nowhere.
            if trial.has_terminating and (not awake or (chance.pick(2) and not trial.slow_to_end)):
                trial.finish_terminating()
                awake, changes = rollouts.copy(), changes + 1
            if not awake:  # One workload's pods can open nodes for another's, through affinity or spread.
                awake = [each for each in rollouts if rested_at[each] < changes]
                retries += len(awake)
                self.gave_up = retries > MAX_RETRIES
                if self.gave_up or not awake:
                    return
            # The lower of two picks lets some controllers be quicker than others.
            rollout = awake[min(chance.pick(len(awake)), chance.pick(len(awake))) if trial.takes_turns else 0]
            if not rollout.refusal and rollout.step():
                changes += 1
            else:
                awake.remove(rollout)
                rested_at[rollout] = changes
            while trial.victims:
                self._tell_owner(trial.victims.pop(0))

    def _tell_owner(self, victim: Victim) -> None:
        for each in self.rollouts:
            if victim.replica_of is each.pod_set:
                each.placed[self.trial.state.nodes.positions[victim.pod.node]] -= 1
        if any(each.lose(victim) for each in self.rollouts):
            self.trial.state.dequeue([victim.pod])
        else:
            self.preempted.append(victim)
