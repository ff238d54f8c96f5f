"""The headroom of each pool."""

from django.db.models import F

from dashboard import filters
from dashboard.pages.export import OLD_DATA, amounts, fields
from dashboard.pages.lists import ListPage
from scheduling.rules.headroom import RESOURCE_NAMES

POOLS = ListPage(
    name="pools",
    noun="pool",
    rows=lambda: filters.pools().order_by(
        *(F(name).asc(nulls_last=True) for name in ("days_until_full", "headroom_percent", "pk"))
    ),
    filters=filters.PoolFilter,
    menus=("cluster",),
    csv={
        **fields("cluster", "name", "node_count", "headroom_percent", "scarcest", "days_until_full", "trend"),
        **amounts("allocatable", "used", "reserved", "free"),
        **OLD_DATA,
    },
    extra=lambda shown: {"resource_names": RESOURCE_NAMES},
)
