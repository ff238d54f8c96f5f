"""What the API server itself answered, with `--server-dry-run`."""

from scheduling.rules.text import sentence
from scheduling.simulator.admission.base import Admission
from scheduling.simulator.admission.quota_ledger import QuotaLedger
from scheduling.simulator.results import Cause
from scheduling.simulator.template import DryRun


def validate(admission: Admission, dry_run: DryRun) -> None:
    title, namespace = admission.pod_set.title, admission.pod_set.namespace
    match dry_run.outcome:
        case "no_namespace":
            admission.caveat(f"A dry run needs the namespace {namespace} to exist, so admission there is modelled.")
        case "failed":
            admission.caveat(sentence(f"The dry run of {title} failed: {dry_run.message}"), voids_yes=True)
        case "refused" if not dry_run.outdated:
            admission.refuse(Cause(dry_run.cause), sentence(f"The API server refuses it: {dry_run.message}"))
        case "refused":
            text = f"Before the manifest's other objects are applied, the API server refuses {title}: {dry_run.message}"
            # We model those objects, so they can explain away only the refusals that we model.
            admission.caveat(sentence(text), voids_yes=not dry_run.modelled)
        case "over_quota" if not dry_run.outdated and not _is_over_quota(admission):
            admission.caveat(f"The API server finds {title} over a quota, though we do not.", voids_yes=True)
        case "over_quota":
            admission.caveat(
                f"A quota stopped the dry run of {title}, so we did not see what webhooks add to its pods."
            )
        case _ if dry_run.outdated:
            admission.notes.append("The dry run did not see the manifest's other objects, so those are modelled.")


def _is_over_quota(admission: Admission) -> bool:
    return bool(admission.state.extension(QuotaLedger).shortfalls(admission.pod_set))
