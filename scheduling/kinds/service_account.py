"""ServiceAccount. Only its existence matters, so the cache holds its key and nothing else."""

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Object

SERVICE_ACCOUNTS: Kind[bool] = Kind(
    name="service_accounts",
    plural="serviceaccounts",
    schema=Object,
    decode=lambda item: True,
    discovered=False,
    slow_changing=True,
    only_for_simulation=True,
    field_selector="metadata.name!=default",  # Every namespace gets that one.
)
