"""The nodes that an autoscaler might add for a pod: made from a pool's description, or copied from a node."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby, islice, product

from msgspec.structs import replace

from scheduling.kinds.common.podspec import Labels, Requirement
from scheduling.kinds.common.quantities import Amounts, is_gpu
from scheduling.kinds.node import CORDON, HOSTNAME, ZONE, Node, Taint
from scheduling.kinds.node_pool import NodePool
from scheduling.kinds.persistent_volume_claim import CLAIMS
from scheduling.kinds.pod import belongs_to_node
from scheduling.rules.node_health import is_failure_taint, is_for_workloads
from scheduling.rules.selectors import equalities, required_node_affinity, satisfies
from scheduling.simulator.constraints import (
    affinity_terms,
    anti_affinity_terms,
    hard_constraints,
)
from scheduling.simulator.podset import PodSet
from scheduling.simulator.scale_up.autoscalers import AUTOSCALER_TAINTS
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet, first, members

_INSTANCE_TYPE = "node.kubernetes.io/instance-type"
_MAX_SHAPES = 24  # Of one pool, or of all the nodes that are copied.
_UNBOUNDED = 2**50
_PASSING_TAINTS = {CORDON.key, *AUTOSCALER_TAINTS}
_LONG_AGO = datetime.min.replace(tzinfo=UTC)
_HEALTHY = {"Ready": "True"}


@dataclass(frozen=True, slots=True)
class NewNode:
    labels: Labels
    taints: tuple[Taint, ...]
    allocatable: Amounts
    like: int | None = None  # A node that runs the DaemonSets that this one would.

    def named(self, name: str) -> Node:
        own = self.labels.get(HOSTNAME)  # Drivers of local storage repeat it in a label of theirs.
        labels = {key: name if value == own else value for key, value in self.labels.items()} | {HOSTNAME: name}
        return Node(
            name=name,
            created=_LONG_AGO,
            labels=labels,
            taints=self.taints,
            allocatable=self.allocatable,
            conditions=_HEALTHY,
        )


def copies(state: ClusterState, among: NodeSet) -> list[NewNode]:
    """One for each shape of node."""
    found: dict[object, NewNode] = {}
    for position in members(among):
        node = state.nodes[position]
        shape = (node.zone, node.labels.get(_INSTANCE_TYPE), node.taints, id(node.allocatable), len(node.labels))
        if shape not in found and is_for_workloads(node):
            found[shape] = copy_of(state, position)
    return list(found.values())[:_MAX_SHAPES]


def copy_of(state: ClusterState, position: int) -> NewNode:
    node = state.nodes[position]
    taints = (each for each in node.taints if not (is_failure_taint(each) or each.key in _PASSING_TAINTS))
    return NewNode(node.labels, tuple(taints), node.allocatable, position)


def join(state: ClusterState, named: Mapping[str, NewNode]) -> None:
    """Add nodes, each with the storage drivers and the DaemonSet and static pods of the node that it is like."""
    for like, group in groupby(named.items(), lambda item: item[1].like):
        nodes = [each.named(name) for name, each in group]
        state.add_nodes(nodes, like="" if like is None else state.nodes[like].name)
        staying = [] if like is None else list(filter(belongs_to_node, state.pods_on(like)))
        state.add_pods(replace(pod, node=node.name) for node in nodes for pod in staying if not pod.deletion_deadline)


def from_pool(state: ClusterState, pool: NodePool, pod_set: PodSet, first_replica: int) -> Iterator[NewNode]:
    """The best that the pool could do for this pod, in each place that may make a difference to it."""
    nodes = state.nodes
    own = nodes.meeting_all(equalities(pool.labels)) if pool.labels else 0
    spec = pod_set.spec
    keys = [each.topology_key for each in (*affinity_terms(spec), *anti_affinity_terms(spec))]
    varied = sorted({ZONE, *keys, *(each.topology_key for each in hard_constraints(spec))} - {HOSTNAME})
    for asked in _asked_of_a_node(state, pod_set, first_replica):
        requirements = (*equalities(pool.labels), *pool.requirements, *asked)
        keys = sorted({*varied, *(each.key for each in requirements)} - {HOSTNAME})
        values = {key: _values(state, pool, key, [each for each in requirements if each.key == key]) for key in keys}
        size = _size(state, pool, pod_set.requests, requirements)
        for choice in islice(product(*(values[key][: None if key in varied else 1] for key in keys)), _MAX_SHAPES):
            labels = {key: value for key, value in zip(keys, choice, strict=True) if value is not None}
            yield NewNode(_topology(state, labels.get(ZONE)) | labels, pool.taints, size, first(own) if own else None)


def _asked_of_a_node(state: ClusterState, pod_set: PodSet, first_replica: int) -> Iterator[tuple[Requirement, ...]]:
    """For each term of the pod's affinity, the labels that it and its bound volumes need."""
    spec, claims = pod_set.spec, state.snapshot.of(CLAIMS) or {}
    always = equalities(spec.node_selector or {})
    names = [each.persistent_volume_claim.claim_name for each in spec.volumes if each.persistent_volume_claim]
    names += [f"{each.name}-{pod_set.first_ordinal + first_replica}" for each in pod_set.new_claims]
    for name in names:
        claim = claims.get(f"{pod_set.namespace}/{name}")
        volume = state.storage.volumes.get(claim.volume) if claim else None
        if volume and volume.node_affinity and len(terms := volume.node_affinity.node_selector_terms) == 1:
            always += tuple(each for each in terms[0].match_expressions if each.key.endswith(("/zone", "/region")))
    affinity = required_node_affinity(spec)
    for term in affinity.node_selector_terms[:4] if affinity else (None,):
        yield always + (term.match_expressions if term else ())


def _values(state: ClusterState, pool: NodePool, key: str, requirements: Sequence[Requirement]) -> list[str | None]:
    """Those that a new node could have for this label. None stands for not having it."""
    mentioned = key in pool.labels or any(each.key == key for each in pool.requirements)
    if not (mentioned or key.rpartition("/")[0].endswith(pool.open_domains)):
        return [None]
    named = [value for each in requirements if each.operator == "In" for value in each.values]
    bounds = (each.values[0] for each in requirements if each.operator in ("Gt", "Lt") and each.values)
    near = [str(int(bound) + step) for bound in bounds if bound.isdecimal() for step in (-1, 1)]

    def meeting(values: Iterable[str | None]) -> list[str | None]:
        return [value for value in dict.fromkeys(values) if all(satisfies(each, value) for each in requirements)]

    return meeting([*named, *state.nodes.domains(key), *near]) or meeting(["(new)", None])[:1]


def _topology(state: ClusterState, zone: str | None) -> Labels:
    """The labels by which storage drivers know a zone."""
    neighbours = state.nodes.domains(ZONE).get(zone or "", 0)
    labels = state.nodes[first(neighbours)].labels if neighbours else {}
    return {key: value for key, value in labels.items() if key.endswith(("/zone", "/region"))}


def _size(state: ClusterState, pool: NodePool, requests: Amounts, requirements: Sequence[Requirement]) -> Amounts:
    size = {name: _UNBOUNDED if pool.gpus or not is_gpu(name) else 0 for name in ("cpu", "memory", *requests)}
    # The kubelet keeps some of a machine for itself, so a pod cannot have all of its cpu or memory.
    bounds = [{name: amount - 1 for name, amount in pool.largest.items()}, pool.remaining]
    known = state.nodes.domains(_INSTANCE_TYPE)
    for each in requirements:  # Where the cluster has a node of every type that is allowed, we know their sizes.
        if each.key == _INSTANCE_TYPE and each.operator == "In" and known.keys() >= set(each.values):
            samples = [state.nodes[first(known[value])].allocatable for value in each.values]
            bounds.append({name: max((sample.get(name, 0) for sample in samples), default=0) for name in size})
    return {name: min(most, *(bound.get(name, most) for bound in bounds)) for name, most in size.items()}
