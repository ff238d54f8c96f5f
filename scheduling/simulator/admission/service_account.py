"""ServiceAccount: the one that a pod names must exist."""

from scheduling.kinds.service_account import SERVICE_ACCOUNTS
from scheduling.simulator.admission.base import Admission, Fix
from scheduling.simulator.results import Cause


def admit(admission: Admission) -> None:
    namespace, name = admission.pod_set.namespace, admission.spec.service_account_name
    if name in ("", "default"):
        return
    accounts = admission.read(SERVICE_ACCOUNTS)
    if accounts is not None and f"{namespace}/{name}" not in accounts:
        admission.refuse(
            Cause.REFUSED,
            f"Its ServiceAccount {name} does not exist in the namespace {namespace}.",
            Fix(f"Create the ServiceAccount {name}", admission.with_spec(service_account_name=""), in_cluster=True),
        )
