"""What if a whole cluster is lost, and its workloads go to others?

Those may be in other workers, so the question travels: `start_move` on the lost cluster, `move_to` or `skip` for each
of the others in turn, and then `finish_move` anywhere.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from scheduling.integrations import QUEUE_SYSTEMS
from scheduling.kinds.common.podspec import ClaimSource, PodVolume
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.namespace import ENFORCE_LABEL, NAMESPACES
from scheduling.kinds.persistent_volume_claim import CLAIMS
from scheduling.kinds.pod import Pod, belongs_to_node, workload_name
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.text import first_few, pluralize
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.admission.base import Admission
from scheduling.simulator.admission.quota_ledger import QuotaLedger, quota_refusal
from scheduling.simulator.admission.steps import admit
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.constraints import affinity_terms
from scheduling.simulator.podset import NewClaim, PodSet, portable_claim, portable_pod_set_of
from scheduling.simulator.results import Cause, Diagnosis
from scheduling.simulator.rollout.chance import Chance
from scheduling.simulator.scale_up.prospects import ScaleUp
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.template import Template
from scheduling.simulator.what_if.explanation import unplaced_row, why_no_node
from scheduling.simulator.what_if.more_nodes import Mix, Search
from scheduling.simulator.what_if.placing import MAX_SCORED, Placing, Scores, hardness
from scheduling.simulator.what_if.results import LeftVolume, Moved, Named, Unplaced, WhatIf
from scheduling.simulator.what_if.trial import BEST_ORDER, WORST_ORDER
from scheduling.simulator.what_if.verdict import MAX_DETAILED, MAX_WORK, ORDER

_PLATFORM = ("kube-", "openshift")  # Each cluster has its own of what runs in such namespaces.
_LEVELS = {"privileged": 0, "baseline": 1}  # Of Pod Security. Any other is the strictest.
_MAX_TRIALS = 16
_MAX_SEARCHED = 5_000  # The work of one placement, up to which we look for the nodes to add.


class Workload(Struct, frozen=True, kw_only=True):
    pod_set: PodSet  # Its `replicas` have no cluster yet.
    security: int = 0  # The level of Pod Security that its pods have passed.
    why: Unplaced | None = None  # From the last cluster that was asked.
    doubts: tuple[str, ...] = ()  # Why one of them might take it even so.
    after_scale_up: bool = False


class Move(Struct, frozen=True, kw_only=True):
    """The question, and the answer so far. It is sent as JSON."""

    left: tuple[Workload, ...]
    left_at_best: tuple[Workload, ...]  # Had the order of placing always been the best.
    answer: WhatIf
    unseen: tuple[str, ...] = ()  # Why each cluster that might have room was not asked.


def start_move(cluster_usage: ClusterUsage) -> Move:
    snapshot = cluster_usage.snapshot
    alike: defaultdict[tuple[object, ...], list[Pod]] = defaultdict(list)
    bare, volumes = [], {}
    for pod in (pod for each in cluster_usage.nodes.values() for pod in each.pods):
        if pod.deletion_deadline or belongs_to_node(pod) or pod.namespace.startswith(_PLATFORM):
            continue
        shared = tuple(name for name, per_replica in _claims(pod) if not per_replica) if pod.volumes else ()
        if pod.owner:
            alike[pod.namespace, pod.owner.name, id(pod.spec), pod.packed_resources, shared].append(pod)
        else:
            bare.append(Named(namespace=pod.namespace, name=pod.name))
        for source in filter(None, (each.persistent_volume_claim for each in pod.volumes)):
            volumes[pod.namespace, source.claim_name] = _left_volume(snapshot, pod, source)
    reasons = [f"Some of its {kind} could not be read." for kind in _unread(snapshot, has_volumes=bool(volumes))]
    answer = WhatIf(
        survives=None,
        summary="",
        displaced=len(bare) + sum(map(len, alike.values())),
        not_recreated=tuple(sorted(bare, key=lambda each: (each.namespace, each.name))),
        volumes=tuple(volumes[key] for key in sorted(volumes)),
        reasons=tuple(reasons),
        notes=("DaemonSets, and the workloads in kube-* and openshift* namespaces, are each cluster's own, and stay.",),
    )
    workloads = tuple(_workload(snapshot, pods) for pods in alike.values())
    return Move(left=workloads, left_at_best=workloads, answer=answer)


def skip(move: Move, name: str, why: str, *, unknown: bool) -> Move:
    """Leave a cluster out. With `unknown` it might have taken work, so that a shortage is no longer certain."""
    sentence = f"{name} was not asked: {why}"
    answer = replace(move.answer, notes=(*move.answer.notes, sentence))
    return replace(move, answer=answer, unseen=move.unseen + (sentence,) * unknown)


def move_to(move: Move, name: str, cluster_usage: ClusterUsage, *, last: bool = False) -> Move:
    """It gets what fits beside its own pods in every order that we try. A StatefulSet goes whole, or not at all.

    For the `last` cluster to be asked, it also finds the nodes with which that would take the rest.
    """
    state = ClusterState(cluster_usage, only_usable_nodes=True)
    admissions = [_admit(state, each) for each in move.left]
    wanted = [each.pod_set.replicas for each in move.left]
    taken = _surely_taken(state, admissions, wanted)
    taken.state.refresh()
    scale_up, left = ScaleUp(taken.state), list[Workload]()
    for index, (each, count) in enumerate(zip(move.left, taken.counts, strict=True)):
        if count < wanted[index]:
            left.append(_explained(_less(each, count), name, taken, index, scale_up, detailed=len(left) < MAX_DETAILED))
    pod_sets = (each.pod_set for each in admissions)
    moved = Counter[tuple[str, str]]()
    for pod_set, count in zip(pod_sets, taken.counts, strict=True):
        moved[pod_set.namespace, pod_set.title] += count
    caveats = [each for index, count in enumerate(taken.counts) if count for each in taken.caveats[index]]
    answer = move.answer
    rows = (Moved(namespace=key[0], workload=key[1], cluster=name, pods=n) for key, n in sorted(moved.items()) if n)
    answer = replace(
        answer,
        moved=(*answer.moved, *rows),
        reasons=_with(answer.reasons, name, [each for each in caveats if each.voids_yes]),
        unknown=_with(answer.unknown, name, caveats),
    )
    curable = last and left and not answer.reasons and not any(each.refusal for each in admissions)
    if curable and taken.work <= _MAX_SEARCHED:
        addition = _Growth(state, admissions, wanted).by_doubling(sum(each.pod_set.replicas for each in left))
        answer = addition.added_to(answer, state, name) if addition else answer
    at_best = _left_at_best(state, move.left_at_best) if left else ()
    return replace(move, left=tuple(left), left_at_best=at_best, answer=answer)


def finish_move(move: Move) -> WhatIf:
    answer, left = move.answer, move.left
    clusters = first_few({each.cluster for each in answer.moved})
    if not left:
        pods = pluralize(sum(each.pods for each in answer.moved), "pod")
        summary = f"Its {pods} would fit on {clusters}" if clusters else "It has no workload that would have to move"
        if answer.reasons:
            return replace(answer, summary="We cannot tell whether the other clusters take its work.")
        data = f", but the data of {pluralize(len(answer.volumes), 'volume')} does not move" if answer.volumes else ""
        return replace(answer, survives=True, summary=f"{summary}{data}.", nodes_to_add=0)
    short = f"{sum(each.pod_set.replicas for each in left):,} of its {pluralize(answer.displaced, 'pod')}"
    answer = replace(answer, unplaced=tuple(sorted(_rows(left), key=lambda row: (-row.pods, row.namespace))))
    if not move.unseen and move.left_at_best and any(not each.doubts for each in left):
        return replace(answer, survives=False, summary=f"{short} would have nowhere to go.", reasons=())
    doubts = [doubt for each in left for doubt in each.doubts] + [ORDER] * (not move.left_at_best)
    answer = replace(answer, reasons=tuple(dict.fromkeys((*move.unseen, *doubts, *answer.reasons))))
    if all(each.after_scale_up for each in left):
        return replace(answer, summary=f"{short} would fit only after scale-up.", after_scale_up=True)
    return replace(answer, summary=f"We cannot tell: {short} may have nowhere to go.")


def _claims(pod: Pod) -> Iterator[tuple[str, bool]]:
    """The name of each, without the pod's own if every replica has one, and whether that is so."""
    stateful = pod.owner is not None and pod.owner.kind == "StatefulSet"
    for volume, name in zip(pod.volumes, pod.claim_names, strict=True):
        if volume.ephemeral is not None:
            yield f"{workload_name(pod)[1]}-{volume.name}", True
        elif stateful and name.endswith(f"-{pod.name}"):
            yield name.rpartition("-")[0], True
        else:
            yield name, False


def _left_volume(snapshot: Snapshot, pod: Pod, source: ClaimSource) -> LeftVolume:
    claim = (snapshot.of(CLAIMS) or {}).get(f"{pod.namespace}/{source.claim_name}")
    workload = "/".join(workload_name(pod))
    return LeftVolume(
        namespace=pod.namespace, name=source.claim_name, workload=workload, size=claim.size if claim else 0
    )


def _unread(snapshot: Snapshot, *, has_volumes: bool) -> list[str]:
    kinds = {each.kind for each in snapshot.unreadable} & {"nodes", "pods", CLAIMS.plural}
    return sorted(kinds | ({CLAIMS.plural} if has_volumes and snapshot.of(CLAIMS) is None else set()))


def _security(labels: Mapping[str, str]) -> int:
    return _LEVELS.get(labels.get(ENFORCE_LABEL, "privileged"), len(_LEVELS))


def _workload(snapshot: Snapshot, pods: Sequence[Pod]) -> Workload:
    """It brings its ServiceAccount, and claims that get new, empty volumes."""
    checkpoint()
    pod = max(pods, key=lambda each: each.created)
    new_claims: list[NewClaim] = []
    for old, (name, per_replica) in zip(pod.claim_names, _claims(pod), strict=True):
        if claim := (snapshot.of(CLAIMS) or {}).get(f"{pod.namespace}/{old}"):
            new_claims.append(replace(portable_claim(claim, f"new {name}", snapshot), per_replica=per_replica))
    shared = tuple(PodVolume(persistent_volume_claim=ClaimSource(e.name)) for e in new_claims if not e.per_replica)
    pod_set = portable_pod_set_of(pod, snapshot)
    spec = replace(pod_set.spec, volumes=shared, service_account_name="")
    pod_set = replace(pod_set, replicas=len(pods), spec=spec, new_claims=tuple(new_claims), pod_name="", pod_uid="")
    namespace = (snapshot.of(NAMESPACES) or {}).get(pod.namespace)
    passed = namespace and (namespace.enforced_since is None or namespace.enforced_since <= pod.created)
    return Workload(pod_set=pod_set, security=_security(namespace.labels) if namespace and passed else 0)


def _admit(state: ClusterState, workload: Workload) -> Admission:
    checkpoint()
    pod_set = workload.pod_set
    if workload.security >= _security(state.namespace_labels(pod_set.namespace)):
        pod_set = replace(pod_set, template=Template())  # It breaks no rule that this namespace has.
    admission = admit(state, pod_set)
    for system in QUEUE_SYSTEMS.values():
        system.note_default_queue(admission)
    admission.change(preemption_policy="Never")  # What runs there stays.
    return admission


class _Placement:
    """Some pods of each workload, created on one cluster in one order."""

    def __init__(self, state: ClusterState, admissions: Sequence[Admission], wanted: Sequence[int], seed: int) -> None:
        self.state, self.admissions = state.fork(), admissions
        self.counts = [0] * len(admissions)
        self.caveats = [dict.fromkeys(each.caveats) for each in admissions]
        self.refusals = [each.refusal for each in admissions]
        chance, self._quota = Chance(seed), self.state.extension(QuotaLedger)
        scores = Scores.EXACT if sum(wanted) * len(state.nodes) <= MAX_SCORED else Scores.ROUGH
        self._placing = Placing(self.state, chance, scores)
        self._placing.place_waiting()
        order = sorted(range(len(admissions)), key=lambda index: hardness(state, admissions[index].pod_set))
        order = sorted(chance.shuffled(order), key=lambda index: bool(affinity_terms(admissions[index].spec)))
        for index in order:
            if wanted[index] and not self.refusals[index]:
                self._place(index, wanted[index])
        self.work = self._placing.work

    def _place(self, index: int, wanted: int) -> None:
        pod_set = self.admissions[index].pod_set
        shortfalls = self._quota.create_workload(pod_set)
        allowed = 0 if shortfalls else self._quota.allowed(pod_set, wanted)
        placed = self._placing.place(pod_set, allowed)
        self.caveats[index] |= dict.fromkeys(placed.caveats)
        self.counts[index] = count = len(placed.positions)
        if count == allowed < wanted:
            self.refusals[index] = quota_refusal(shortfalls or self._quota.shortfalls(pod_set, wanted))
        if pod_set.kind == "StatefulSet" and count < wanted:
            self.refusals[index] = self.refusals[index] or why_no_node(self.state, pod_set, count, nearest=False)
            self.counts[index] = 0
            for position in placed.positions:
                self.state.remove_replica(pod_set, position)
        self._quota.charge(pod_set, self.counts[index])


class _Growth(Search):
    def __init__(self, state: ClusterState, admissions: Sequence[Admission], wanted: list[int]) -> None:
        super().__init__(state)
        self._admissions, self._wanted = admissions, wanted

    def ends_well(self, mix: Mix) -> bool:
        state = self.grown(mix)
        taken = _Placement(state, self._admissions, self._wanted, WORST_ORDER)
        self.work += taken.work
        if taken.counts == self._wanted:
            self.work += min(MAX_WORK, _MAX_TRIALS * taken.work)
            taken = _surely_taken(state, self._admissions, self._wanted)
        return taken.counts == self._wanted


def _surely_taken(state: ClusterState, admissions: Sequence[Admission], wanted: Sequence[int]) -> _Placement:
    """What fits in the worst order, less whatever of that does not fit in another."""
    taken = _Placement(state, admissions, wanted, WORST_ORDER)
    work = taken.work
    for seed in range(2, _MAX_TRIALS):
        if (work := work + taken.work) > MAX_WORK:
            break
        other = _Placement(state, admissions, taken.counts, seed)
        if other.counts != taken.counts:
            other.refusals = [own or earlier for own, earlier in zip(other.refusals, taken.refusals, strict=True)]
            other.caveats = [own | earlier for own, earlier in zip(other.caveats, taken.caveats, strict=True)]
            taken = other
    return taken


def _left_at_best(state: ClusterState, workloads: Sequence[Workload]) -> tuple[Workload, ...]:
    wanted = [each.pod_set.replicas for each in workloads]
    counts = _Placement(state, [_admit(state, each) for each in workloads], wanted, BEST_ORDER).counts
    return tuple(_less(each, n) for each, n in zip(workloads, counts, strict=True) if n < each.pod_set.replicas)


def _less(workload: Workload, taken: int) -> Workload:
    return replace(workload, pod_set=replace(workload.pod_set, replicas=workload.pod_set.replicas - taken))


def _explained(
    workload: Workload, name: str, taken: _Placement, index: int, scale_up: ScaleUp, *, detailed: bool
) -> Workload:
    pod_set, count, pods = taken.admissions[index].pod_set, taken.counts[index], workload.pod_set.replicas
    refusal: Diagnosis | None = taken.refusals[index]
    why = refusal or why_no_node(taken.state, pod_set, count, nearest=detailed)
    row = unplaced_row(pod_set, pods, replace(why, sentence=f"On {name}: {why.sentence}"), len(taken.state.nodes))
    doubts = [each for each in taken.caveats[index] if each.voids_no]
    found = False
    if scale_up.autoscaler and (refusal is None or refusal.funnel):
        prospect = scale_up.prospect(pod_set, pods, count) if detailed else None
        if prospect is None or prospect.possible:
            doubts.append(Caveat(prospect.sentence if prospect else f"{scale_up.autoscaler} may add nodes."))
        row, found = replace(row, scale_up=prospect.sentence if prospect else ""), bool(prospect and prospect.found)
    doubted = _with(workload.doubts, name, doubts)
    return replace(workload, why=row, doubts=doubted, after_scale_up=workload.after_scale_up or found)


def _with(sentences: tuple[str, ...], name: str, caveats: Sequence[Caveat]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*sentences, *(f"On {name}: {each.sentence}" for each in caveats))))


def _rows(left: Sequence[Workload]) -> list[Unplaced]:
    """One for each workload and cause."""
    rows: dict[tuple[object, ...], Unplaced] = {}
    nowhere = Diagnosis(cause=Cause.PLACEMENT, sentence="No other cluster could be asked to take it.")
    for each in left:
        row = each.why or unplaced_row(each.pod_set, each.pod_set.replicas, nowhere, 0)
        key = row.namespace, row.workload, row.cause
        rows[key] = replace(rows[key], pods=rows[key].pods + row.pods) if key in rows else row
    return list(rows.values())
