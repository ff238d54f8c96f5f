"""A decision of the gate, described before the write is attempted."""

from dataclasses import dataclass

from scheduling.models import Cluster, Mode, Outcome
from scheduling.rules.action_kinds import DELETE_POD, ActionKind
from scheduling.rules.decision import Decision
from scheduling.rules.reasons import Code, Objection


@dataclass(frozen=True, slots=True)
class Expected:
    """What the gate will decide about one write, unless something changes first."""

    outcome: Outcome
    code: Code | None

    @classmethod
    def of(cls, decision: Decision) -> "Expected":
        return cls(decision.outcome, decision.code)


def obstacles(decision: Decision, cluster: Cluster, kind: ActionKind) -> list[str]:
    """A sentence for each thing that blocks a write, the mode or the pause first."""
    found = sorted(decision.obstacles, key=lambda each: each is not decision.setting)
    return [
        describe_obstacle(each, cluster, kind) for each in found if each.code is not Code.FORBIDDEN or len(found) == 1
    ]


def describe_obstacle(objection: Objection, cluster: Cluster, kind: ActionKind) -> str:
    """Word an objection for a preview. The gate's own messages for a pause and a mode are in the past tense."""
    if objection.code is Code.PAUSED:
        return "Nothing will be written while writes are paused. An operator can resume them."
    if objection.code is not Code.MODE:
        return objection.message
    if getattr(cluster, kind.mode_field) == Mode.MANUAL:
        return "Nothing will be written: in manual mode only a hold changes the taint."
    return (
        f"Nothing will be written: the {kind.mode_field} of {cluster} is observe. "
        "An admin can set it to manual or enforce under Settings."
    )


def describe_delete(decision: Decision, cluster: Cluster, kind: ActionKind) -> list[str]:
    if decision.obstacles:
        return obstacles(decision, cluster, kind)
    warnings = [each.message for each in decision.warnings]
    if kind is DELETE_POD:
        return [
            *warnings,
            "The pod is checked again, live, and deleted only if it is still the same pod and still an orphan.",
            "Its StatefulSet will make it again with a new, empty volume.",
        ]
    return [
        *warnings,
        "The reservation is checked again, live, and deleted only if it has failed, is past due or has lost its node.",
        "Pods that use it keep running.",
    ]
