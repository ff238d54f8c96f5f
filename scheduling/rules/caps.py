"""The cap on deletes in an hour, and the cap on a hub's members that are tainted automatically."""

from typing import NamedTuple

from scheduling.rules.reasons import Code, Objection
from scheduling.rules.text import pluralize


class CapUsage(NamedTuple):
    limit: int  # The value of the kind's `cap_field`.
    used: int  # Deletes in the last hour, or the hub's other members that carry our taint and count.
    members: int = 0  # Of the hub.
    closed_by_hub: int = 0  # Those of them that are left out for carrying the hub's own health taint.
    for_closed_member: bool = False  # Whether the member to be tainted carries that.


def delete_cap(usage: CapUsage) -> Objection | None:
    if usage.used < usage.limit:
        return None
    return Objection(
        Code.DELETE_CAP, f"The cap of {pluralize(usage.limit, 'delete')} an hour in this cluster is reached."
    )


def taint_cap(usage: CapUsage) -> Objection | None:
    objection = _over_taint_cap(usage)
    if objection and usage.for_closed_member:
        return Objection(
            Code.CLOSED_BY_HUB,
            "The hub's own taint keeps work off it already. Ours would be over the cap once the hub lifts its taints.",
        )
    return objection


def _over_taint_cap(usage: CapUsage) -> Objection | None:
    most = max(1, usage.members * usage.limit // 100)
    if usage.members - usage.closed_by_hub - usage.used <= 1:
        return Objection(
            Code.LAST_MEMBER, "It is the hub's last untainted member, which is never tainted automatically."
        )
    if usage.used >= most:
        return Objection(
            Code.TAINT_CAP,
            f"The cap is reached: at most {most} of the hub's {usage.members} members may be tainted automatically.",
        )
    return None
