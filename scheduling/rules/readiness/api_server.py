"""The API server's /readyz."""

from collections.abc import Iterator

from scheduling.rules.readiness.base import Check, CheckInputs, Evidence, Problem, State


def check(inputs: CheckInputs) -> Iterator[Check]:
    yield readyz(inputs.evidence)


def readyz(evidence: Evidence) -> Check:
    if evidence.readyz_failure:
        detail = f"The API server's /readyz fails: {evidence.readyz_failure}."
        advice = "List its checks with kubectl get --raw '/readyz?verbose'. If etcd fails, check its quorum and disk."
        return Check("API server", State.NOT_READY, detail, Problem.READYZ_FAILS, advice=advice)
    return Check("API server", State.READY, "The API server answers.")
