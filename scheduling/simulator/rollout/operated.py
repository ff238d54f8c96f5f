"""What becomes of an operator's workload that the cluster has already."""

import re
from collections.abc import Iterator

from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.controller import Controller
from scheduling.kinds.pod import Pod
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.selectors import matches
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.podset import PodSet


def pods_of(pod_set: PodSet, pods: list[Pod]) -> list[Pod]:
    operated = pod_set.operated
    assert operated
    checkpoint()
    return [
        pod
        for pod in pods
        if pod.owner
        and pod.namespace == pod_set.namespace
        and matches(operated.selector, pod.labels)
        and (not operated.owner_pattern or re.fullmatch(operated.owner_pattern, pod.owner.name))
    ]


def update_caveats(
    snapshot: Snapshot, asked: PodSet, stored: Controller | None, pods: int, *, changed: bool
) -> Iterator[Caveat]:
    assert asked.operated
    title = f"{asked.kind}/{asked.name}"
    if stored is None:
        if pods or any((each.namespace, each.name) == (asked.namespace, asked.name) for each in snapshot.unreadable):
            yield Caveat(f"{title} seems to exist, but we cannot read it.", voids_yes=True, voids_no=True)
        elif snapshot.named(asked.operated.watched) is None:
            sentence = f"The cluster's {asked.kind}s could not be read, so {title} may exist and have ended."
            yield Caveat(sentence, voids_yes=asked.operated.watched not in snapshot.forbidden)
    elif stored.ending:
        return
    elif asked.operated.updatable:
        if changed and pods:
            sentence = f"{title} exists and may have changed, so we counted all its pods again, beside the old ones."
            # With more pods than the manifest states, an autoscaler may decide how many get the new template.
            yield Caveat(sentence, voids_yes=pods > asked.replicas, voids_no=True)
    elif changed or pods != asked.replicas:
        sentence = f"{title} exists, perhaps with other pods. Its operator may refuse or ignore a change."
        yield Caveat(sentence, voids_yes=True, voids_no=True)
