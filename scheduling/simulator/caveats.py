"""What could make the real scheduler decide otherwise. These are about no one filter; each filter adds its own."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.rules.text import first_few, join_and, pluralize
from scheduling.simulator.newer_servers import NEWEST_MINOR, compares_taints, needed_features
from scheduling.simulator.podset import PodSet
from scheduling.simulator.state.cluster import ClusterState


@dataclass(frozen=True, slots=True)
class Caveat:
    sentence: str
    voids_yes: bool = False  # We can no longer say that it fits.
    voids_no: bool = False  # We can no longer say that it does not.
    claim: str = ""  # As `namespace/name`, if the doubt is that this claim's volume is attached to another node.


def unread_caveats(snapshot: Snapshot, kind: Kind[Any], namespace: str = "", *, voids_no: bool = False) -> list[Caveat]:
    """For a kind that could turn a yes, if it or one of its objects that bear on the namespace cannot be read.

    A role from before the kind was read keeps working: without the right, its check is only left out.
    """
    if snapshot.of(kind) is not None:
        odd = [
            each.name for each in snapshot.unreadable if each.kind == kind.plural and each.namespace in ("", namespace)
        ]
        return [Caveat(f"Of the {kind.plural}, {first_few(odd)} could not be read.", True, voids_no)] if odd else []
    if kind.name in snapshot.forbidden:
        grant = "kubectl apply -f deploy/rbac/read-only.yaml"
        return [Caveat(f"We may not read {kind.plural}, so they are not checked. To grant that: {grant}")]
    return [Caveat(f"The cluster's {kind.plural} could not be read.", voids_yes=True, voids_no=voids_no)]


def minor_version(version: str) -> int | None:
    return int(found[1]) if (found := re.match(r"v1\.([0-9]{1,4})", version)) else None


def left_out_sentence(titles: Sequence[str]) -> str:
    return f"Not counted, since we cannot tell what pods it makes: {join_and(titles)}."


def pod_caveats(pod_set: PodSet, known_schedulers: Container[str]) -> Iterator[Caveat]:
    """What the pods ask for that we do not model."""
    spec = pod_set.spec
    yield from map(Caveat, pod_set.unknown)
    if pod_set.left_out:
        yield Caveat(left_out_sentence(pod_set.left_out), voids_yes=True)
    if spec.scheduler_name not in known_schedulers and not pod_set.modelled_gang:
        sentence = f"Its scheduler is {spec.scheduler_name}, whose rules we do not know; these are kube-scheduler's."
        yield Caveat(sentence, voids_yes=True, voids_no=True)
    if compares_taints(spec):
        sentence = "It has a toleration with Gt or Lt, which needs a feature gate and which we do not model."
        yield Caveat(sentence, voids_yes=pod_set.template is not None, voids_no=True)


def cluster_caveats(state: ClusterState, pod_set: PodSet) -> Iterator[Caveat]:
    """What its API server may refuse, and the pods and nodes that could not be read."""
    minor = minor_version(state.snapshot.version) or 0
    for each in pod_set.objections:
        if each.unless_served and each.unless_served in state.snapshot.api_groups:
            continue
        if each.until_minor is None or minor < each.until_minor:
            yield Caveat(each.sentence, each.voids_yes, each.voids_no)
    if minor > NEWEST_MINOR:
        yield Caveat(f"Kubernetes 1.{minor} may have rules that we do not know. Ours go up to 1.{NEWEST_MINOR}.")
    for feature in needed_features(pod_set):
        if lacking := sum(feature not in node.declared_features for node in state.snapshot.nodes.values()):
            sentence = (
                f"{pod_set.title} needs the feature {feature}, which is not declared by {pluralize(lacking, 'node')}."
            )
            yield Caveat(sentence, voids_yes=True)
    unreadable = state.snapshot.unreadable
    if pods := sum(each.kind == "pods" for each in unreadable):
        yield Caveat(f"{pluralize(pods, 'pod')} could not be read, so less may be free.", voids_yes=True)
    if nodes := sum(each.kind == "nodes" for each in unreadable):
        unread = f"{pluralize(nodes, 'node')} could not be read"
        if pod_set.per_node:  # One more node cannot make up for one that refuses, only for there being none.
            sentence = f"{unread}, and may need a pod of {pod_set.title}."
            yield Caveat(sentence, voids_yes=True, voids_no=not state.nodes.for_daemon_set(pod_set.spec))
        else:
            yield Caveat(f"{unread}, and may have room.", voids_no=True)
