"""The Deployment controller: it moves replicas from the old ReplicaSets to the new one."""

from collections import Counter, defaultdict
from datetime import UTC, datetime

from scheduling.kinds.pod import Pod
from scheduling.rules.budgets import scaled
from scheduling.rules.text import first_few
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.results import Cause, Diagnosis
from scheduling.simulator.rollout.base import Rollout, Stop
from scheduling.simulator.rollout.plan import Plan
from scheduling.simulator.rollout.replica_set import ReplicaSet
from scheduling.simulator.rollout.trial import Trial
from scheduling.simulator.scheduler import Victim

_NOW = datetime.max.replace(tzinfo=UTC)


class DeploymentRollout(Rollout):
    def __init__(self, plan: Plan, trial: Trial) -> None:
        super().__init__(plan, trial)
        running, strategy, title = plan.running, self.strategy, self.pod_set.title
        self._rolling = strategy.type != "Recreate"
        self._paused = bool(
            running.deployment and running.deployment.paused if strategy.paused is None else strategy.paused
        )
        self._surge = scaled(strategy.max_surge, self.wanted, round_up=True)
        self._unavailable = min(scaled(strategy.max_unavailable, self.wanted, round_up=False), self.wanted)
        if not (self._surge or self._unavailable):
            self._unavailable = 1
        self._new = ReplicaSet(self, plan.template, plan.current, plan.same)
        self._old = self._old_replica_sets()
        self._all = [*self._old, self._new]
        if self._paused and self.wanted and not running:
            self.refusal = Diagnosis(cause=Cause.ROLLOUT, sentence="It is paused, so it creates no pods.")
        if self.refusal:
            return
        if self._paused or (running and running.replicas != self.wanted and self._rolling):
            self._scale()
        if self._paused and (self._old or (self.wanted and not plan.same)):
            sentence = f"{title} is paused, so it does not move to this template until it is resumed."
            self.caveats[Caveat(sentence, voids_yes=True)] = None
        elif self._old:
            self.notes.append(f"{title} runs here already. Its new pods replace those by {strategy.type}.")
        elif plan.same:
            self.notes.append(f"{title} runs here already with this template, and keeps its pods.")

    def step(self) -> bool:
        if self.trial.usual:
            return self._usual_step()
        moved = False
        while self._resize():
            moved = True
        for each in self._all:
            moved |= each.grow()
        return moved

    def start_pods(self) -> bool:
        if self._attached_elsewhere():
            return False
        if self.wanted == 1:  # We have followed that pod's volumes, so the doubt is gone.
            self.caveats = {each: None for each in self.caveats if not each.claim}
        starting = [each for each in self._all if each.starting]
        for each in starting:
            each.starting = 0
        return bool(starting and self._old)

    def lose(self, victim: Victim) -> bool:
        return any(each.lose(victim) for each in self._all)

    def placements(self) -> Counter[int]:
        if self._attached_elsewhere():
            return Counter()
        counted = self._all if self._paused else [self._new]
        return Counter([position for each in counted for position in each.positions][: self.wanted])

    def stop(self) -> Stop:
        if self._paused:
            return max(self._all, key=lambda each: each.wanted - len(each.positions)).stop()
        if not self._rolling and (stuck := self._not_gone()):
            sentence = f"The rollout would hang: Recreate waits for {first_few(stuck)} to end, on a node that is down."
            return Stop(self._new.template, refusal=Diagnosis(cause=Cause.ROLLOUT, sentence=sentence))
        limits = f"maxSurge {self._surge:,} and maxUnavailable {self._unavailable:,}"
        has_old = any(each.wanted for each in self._old)
        hang = f"with {limits}, the next old pod leaves only when a new one runs" if has_old else ""
        if claim := self._attached_elsewhere():
            sentence = f"Its new pod would not start, as the ReadWriteOnce claim {claim} is in use on another node."
            return Stop(self._new.template, refusal=Diagnosis(cause=Cause.VOLUMES, sentence=sentence), hang=hang)
        if has_old and self._new.wanted == len(self._new.positions):
            sentence = f"The rollout would hang: with {limits} it waits for its new pods that are not ready."
            return Stop(self._new.template, refusal=Diagnosis(cause=Cause.ROLLOUT, sentence=sentence))
        return self._new.stop(hang)

    def _usual_step(self) -> bool:
        """Its ReplicaSets are quicker than it is, except that the new one starts while an old one still grows."""
        chance, growing = self.trial.chance, any(each.wanted > each.size for each in self._old)
        grown = any(each.grow() for each in (chance.shuffled(self._all) if growing else self._all))
        if grown and growing and self._rolling and not (self._paused or self._new.wanted) and chance.pick(2):
            self._surge_new()
        self.resized = not grown and self.trial.creating and self._resize()
        return grown or self.resized

    def _attached_elsewhere(self) -> str:
        """The name of a claim whose disk keeps its one pod from starting. The scheduler does not look at that."""
        if self.wanted != 1 or not self._new.starting:
            return ""
        users, own = self.trial.state.mounts.users, set(self._new.positions)
        held = (each.claim for each in self.caveats if each.claim and users(each.claim).keys() - own)
        return next(held, "").partition("/")[2]

    def _old_replica_sets(self) -> list[ReplicaSet]:
        """The oldest first."""
        plan = self.plan
        pods: defaultdict[str, list[Pod]] = defaultdict(list, {name: [] for name in plan.running.controllers})
        for pod in plan.running.pods:
            pods[pod.owner.name if pod.owner else ""].append(pod)
        if plan.same:
            del pods[plan.same.name]
        by_age = sorted(pods, key=lambda name: min((pod.created for pod in pods[name]), default=_NOW))
        controllers = plan.running.controllers
        return [ReplicaSet(self, plan.older_template(pods[name]), pods[name], controllers.get(name)) for name in by_age]

    def _scale(self) -> None:
        """A change in `replicas` is first applied to the ReplicaSets that there are, even along with a new template."""
        active = [each for each in self._all if each.wanted] or [self._new]
        if len(active) == 1:
            active[0].scale(self.wanted, self._all)
        elif self._rolling:
            before, after = sum(each.wanted for each in active), self.wanted and self.wanted + self._surge
            sizes = {each: (2 * each.wanted * after + before) // (2 * before) for each in active}
            largest = max(active, key=lambda each: each.wanted)
            sizes[largest] = max(0, sizes[largest] + after - sum(sizes.values()))
            for each, size in sizes.items():
                each.scale(size, self._all)

    def _resize(self) -> bool:
        return not self._paused and (self._roll() if self._rolling else self._recreate())

    def _recreate(self) -> bool:
        if active := [each for each in self._old if each.wanted or each.size]:
            for each in active:
                each.scale(0)
            return True
        if self._new.wanted == self.wanted or self._not_gone():
            return False
        self._new.scale(self.wanted)
        return True

    def _not_gone(self) -> list[str]:
        deleted = [pod for each in self._old for pod in each.deleted] + (
            self.plan.running.terminating if self._old else []
        )
        return [pod.name for pod in deleted if not self.trial.is_gone(pod)]

    def _surge_new(self) -> bool:
        new, total = self._new, sum(each.wanted for each in self._all)
        # With room for all, the pace changes nothing, and 10,000 replicas need not take 10,000 steps.
        surge = self.wanted if self.trial.roomy else self._surge
        size = min(self.wanted, new.wanted + max(0, self.wanted + surge - total))
        if changed := size != new.wanted:
            new.scale(size, self._all)
        return changed

    def _roll(self) -> bool:
        if self._surge_new():
            return True
        new, total = self._new, sum(each.wanted for each in self._all)
        least = self.wanted - self._unavailable
        allowed = total - least - (new.wanted - new.available)
        if allowed <= 0:
            return False
        for each in self._old:  # Pods that are not available go first, as that costs nothing.
            allowed -= self._shrink(each, min(allowed, each.wanted - each.available))
        spare = sum(each.available for each in self._all) - least
        for each in self._old:
            spare -= self._shrink(each, min(spare, each.wanted))
        return total > sum(each.wanted for each in self._all)

    def _shrink(self, old: ReplicaSet, by: int) -> int:
        if by <= 0:
            return 0
        old.scale(old.wanted - by, self._all)
        return by
