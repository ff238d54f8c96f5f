"""The `node.koordinator.sh/reservation` annotation: room that koord-scheduler keeps for a node's own processes."""

from functools import lru_cache

import msgspec

from scheduling.kinds.common.kind import DECODE_ERRORS
from scheduling.kinds.common.podspec import Shape
from scheduling.kinds.common.quantities import Amounts, Quantities, amounts

_MAX_CPU_ID = 8191


class _NodeReservation(Shape, frozen=True):
    resources: Quantities | None = None
    reserved_cpus: str = msgspec.field(default="", name="reservedCPUs")  # Such as "0-3,8". It overrides `cpu`.
    apply_policy: str = ""


@lru_cache(256)
def set_aside(annotation: str) -> Amounts:
    """Nothing for an annotation that cannot be parsed, as in Koordinator."""
    try:
        reservation = msgspec.json.decode(annotation, type=_NodeReservation)
        reserved = amounts(reservation.resources or {})
        if reservation.reserved_cpus:
            reserved["cpu"] = 1000 * _count_cpus(reservation.reserved_cpus)
    except DECODE_ERRORS:
        return {}
    if reservation.apply_policy not in ("", "Default"):
        return {}
    # A node's batch resources are published with the reservation already taken off.
    return {name: amount for name, amount in reserved.items() if not name.startswith("kubernetes.io/batch-")}


def _count_cpus(cpu_list: str) -> int:
    cpus = 0
    for part in cpu_list.split(","):
        first, _, last = part.partition("-")
        low, high = int(first), int(last or first)
        if not low <= high <= _MAX_CPU_ID:
            raise ValueError(part)
        cpus |= (1 << high + 1) - (1 << low)
    return cpus.bit_count()
