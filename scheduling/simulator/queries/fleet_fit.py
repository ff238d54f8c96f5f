"""The clusters' answers taken together, as the command, the page and the API give them."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from scheduling.rules.text import join_and, pluralize
from scheduling.simulator.results import ClusterFit, Fit


@dataclass(frozen=True, slots=True)
class Remarks:
    """What is said beside the verdict and the workloads' own lines. Each sentence is in only one of these."""

    reasons: tuple[str, ...] = ()  # Why the answer is open, or the cluster may get no work.
    notes: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.reasons or self.notes or self.unknown)


@dataclass(frozen=True)
class FleetFit:
    results: list[ClusterFit]  # Best first.
    every: bool = False  # Whether all clusters must take it, and not just one.
    bare_hubs: frozenset[str] = frozenset()  # They have no nodes and only hand work on, so they need not take it.
    complete: bool = True  # False if there may be clusters that we do not know of.

    @property
    def takes_it(self) -> bool | None:
        verdicts = {each.takes_it for each in self._counted}
        decisive = not self.every  # One yes decides for any cluster, and one no for all.
        if decisive in verdicts:
            return decisive
        return None if None in verdicts or not self.complete else bool(verdicts) and self.every

    @property
    def sentence(self) -> str:
        verdicts = [each.takes_it for each in self._counted]
        unknown = f"; {verdicts.count(None):,} unknown" if None in verdicts else ""
        count = f"{verdicts.count(True):,} of {pluralize(len(verdicts), 'cluster')} would take it{unknown}."
        if self.every and self.bare_hubs:
            return f"{count} A hub without nodes is not counted: {join_and(sorted(self.bare_hubs), 3)}."
        return count

    @cached_property
    def shared(self) -> Remarks:
        """What all of several clusters say, so that it is said once."""
        remarks = [_remarks(each, each.fit) for each in self.results if each.fit and each.cluster not in self.bare_hubs]
        if len(remarks) < 2:
            return Remarks()
        everywhere = set.intersection(*({*each.reasons, *each.notes, *each.unknown} for each in remarks))
        first = remarks[0]
        parts = (first.reasons, first.notes, first.unknown)
        return Remarks(*(tuple(text for text in part if text in everywhere) for part in parts))

    def remarks(self, answer: ClusterFit) -> Remarks:
        """Those of one cluster that are not shared."""
        own, said = _remarks(answer, answer.fit), {*self.shared.reasons, *self.shared.notes, *self.shared.unknown}
        parts = (own.reasons, own.notes, own.unknown)
        return Remarks(*(tuple(text for text in part if text not in said) for part in parts))

    @property
    def _counted(self) -> list[ClusterFit]:
        return [each for each in self.results if not (self.every and each.cluster in self.bare_hubs)]


def _remarks(answer: ClusterFit, fit: Fit | None) -> Remarks:
    said = {answer.mark, answer.problem}
    for line in fit.workloads if fit else ():
        if line.stopped_by:
            said |= {f"{line.workload}: {line.sentence}", *(miss.sentence for miss in line.stopped_by.nearest)}
    parts = []
    for sentences in (answer.reasons, fit.notes if fit else (), fit.unknown if fit else ()):
        parts.append(tuple(text for text in sentences if text not in said))
        said.update(sentences)
    return Remarks(*parts)


def preemption_lines(fit: Fit | None) -> list[str]:
    """One for each of the manifest's workloads that evicts pods."""
    victims: defaultdict[str, list[str]] = defaultdict(list)
    for each in fit.preempts if fit else ():
        victims[each.by].append(f"{each.namespace}/{each.name} on {each.node}")
    return [f"{by} evicts {pluralize(len(pods), 'pod')}: {join_and(pods, 5)}." for by, pods in victims.items()]
