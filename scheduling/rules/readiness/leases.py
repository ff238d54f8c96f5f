"""Whether the cluster's controllers renew their Leases."""

from collections.abc import Iterator
from datetime import datetime

from scheduling.kinds.lease import CONTROL_PLANE_LEASES, Lease, LeaseSpec
from scheduling.rules.readiness.base import Check, CheckInputs, Problem, State, not_checked
from scheduling.rules.timers import lease_limit


def check(inputs: CheckInputs) -> Iterator[Check]:
    for lease, spec in inputs.evidence.leases.items():
        if not inputs.runs_pods and not lease.of_hub:
            continue
        if spec is None:
            yield not_checked(lease.title, "we may not read its Lease.", needs=[lease.feature_key])
        elif since := _stopped_since(lease, spec, inputs):
            # A hub that has nodes still runs what is sent straight to it.
            closes = lease in CONTROL_PLANE_LEASES or not inputs.runs_pods
            yield Check(
                lease.title,
                State.NOT_READY if closes else State.DEGRADED,
                f"{lease.title} has not renewed its Lease for over {lease_limit(spec).total_seconds():.0f} seconds.",
                Problem.LEASE_STOPPED,
                since=since,
                evidence=(f"Its last holder was {spec.holder_identity[:200]}.",) if spec.holder_identity else (),
                advice=f"Check that {lease.title} runs and can reach the API server, and read its log.",
            )
        else:
            yield Check(lease.title, State.READY, f"{lease.title} holds its Lease.")


def _stopped_since(lease: Lease, spec: LeaseSpec, inputs: CheckInputs) -> datetime | None:
    if timer := inputs.evidence.lease_timers.get(lease.name):
        return timer.since if timer.stopped else None
    renewed = spec.renew_time
    return renewed if renewed and inputs.now - renewed >= lease_limit(spec) else None
