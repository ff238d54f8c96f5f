"""The batch queues of the fleet."""

from dashboard import filters
from dashboard.pages.export import OLD_DATA, fields
from dashboard.pages.lists import ListPage
from scheduling.kinds.common.quantities import format_quantity
from scheduling.models import Queue


def _quotas(row: Queue) -> list[str]:
    return [
        f"{each.flavor} {each.resource}: {format_quantity(each.resource, each.used)}".lstrip()
        + ("" if each.quota is None else f" of {format_quantity(each.resource, each.quota)}")
        for quotas in row.by_flavor.values()
        for each in quotas
    ]


QUEUES = ListPage(
    name="queues",
    noun="queue",
    rows=filters.queues,
    filters=filters.QueueFilter,
    menus=("cluster", "state"),
    csv={
        **fields("cluster", "system", "name", "cohort", "state", "waiting", "inadmissible", "admitted", "oldest"),
        "quotas": _quotas,
        **OLD_DATA,
    },
)
