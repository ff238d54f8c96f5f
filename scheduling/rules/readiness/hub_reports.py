"""What a cluster's hubs say of it."""

from collections.abc import Iterator

from scheduling.rules.readiness.base import Check, CheckInputs, HubReport, Problem, State
from scheduling.rules.text import sentence


def check(inputs: CheckInputs) -> Iterator[Check]:
    return (of_report(report, trouble=State.DEGRADED) for report in inputs.evidence.hub_reports)


def of_report(report: HubReport, *, trouble: State) -> Check:
    said = f": {report.message}" if report.message else ""
    match report.condition:
        case "False":
            return Check(
                "Hub", trouble, sentence(f"The hub {report.hub} reports it as not ready{said}"), Problem.HUB_REPORTS
            )
        case "Unknown":
            return Check(
                "Hub", trouble, sentence(f"The hub {report.hub} has lost contact with it{said}"), Problem.HUB_REPORTS
            )
        case "True":
            return Check("Hub", State.READY, f"The hub {report.hub} reports it as ready.")
    return Check("Hub", State.READY, f"The hub {report.hub} reports no problem with it.")
