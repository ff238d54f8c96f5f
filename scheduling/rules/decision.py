"""Whether a write will happen, and if not, why. The gate and every preview ask this one function."""

from collections.abc import Sequence
from dataclasses import dataclass

from scheduling.rules.action_kinds import ActionKind
from scheduling.rules.caps import CapUsage
from scheduling.rules.reasons import REFUSALS, Code, Objection, Outcome

_FAILURES = {Code.HUB_UNREADABLE, Code.CHECK_FAILED, *REFUSALS}
_CAPS = {Code.DELETE_CAP, Code.TAINT_CAP, Code.LAST_MEMBER}


@dataclass(frozen=True, slots=True)
class Write:
    kind: ActionKind
    requested: bool  # By a person, as opposed to the rules.
    mode: str | None  # None where no mode applies: an admin takes our own taint off.
    paused: bool
    objections: Sequence[Objection] = ()  # From overrides, and from looking at the cluster.
    accepted: Sequence[Code] = ()  # The person was told of these before they asked.
    cap: CapUsage | None = None  # None where the write is exempt.
    refusal: Objection | None = None  # What a preview expects the server to answer. The gate finds out by writing.


@dataclass(frozen=True, slots=True)
class Decision:
    obstacles: tuple[Objection, ...] = ()  # The first decides the outcome.
    warnings: tuple[Objection, ...] = ()  # They do not stop the write.

    @property
    def outcome(self) -> Outcome:
        if not self.obstacles:
            return Outcome.DONE
        if self.code is Code.MODE:
            return Outcome.WOULD
        return Outcome.FAILED if self.code in _FAILURES else Outcome.SKIPPED

    @property
    def code(self) -> Code | None:
        return next((each.code for each in (*self.obstacles, *self.warnings)), None)

    @property
    def setting(self) -> Objection | None:
        """The mode or the pause, if the write would not be sent even with nothing else against it."""
        return next((each for each in self.obstacles if each.code in (Code.MODE, Code.PAUSED)), None)

    @property
    def capped(self) -> bool:
        """Whether a cap holds back a write that the settings allow. People are alerted to that."""
        return self.code in _CAPS and self.setting is None

    @property
    def reason(self) -> str:
        """As the history tells it. A cap is not blamed alone for what would not be done anyway."""
        also = [self.setting] if self.setting and self.code in _CAPS else []
        return " ".join(each.message for each in [*self.obstacles[:1], *also] or self.warnings)


def decide(write: Write) -> Decision:
    """A cap comes before the mode, so that `observe` shows what `enforce` would really do."""
    harmless = (Code.FINALIZER, *write.accepted)
    obstacles = (
        *(each for each in write.objections if each.code not in harmless),
        write.cap and write.kind.cap(write.cap),
        _mode_objection(write),
        Objection(Code.PAUSED, "Writes were paused.") if write.paused else None,
        write.refusal,
    )
    warnings = tuple(each for each in write.objections if each.code in harmless)
    return Decision(tuple(filter(None, obstacles)), warnings)


def _mode_objection(write: Write) -> Objection | None:
    allowing = ("manual", "enforce") if write.requested else ("enforce",)
    if write.mode is None or write.mode in allowing:
        return None
    advice = f"An admin can set it to {' or '.join(allowing)} under Settings."
    return Objection(Code.MODE, f"Not done: {write.kind.mode_field} is {write.mode}. {advice}")
