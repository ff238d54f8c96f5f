"""Why an action ended as it did. Programs compare the code, and people read the message."""

from enum import StrEnum

from msgspec import Struct


class Outcome(StrEnum):
    PENDING = "pending"
    WOULD = "would"
    DONE = "done"
    SKIPPED = "skipped"
    FAILED = "failed"


class Code(StrEnum):
    # Settings, overrides and limits.
    MODE = "mode"
    PAUSED = "paused"
    PROTECTED = "protected"
    UNKNOWN_KIND = "unknown_kind"
    CAME_BACK = "came_back"
    DELETE_CAP = "delete_cap"
    TAINT_CAP = "taint_cap"
    LAST_MEMBER = "last_member"
    CLOSED_BY_HUB = "closed_by_hub"
    # The object.
    GONE = "gone"
    RECREATED = "recreated"
    CHANGED = "changed"
    SCHEDULED = "scheduled"
    TERMINATING = "terminating"
    ANNOTATED = "annotated"
    RESTORING = "restoring"
    NO_STATEFULSET = "no_statefulset"
    SCALED_DOWN = "scaled_down"
    WAITS_FOR_ORDINAL = "waits_for_ordinal"
    NEW_REVISION = "new_revision"
    CLAIM_EXISTS = "claim_exists"
    NOT_FROM_TEMPLATE = "not_from_template"
    VOLUME_WAITS = "volume_waits"
    IN_USE = "in_use"
    FINALIZER = "finalizer"
    SUBGROUP_SUBSCRIPTION = "subgroup_subscription"
    SUBSCRIPTIONS_UNREADABLE = "subscriptions_unreadable"
    STILL_WANTED = "still_wanted"
    ALREADY_SO = "already_so"
    # The cluster and the request.
    CANNOT_SEE = "cannot_see"
    CONTEXT_REMOVED = "context_removed"
    HUB_UNREADABLE = "hub_unreadable"
    CHECK_FAILED = "check_failed"
    CHECKS_EXPIRED = "checks_expired"
    FORBIDDEN = "forbidden"
    REFUSED = "refused"
    SERVER_ERROR = "server_error"
    NO_ANSWER = "no_answer"
    ANSWER_LOST = "answer_lost"
    OUTCOME_UNKNOWN = "outcome_unknown"


REFUSALS = frozenset({Code.FORBIDDEN, Code.REFUSED})  # Only a request shows these, and no check does.


class Objection(Struct, frozen=True):
    """Something that speaks against a write."""

    code: Code
    message: str
