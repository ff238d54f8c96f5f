"""The annotation with which koord-scheduler charges a pod to a reservation."""

from functools import lru_cache

import msgspec

from scheduling.kinds.pod import Pod


class ReservationClaim(msgspec.Struct, frozen=True):
    uid: str
    name: str = ""


def has_claim(pod: Pod) -> bool:
    return pod.reservation_claim is not None


def claim_of(pod: Pod) -> ReservationClaim | None:
    """The reservation that a pod's annotation names. None if there is no annotation, or a malformed one."""
    return None if pod.reservation_claim is None else _parse_claim(pod.reservation_claim)


def claimed_name(pod: Pod) -> str | None:
    claim = claim_of(pod)
    return claim.name if claim else None


@lru_cache(maxsize=1024)
def _parse_claim(annotation: str) -> ReservationClaim | None:
    try:
        claim = msgspec.json.decode(annotation, type=ReservationClaim)
    except (msgspec.MsgspecError, RecursionError):
        return None
    return claim if claim.uid else None
