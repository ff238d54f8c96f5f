"""What applying one workload would set off in one cluster, as far as that is known before any pod is placed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from scheduling.integrations import QUEUE_SYSTEMS
from scheduling.integrations.queueing import Applicant
from scheduling.kinds.common.podspec import Labels
from scheduling.kinds.controller import Controller, active_pods
from scheduling.kinds.deployment import DEPLOYMENTS
from scheduling.kinds.pod import Pod
from scheduling.rules.text import first_few
from scheduling.simulator.admission.base import Admission
from scheduling.simulator.admission.steps import admit
from scheduling.simulator.caveats import Caveat, unread_caveats
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.podset import Objection, PodSet, full_spec, pod_set_of
from scheduling.simulator.results import Cause, Diagnosis
from scheduling.simulator.rollout.immutable import refused_update
from scheduling.simulator.rollout.kubelet_admission import kubelet_caveats
from scheduling.simulator.rollout.operated import update_caveats
from scheduling.simulator.rollout.running import CONTROLLERS, Running
from scheduling.simulator.state.cluster import ClusterState

_REVISION_LABELS = ("pod-template-hash", "controller-revision-hash", "pod-template-generation")


@dataclass(frozen=True, slots=True)
class Template:
    """What a controller creates pods from."""

    pod_set: PodSet  # Admitted.
    refusal: Diagnosis | None = None  # Then no pod is created from it.
    let_through: int = 0  # Except for this many.


@dataclass(slots=True)
class Plan:
    asked: PodSet  # As the manifest has it.
    admission: Admission
    running: Running
    same: Controller | None = None  # The controller that has this template already.
    current: list[Pod] = field(default_factory=list)  # The pods that were made from it.
    refusal: Diagnosis | None = None  # Of the workload's own object, which then stays as it is.
    caveats: list[Caveat] = field(default_factory=list)

    @property
    def pod_set(self) -> PodSet:
        return self.admission.pod_set

    @property
    def template(self) -> Template:
        return Template(self.pod_set, self.admission.refusal, self.admission.let_through)

    @property
    def may_have_changed(self) -> bool:
        """Its template differs from the cluster's, if at all, only in env values that we cannot compare."""
        same, revision = self.same, self.asked.revision
        return bool(same and revision and self.asked.kind != "ReplicaSet" and not revision.same_template(same.revision))

    def older_template(self, pods: list[Pod]) -> Template:
        """That of an earlier revision, going by one of its pods."""
        if not pods:
            return Template(self.pod_set, Diagnosis(cause=Cause.UNKNOWN, sentence="It has no pod to go by."))
        pod, refusal = pods[0], self.admission.refusal
        spec = replace(full_spec(pod), volumes=self.pod_set.spec.volumes)
        pod_set = replace(self.pod_set, labels=pod.labels, owner=pod.owner, requests=pod.requests, spec=spec)
        return Template(pod_set, refusal if refusal and refusal.cause is Cause.WEBHOOK else None)


def make_plans(
    state: ClusterState, pod_sets: Sequence[PodSet], running: Sequence[Running], *, env_changed: bool = False
) -> list[Plan]:
    """With `env_changed`, env values that we cannot compare are taken to differ from the cluster's."""
    # A chart that is applied again brings the Jobs that set it up. They are a no only if nothing else is asked about.
    completed = [bool(each.controller and each.controller.ending == "completed") for each in running]
    plans = [
        _plan(state, replace(asked, replicas=0) if done and not all(completed) else asked, its, env_changed)
        for asked, its, done in zip(pod_sets, running, completed, strict=True)
    ]
    applicants = [Applicant(each.asked, each.admission, bool(each.running), each.current) for each in plans]
    for system in QUEUE_SYSTEMS.values():
        system.admit(applicants)
    return plans


def _plan(state: ClusterState, asked: PodSet, running: Running, env_changed: bool) -> Plan:
    same = _same_template(asked, running, env_changed)
    current = _current_pods(asked, running, same)
    labels = asked.labels | (_revision_labels(current[0]) if current else {})
    objections = (*asked.objections, *_stays_suspended(asked, running))
    admission = admit(state, replace(asked, replicas=_replicas(asked, running), labels=labels, objections=objections))
    refusal = refused_update(asked, running, changed=same is None)
    if running.deleting:
        sentence = "It is being deleted, so applying it starts no pod. Apply it again once it is gone."
        refusal = Diagnosis(cause=Cause.ROLLOUT, sentence=sentence)
    caveats = list(_caveats(state, asked, running, current))
    if admission.pod_set.per_node or len(current) < admission.pod_set.replicas:
        caveats += kubelet_caveats(state, admission.pod_set, running)
    if running.name_holders and not refusal:
        caveats.append(_names_are_taken(asked, running.name_holders))
    if asked.operated and asked.operated.watched not in state.snapshot.served:
        refusal = admission.refusal  # Also if it asks for no pod.
    if asked.operated and asked.revision:
        caveats += update_caveats(state.snapshot, asked, running.controller, len(running.pods), changed=same is None)
    return Plan(asked, admission, running, same, current, refusal, caveats)


def _stays_suspended(asked: PodSet, running: Running) -> Iterator[Objection]:
    if running.controller and running.controller.suspended and asked.template and not asked.template.states_suspend:
        yield Objection(f"{asked.title} is suspended here, and stays so without `suspend: false`.", suspended=True)


def _same_template(asked: PodSet, running: Running, env_changed: bool) -> Controller | None:
    revision = asked.revision
    if revision is None:
        return None
    # After `kubectl rollout restart`, two ReplicaSets have one digest.
    newest = {pod.owner.name: pod.created for pod in sorted(running.pods, key=lambda pod: pod.created) if pod.owner}
    matching = (True,) if env_changed else (True, None)
    alike = [each for each in running.controllers.values() if revision.same_template(each.revision) in matching]
    return max(alike, key=lambda each: (each.name not in newest, newest.get(each.name, 0)), default=None)


def _current_pods(asked: PodSet, running: Running, same: Controller | None) -> list[Pod]:
    pods = running.pods
    if asked.operated and asked.operated.updatable and same is None:
        return []
    if asked.strategy is None:  # Such a controller keeps its pods, whatever they were made from.
        return pods
    if same is None:
        return []
    if asked.kind == "StatefulSet":
        return [pod for pod in pods if same.update_revision in ("", pod.labels.get("controller-revision-hash"))]
    if asked.kind == "DaemonSet":
        newest = max(map(_generation, pods), default=0)
        return [pod for pod in pods if same.updated >= len(pods) or (same.updated and _generation(pod) == newest)]
    return [pod for pod in pods if pod.owner and pod.owner.name == same.name]


def _generation(pod: Pod) -> int:
    label = pod.labels.get("pod-template-generation", "")
    return int(label) if label.isdecimal() else 0


def _revision_labels(pod: Pod) -> Labels:
    return {key: pod.labels[key] for key in _REVISION_LABELS if key in pod.labels}


def _replicas(asked: PodSet, running: Running) -> int:
    if asked.kind == "Job" and (job := running.controller):
        if job.succeeded and asked.completions is None and not job.ending:  # A work queue lets its last pods finish.
            return len(running.pods)
        return asked.replicas if job.ending else active_pods(asked.replicas, asked.completions, job.succeeded)
    if asked.keeps_replicas and running:  # `asked.replicas` is then 1, or its autoscaler's minimum.
        return running.replicas and max(running.replicas, asked.replicas)
    return asked.replicas


def _caveats(state: ClusterState, asked: PodSet, running: Running, current: list[Pod]) -> Iterator[Caveat]:
    if not running:
        return
    if asked.kind in CONTROLLERS:
        yield from unread_caveats(state.snapshot, CONTROLLERS[asked.kind], asked.namespace, voids_no=True)
    if asked.kind == "Deployment":
        yield from unread_caveats(state.snapshot, DEPLOYMENTS, asked.namespace, voids_no=True)
    if asked.kind == "Pod" and running.pods:
        yield Caveat(f"{asked.title} exists. If more than its images has changed, the API server refuses the update.")
    if not asked.per_node and (lost := [pod.name for pod in current if is_stranded(state, pod)]):
        sentence = f"{asked.title} has pods on nodes that are not Ready, which may return or not: {first_few(lost)}."
        yield Caveat(sentence, voids_yes=True)
    if failing := {pod.name: pod.startup.reason for pod in current if pod.startup and pod.startup.reason}:
        why, which = first_few(set(failing.values())), first_few(failing)
        yield Caveat(f"{asked.title} keeps pods that do not start ({why}): {which}.", voids_yes=True)
    elif _never_ready(running, current):
        yield Caveat(f"{asked.title} keeps its pods, of which none is Ready.", voids_yes=True)
    refused = next((pod for pod in current if pod.unschedulable and not pod.nominated_node), None)
    if refused and SchedulingCycle(state, pod_set_of(refused)).passing:
        yield Caveat(f"The scheduler refuses {refused.name}, and we cannot tell why.", voids_yes=True)


def _names_are_taken(asked: PodSet, holders: list[str]) -> Caveat:
    sentence = (
        f"Pods that {asked.title} does not own have names that it needs: {first_few(holders)}. "
        "It adopts those that have no owner and match its selector, and waits until the others are deleted."
    )
    return Caveat(sentence, voids_yes=True, voids_no=True)


def _never_ready(running: Running, current: list[Pod]) -> bool:
    """Whether all of them have started and none is Ready, as in a crash loop."""
    owner = current[0].owner if current else None
    controller = running.controllers.get(owner.name) if owner else None
    started = all(pod.node and not pod.startup for pod in current)
    return controller is not None and started and controller.not_ready >= max(len(current), controller.replicas)


def is_stranded(state: ClusterState, pod: Pod) -> bool:
    """Whether it is bound to a node that is not Ready. No kubelet would then confirm that it has ended."""
    node = state.snapshot.nodes.get(pod.node)
    return node is not None and not node.ready
