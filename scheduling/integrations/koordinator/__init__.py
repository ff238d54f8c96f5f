"""Koordinator: reservations hold room on nodes, which only koord-scheduler sees."""

from scheduling.integrations.base import Integration, ReservationType
from scheduling.integrations.koordinator.claims import claimed_name
from scheduling.integrations.koordinator.expiry import overdue
from scheduling.integrations.koordinator.findings import FINDING_RULES, drift, unbound_claim
from scheduling.integrations.koordinator.reservation import RESERVATIONS
from scheduling.integrations.koordinator.resources_fit import KOORD_SCHEDULER, ReservationAwareFit
from scheduling.integrations.koordinator.rights import FEATURES, LEASE
from scheduling.integrations.koordinator.rows import reservation_fields, stored_reservation

KOORDINATOR = Integration(
    name="koordinator",
    kinds=(RESERVATIONS,),
    leases=(LEASE,),
    features=FEATURES,
    findings=FINDING_RULES,
    reservations=ReservationType(
        kind=RESERVATIONS,
        to_row=reservation_fields,
        from_row=stored_reservation,
        claimed_by=claimed_name,
        overdue=overdue,
        leak_findings=(unbound_claim.RULE.kind, drift.RULE.kind),
    ),
    filters=(ReservationAwareFit,),
    schedulers=(KOORD_SCHEDULER,),
)
